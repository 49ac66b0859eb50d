"""Tokenize and Detokenize, which never reach the engine."""

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import check_ids
from heedful_model.errors import InputError
from heedful_server.frontend.call import Call
from heedful_server.frontend.languages import use_own_codes
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.validation import parse_text, skips_special_tokens

# Far more than a model reads, since callers count tokens to learn where to split a text.
MAX_TOKENS = 65_536


async def tokenize(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.TokenizeRequest
) -> Reply:
    def work() -> Reply:
        use_own_codes(served, request.input)
        limit = max(served.max_source_tokens, 0 if request.input.truncate else MAX_TOKENS)
        ids = parse_text(served, request.text, request.input, limit).ids
        return Reply(pb.TokenizeResponse(token_ids=ids, tokens=served.tokenizer.tokens(ids)))

    with served.queue.place(call.origin, call.exchange.size):
        return await pipeline.parse(call, call.exchange.size, work)


async def detokenize(
    pipeline: Pipeline, call: Call, served: ServedModel, request: pb.DetokenizeRequest
) -> Reply:
    def work() -> Reply:
        if (count := len(request.token_ids)) > MAX_TOKENS:
            raise InputError(
                "TARGET_TOO_LONG", f"token_ids has {count} tokens, and the limit is {MAX_TOKENS}"
            )
        if ids := list(request.token_ids):
            check_ids("token_ids", ids, served.limits.vocab_size)
        return Reply(
            pb.DetokenizeResponse(text=served.tokenizer.decode(ids, skips_special_tokens(request)))
        )

    with served.queue.place(call.origin, call.exchange.size):
        return await pipeline.parse(call, call.exchange.size, work)
