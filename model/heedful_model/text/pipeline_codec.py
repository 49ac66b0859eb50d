"""A codec on the `tokenizers` library, for T5, BART, mBART, Pegasus and NLLB."""

import os
from collections.abc import Sequence

import tokenizers
from tokenizers import AddedToken, decoders, models

from heedful_model.text.codec import Span

# Longer texts are encoded without the GIL. For shorter ones, winning it back would cost more.
_LONG_TEXT = 2000


class PipelineCodec:
    def __init__(self, pipeline: tokenizers.Tokenizer, unknown_token: str | None) -> None:
        # The library's only switch against a thread pool, which would compete with the kernels.
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        self._pipeline = pipeline
        self._byte_level = isinstance(pipeline.decoder, decoders.ByteLevel)
        self.added: dict[int, AddedToken] = pipeline.get_added_tokens_decoder()
        highest_added = max(self.added, default=-1)
        self.size: int = max(pipeline.get_vocab_size(with_added_tokens=False), highest_added + 1)
        self.unknown_id = self.find(unknown_token) if unknown_token else None
        self.allows_clean_up = not isinstance(pipeline.model, models.BPE)

    def encode(self, text: str, *, target: bool) -> tuple[list[int], list[Span]]:
        if len(text) < _LONG_TEXT:
            encoding = self._pipeline.encode(text, add_special_tokens=False)
        else:
            (encoding,) = self._pipeline.encode_batch([text], add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def decode(self, ids: Sequence[int]) -> str:
        return self._pipeline.decode(list(ids), skip_special_tokens=True)

    def drop_unfinished(self, text: str) -> str:
        return text.removesuffix("\N{REPLACEMENT CHARACTER}") if self._byte_level else text

    def token(self, index: int) -> str | None:
        return self._pipeline.id_to_token(index)

    def find(self, token: str) -> int | None:
        return self._pipeline.token_to_id(token)
