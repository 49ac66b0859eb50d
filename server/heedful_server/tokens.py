"""Tokenize and Detokenize, which never reach the engine."""

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import check_ids
from heedful_model.errors import InputError
from heedful_server.requests import read_text
from heedful_server.served import ServedModel

# Far more than a model reads, since callers count tokens to learn where to split a text.
MAX_TOKENS = 65_536


def tokenize(served: ServedModel, request: pb.TokenizeRequest) -> pb.TokenizeResponse:
    limit = served.max_source_tokens
    if not request.input.truncate:
        limit = max(limit, MAX_TOKENS)
    ids = read_text(served, request.text, request.input, limit).ids
    return pb.TokenizeResponse(token_ids=ids, tokens=served.model.tokenizer.tokens(ids))


def detokenize(served: ServedModel, request: pb.DetokenizeRequest) -> pb.DetokenizeResponse:
    if (count := len(request.token_ids)) > MAX_TOKENS:
        raise InputError(
            "TARGET_TOO_LONG", f"token_ids has {count} tokens, and the limit is {MAX_TOKENS}"
        )
    if ids := list(request.token_ids):
        check_ids("token_ids", ids, served.limits.vocab_size)
    return pb.DetokenizeResponse(text=served.model.tokenizer.decode(ids))
