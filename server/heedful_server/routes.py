"""What answers each RPC of heedful.v1.InferenceService, on any transport."""

from heedful.v1 import inference_pb2 as pb
from heedful_server.documents.generation import generate_document
from heedful_server.frontend import generation, tokens
from heedful_server.frontend.gateway import Route
from heedful_server.frontend.models import describe
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply


async def list_models(pipeline: Pipeline, *_: object) -> Reply:
    return Reply(pb.ListModelsResponse(models=map(describe, pipeline.models.values())))


ROUTES: dict[str, Route] = {
    "Generate": generation.generate,
    "StreamGenerate": generation.stream_generate,
    "Score": generation.score,
    "StreamScore": generation.stream_score,
    "GenerateDocument": generate_document,
    "Tokenize": tokens.tokenize,
    "Detokenize": tokens.detokenize,
    "ListModels": list_models,
}
