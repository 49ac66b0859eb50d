"""A codec on the `tokenizers` library, for T5, BART, mBART, Pegasus, NLLB and Gemma."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import tokenizers
from tokenizers import AddedToken, decoders, models, pre_tokenizers

from heedful_model.errors import LoadError
from heedful_model.tokenizer.codec import Span
from heedful_model.tokenizer.config import TokenizerConfig

# Longer texts are encoded without the GIL. For short ones, retaking it costs more than it saves.
_LONG_TEXT = 2000

# A byte-level vocabulary writes a byte that is not printable as a letter from U+0100 on.
_ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
_PRINTABLE = [ord(letter) for letter in _ALPHABET if ord(letter) < 0x100]
_BYTE_OF = dict(
    zip(_ALPHABET, sorted(range(0x100), key=lambda x: x not in _PRINTABLE), strict=True)
)

# Gemma's decoder. A token such as <0xE2> is one byte of a character that the vocabulary lacks.
BYTE_FALLBACK = decoders.Sequence(
    [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
)


def falls_back_on_bytes(pipeline: tokenizers.Tokenizer) -> bool:
    return str(pipeline.decoder) == str(BYTE_FALLBACK)


class PipelineCodec:
    silent_ids = ()

    def __init__(
        self,
        pipeline: tokenizers.Tokenizer,
        config: TokenizerConfig,
        defaults: Mapping[str, str],
        extras: Iterable[str],
        mask: AddedToken | None = None,
    ) -> None:
        """Adds the folder's tokens to the pipeline, as `TokenizerConfig.special_tokens` says."""
        self.named = config.named(defaults)
        tokens = {token.content: token for _, token in sorted(config.added.items())}
        special = config.special_tokens(defaults, extras, mask=mask)
        tokens |= {token.content: token for token in special if token.content not in tokens}
        for content in self.named.values():
            tokens[content].special = True
        pipeline.add_tokens(list(tokens.values()))
        pipeline.encode_special_tokens = bool(config.options.get("split_special_tokens"))

        self._pipeline = pipeline
        self._byte_level = isinstance(pipeline.decoder, decoders.ByteLevel)
        self.added: dict[int, AddedToken] = pipeline.get_added_tokens_decoder()
        highest_added = max(self.added, default=-1)
        self.size: int = max(pipeline.get_vocab_size(with_added_tokens=False), highest_added + 1)
        self.unknown_id = self.require(self.named["unk"]) if "unk" in self.named else None
        self.allows_clean_up = not isinstance(pipeline.model, models.BPE)
        self._bytes: dict[int, bytes] = {}
        if falls_back_on_bytes(pipeline):
            ids = (pipeline.token_to_id(f"<0x{byte:02X}>") for byte in range(0x100))
            self._bytes = {x: bytes([byte]) for byte, x in enumerate(ids) if x is not None}

    def encode(self, text: str, *, target: bool) -> tuple[list[int], list[Span]]:
        if len(text) < _LONG_TEXT:
            encoding = self._pipeline.encode(text, add_special_tokens=False)
        else:
            (encoding,) = self._pipeline.encode_batch([text], add_special_tokens=False)
        spans = encoding.offsets
        return encoding.ids, spans if text.isascii() else _with_marks(spans, text)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        return self._pipeline.decode(list(ids), skip_special_tokens)

    def drop_unfinished(self, text: str) -> str:
        has_bytes = self._byte_level or self._bytes
        return text.removesuffix("\N{REPLACEMENT CHARACTER}") if has_bytes else text

    def settles(self, index: int) -> bool:
        """In Gemma, one wrong byte spoils its whole run. A token with no text ends no run."""
        return not self._bytes or (index not in self._bytes and bool(self.spelling(index)))

    def token(self, index: int) -> str | None:
        return self._pipeline.id_to_token(index)

    def spelling(self, index: int) -> bytes:
        token = self._pipeline.id_to_token(index) or ""
        if index in self.added and self.added[index].special:
            return b""
        if not self._byte_level:
            return self._bytes.get(index) or token.replace("▁", " ").encode()
        return (
            bytes(map(_BYTE_OF.__getitem__, token))
            if _BYTE_OF.keys() >= {*token}
            else token.encode()
        )

    def require(self, token: str) -> int:
        index = self._pipeline.token_to_id(token)
        if index is None:
            raise LoadError(f"the tokenizer's vocabulary lacks the token {token}")
        return index


def _with_marks(spans: list[Span], text: str) -> list[Span]:
    """Extends each span over the combining marks after it, which normalizing left out."""
    following = [start for start, _ in spans[1:]] + [len(text)]
    widened = []
    for (start, end), next_start in zip(spans, following, strict=False):
        while end < next_start and unicodedata.category(text[end]).startswith("M"):
            end += 1
        widened.append((start, end))
    return widened
