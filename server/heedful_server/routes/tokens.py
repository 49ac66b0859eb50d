"""Tokenize and Detokenize, which take a place in the queue but never reach the engine."""

from heedful_model.decoding.options import check_ids
from heedful_model.errors import InputError
from heedful_server.frontend.call import Call
from heedful_server.frontend.parser import Parser
from heedful_server.frontend.results import Piece

# Far more than a model reads, since callers count tokens to learn where to split a text.
MAX_TOKENS = 65_536


async def tokenize(call: Call) -> Piece:
    request, text = call.request, str(call.request.sources[0] or "")
    limit = max(call.served.max_source_tokens, 0 if request.truncate else MAX_TOKENS)

    def work() -> Piece:
        parser = Parser(call.served, request)
        return Piece(
            text, parser.tokenize(text, request.prefix, limit, truncate=request.truncate).ids
        )

    await call.take_place()
    return await call.compute(request.size, work)


async def detokenize(call: Call) -> Piece:
    served, ids = call.served, call.request.sources[0] or ()
    assert not isinstance(ids, str)
    if len(ids) > MAX_TOKENS:
        message = f"token_ids has {len(ids)} tokens, and the limit is {MAX_TOKENS}"
        raise InputError("TARGET_TOO_LONG", message)

    def work() -> Piece:
        if ids:
            check_ids("token_ids", ids, served.limits.vocab_size)
        return Piece(served.tokenizer.decode(ids, call.request.skip_special_tokens), ids)

    await call.take_place()
    return await call.compute(call.request.size, work)
