"""What answers each RPC of heedful.v1.InferenceService, on any transport."""

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.generation import generate_document
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.models import describe
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.routes import batch, rank, single, tokens


async def list_models(pipeline: Pipeline, *_: object) -> Reply:
    return Reply(pb.ListModelsResponse(models=map(describe, pipeline.models.values())))


ROUTES: dict[str, Route] = {
    "Generate": single.generate,
    "StreamGenerate": single.stream_generate,
    "Score": single.score,
    "StreamScore": single.stream_score,
    "GenerateBatch": batch.generate_batch,
    "ScoreBatch": batch.score_batch,
    "Rank": rank.rank,
    "GenerateDocument": generate_document,
    "Tokenize": tokens.tokenize,
    "Detokenize": tokens.detokenize,
    "ListModels": list_models,
}
