"""A model's vocabulary as llguidance sees it, and the grammars that have been compiled for it."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np
import xxhash
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from heedful_model.backends.batch import mask_bytes
from heedful_model.constraints.grammar import Grammar, Spellings, invalid_constraint
from heedful_model.errors import InputError

_CACHED_GRAMMARS = 64
# llguidance's other limits bound the time of a compilation and of a mask. This one bounds memory.
_LIMITS = LLParserLimits(max_lexer_states=50_000, verbose_errors=False)
_STACK_BYTES, _STACK_LOCK = 256 << 20, threading.Lock()  # Only what is used takes memory.
_STRANGER = "\U0010fffd"  # A grammar that allows this character takes any at all.
_BYTES = 255  # The last is in no UTF-8, and llguidance marks special tokens with it.
_OVER_A_LIMIT = re.compile("fuel|too (many|large|big|complex)|max is|Unable to determine", re.I)
_PREAMBLE = re.compile(r"at \d+\(\d+\): |failed to compile JSON schema: |regex parse error:")


class Vocabulary:
    """After the model's tokens it has tokens of our own: one for each byte, a stranger and an end.

    With those, any text can be put to a grammar. Threads may share it.
    """

    def __init__(self, spellings: Spellings) -> None:
        self.spellings, self.mask_bytes = spellings, mask_bytes(len(spellings.tokens))
        self._first_byte = 8 * self.mask_bytes
        self.stranger, self.end = self._first_byte + _BYTES, self._first_byte + _BYTES + 1
        self._grammars, self._lock = LRUCache[Grammar, Compiled](_CACHED_GRAMMARS), threading.Lock()

    def compiled(self, grammar: Grammar) -> "Compiled":
        """It takes no time, since the work is left for the first use."""
        with self._lock:
            if not (found := self._grammars.get(grammar)):
                found = self._grammars[grammar] = Compiled(self, grammar)
            return found

    def bytewise(self, text: str) -> tuple[int, ...]:
        return tuple(self._first_byte + byte for byte in text.encode(errors="replace"))

    def lacks(self, character: str) -> bool:
        data, known = character.encode(errors="replace"), self._known
        return data not in known and not all(bytes([byte]) in known for byte in data)

    @cached_property
    def digest(self) -> str:
        tokens, end_tokens, unknown, openers, drops_space = self.spellings
        parts = tokens, sorted(end_tokens), unknown, sorted(openers), drops_space
        return xxhash.xxh3_64_hexdigest(repr(parts).encode())

    @cached_property
    def has_gaps(self) -> bool:
        return self.lacks(_STRANGER)

    @cached_property
    def tokens(self) -> list[bytes]:
        own = [b"" if b"\xff" in token else token for token in self.spellings.tokens]
        padding, each_byte = [b""] * (self._first_byte - len(own)), map(bytes, zip(range(_BYTES)))
        return [*own, *padding, *each_byte, _STRANGER.encode(), b"\xff<end>"]

    @cached_property
    def loose_masks(self) -> tuple[bytes, bytes]:
        """Every token that a grammar could allow next: without the end tokens, and with them."""
        tokens, end_tokens, unknown, *_ = self.spellings
        bits = np.zeros((2, 8 * self.mask_bytes), bool)
        bits[:, : len(tokens)] = [bool(x) or token == unknown for token, x in enumerate(tokens)]
        bits[:, list(end_tokens)] = [[False], [True]]
        going_on, ending = np.packbits(bits, axis=1, bitorder="little")
        return going_on.tobytes(), ending.tobytes()

    @cached_property
    def unspaced(self) -> int:
        """A mask of the tokens that do not begin with a space, as an integer."""
        bits = np.packbits([token[:1] != b" " for token in self.tokens], bitorder="little")
        return int.from_bytes(bits.tobytes(), "little")

    @cached_property
    def tokenizer(self) -> LLTokenizer:
        class Bytewise(SimpleNamespace):
            __call__ = staticmethod(self.bytewise)

        tokens = Bytewise(tokens=self.tokens, eos_token_id=self.end, bos_token_id=None)
        return LLTokenizer(TokenizerWrapper(tokens))

    @cached_property
    def _known(self) -> frozenset[bytes]:
        return frozenset(token for token in self.spellings.tokens if len(token) <= 4)


class Compiled:
    """A grammar for one vocabulary. Threads may share it."""

    def __init__(self, vocabulary: Vocabulary, grammar: Grammar) -> None:
        self.vocabulary, self.grammar = vocabulary, grammar
        self.is_heavy = False  # whether a use of it has taken long
        self.first_mask = b""  # which is the same for every request
        self.missing: list[str] = []  # the characters that it names and the vocabulary lacks
        self._template: LLMatcher | None = None

    @property
    def is_quick(self) -> bool:
        """Whether it may be used where others would have to wait."""
        return self._template is not None and not self.is_heavy

    def start(self) -> LLMatcher:
        """Compiles it, the first time, which releases the GIL. Raises InputError."""
        if self._template is None:
            vocabulary, grammar = self.vocabulary, self.grammar
            build = partial(LLMatcher, vocabulary.tokenizer, log_level=0, limits=_LIMITS)
            matcher = _on_a_deep_stack(partial(build, grammar.lark))
            matcher.compute_bitmask()  # A grammar that matches nothing fails only now.
            if matcher.is_error():
                raise self.failure(matcher)
            self.missing = list(filter(vocabulary.lacks, grammar.characters))
            self._template = matcher
        return self._template.deep_copy()

    def failure(self, matcher: LLMatcher) -> InputError:
        """llguidance's message goes on to quote the grammar, which the caller has never seen."""
        lines = _PREAMBLE.sub("", matcher.get_error()).splitlines()
        cause = next((x for x in lines if x.startswith("error: ")), lines[0]).removeprefix(
            "error: "
        )
        option = self.grammar.option
        if cause.startswith("NoExtension"):
            return InputError("NO_MATCH", f"{option} leaves no output that could match")
        if _OVER_A_LIMIT.search(cause):
            return invalid_constraint(f"{option} is too complex to enforce in the time allowed")
        if cause.startswith("oneOf"):  # Its advice is for llguidance's own users.
            cause = "the branches of a oneOf may overlap; use anyOf"
        return invalid_constraint(f"{option} cannot be enforced: {cause[:200]}")


def _on_a_deep_stack(build: Callable[[], LLMatcher]) -> LLMatcher:
    """llguidance recurses along a schema's references. A long chain overflows a usual stack."""
    with ThreadPoolExecutor(1, "grammar") as pool:
        with _STACK_LOCK:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                matcher = pool.submit(build)
            finally:
                threading.stack_size(usual)
        return matcher.result()
