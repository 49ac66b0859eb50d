"""A model as the front end offers it: with its tokenizer and its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice

from heedful_model.checkpoint.files import Readable, read_json, unpacked
from heedful_model.constraints.grammar import Spellings
from heedful_model.constraints.vocabulary import Vocabulary
from heedful_model.decoding.resolve import Limits
from heedful_model.errors import LoadError
from heedful_model.tokenizer import Tokenizer, load_tokenizer
from heedful_server.config import MIB, Config
from heedful_server.messages import ModelInfo

# For models that have no position table to set a limit.
_SOURCE_TOKENS, _NEW_TOKENS = 4096, 1024
_TRAINED_TOKENS = 512  # T5's, for a checkpoint that names no length
_NO_LIMIT = 1_000_000  # Transformers saves a huge number where a tokenizer has no length.


@dataclass(frozen=True)
class ServedModel:
    info: ModelInfo
    tokenizer: Tokenizer
    language_codes: tuple[str, ...]  # of sources and of targets
    limits: Limits
    max_source_tokens: int
    trained_source_tokens: int  # A model reads a longer source, but does worse on it.
    max_attention_bytes: int
    max_queue: int
    make_vocabulary: Callable[[], Vocabulary]  # once, for all of the models that share a tokenizer

    @property
    def endings(self) -> list[int]:
        """The tokens that may close a given text, unless its tokenizer settles that."""
        ends = self.info.defaults.end_tokens
        return sorted(ends) if len(ends) > 1 and self.tokenizer.closes_as_generated else []

    @property
    def vocabulary(self) -> Vocabulary:
        """It takes a moment and some memory, so it waits for the first constraint."""
        return self.make_vocabulary()


def serve_model(info: ModelInfo, config: Config) -> ServedModel:
    def limit(asked: int | None, fallback: int) -> int:
        table = info.architecture.max_positions
        return min(asked or table, table) if table else asked or fallback

    try:
        files = unpacked(info.tokenizer_files)
        tokenizer = load_tokenizer(files, info.architecture.family)
        named = _named_length(files)
    except LoadError as error:
        raise LoadError(f"cannot load {info.source}: {error}") from error
    positions = info.architecture.max_positions or info.architecture.trained_positions
    new_tokens = limit(config.max_new_tokens, _NEW_TOKENS)
    return ServedModel(
        info=info,
        tokenizer=tokenizer,
        language_codes=tuple(sorted(set(chain(tokenizer.languages, *tokenizer.pairs)) - {""})),
        limits=Limits(info.architecture.vocab_size, new_tokens, config.max_beams),
        max_source_tokens=limit(config.max_source_tokens, _SOURCE_TOKENS),
        trained_source_tokens=named or positions or _TRAINED_TOKENS,
        max_attention_bytes=config.max_attention_mib * MIB,
        max_queue=config.max_queue,
        make_vocabulary=cache(lambda: Vocabulary(_spellings(tokenizer, info))),
    )


def _named_length(files: Readable) -> int | None:
    """The tokenizer's comes first, since people who train on longer sources change only that."""
    named = (
        read_json(files / "tokenizer_config.json", optional=True).get("model_max_length"),
        read_json(files / "config.json", optional=True).get("n_positions"),
    )
    return next((x for x in named if isinstance(x, int) and 0 < x < _NO_LIMIT), None)


def _spellings(tokenizer: Tokenizer, info: ModelInfo) -> Spellings:
    ends, unknown = info.defaults.end_tokens, tokenizer.unknown_id
    spelled = enumerate(tokenizer.spellings(range(info.architecture.vocab_size)))
    tokens = [b"" if token in ends or token == unknown else text for token, text in spelled]
    words = (token for token, text in enumerate(tokens) if text[:1] == b" " and text[1:].isalpha())
    drops_space = any(not tokenizer.decode([word]).startswith(" ") for word in islice(words, 1))
    openers = frozenset(token for token in tokenizer.opening_ids - ends if not tokens[token])
    return Spellings(tokens, ends, unknown, openers, drops_space)
