"""A model as the front end offers it: with its tokenizer and its limits."""

from dataclasses import dataclass
from itertools import chain

from heedful_model.checkpoint.files import unpacked
from heedful_model.decoding.resolve import Limits
from heedful_model.errors import LoadError
from heedful_model.tokenizer import Tokenizer, load_tokenizer
from heedful_server.config import MIB, Config
from heedful_server.messages import ModelInfo

# For models that have no position table to set a limit.
_SOURCE_TOKENS, _NEW_TOKENS = 4096, 1024


@dataclass(frozen=True)
class ServedModel:
    info: ModelInfo
    tokenizer: Tokenizer
    language_codes: tuple[str, ...]  # of sources and of targets
    limits: Limits
    max_source_tokens: int
    max_attention_bytes: int
    max_queue: int


def serve_model(info: ModelInfo, config: Config) -> ServedModel:
    def limit(asked: int | None, fallback: int) -> int:
        table = info.architecture.max_positions
        return min(asked or table, table) if table else asked or fallback

    try:
        tokenizer = load_tokenizer(unpacked(info.tokenizer_files), info.architecture.family)
    except LoadError as error:
        raise LoadError(f"cannot load {info.source}: {error}") from error
    new_tokens = limit(config.max_new_tokens, _NEW_TOKENS)
    return ServedModel(
        info=info,
        tokenizer=tokenizer,
        language_codes=tuple(sorted(set(chain(tokenizer.languages, *tokenizer.pairs)) - {""})),
        limits=Limits(info.architecture.vocab_size, new_tokens, config.max_beams),
        max_source_tokens=limit(config.max_source_tokens, _SOURCE_TOKENS),
        max_attention_bytes=config.max_attention_mib * MIB,
        max_queue=config.max_queue,
    )
