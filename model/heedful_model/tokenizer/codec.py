"""The part of a tokenizer that a library does: cutting text into tokens, and joining them."""

from collections.abc import Container, Sequence
from typing import Protocol

Span = tuple[int, int]  # start and end, in code points


class Codec(Protocol):
    size: int  # one more than the highest id
    unknown_id: int | None
    allows_clean_up: bool  # whether Transformers honours `clean_up_tokenization_spaces`

    @property
    def silent_ids(self) -> Container[int]:
        """Bytes that decode as nothing until their character is whole."""

    def encode(self, text: str, *, target: bool) -> tuple[list[int], list[Span]]:
        """The text's tokens and their places, with no special tokens added."""

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str: ...

    def drop_unfinished(self, text: str) -> str:
        """Decoded text, less an ending that the rest of a character's bytes would change."""

    def settles(self, index: int) -> bool:
        """False if a later token can still spoil the bytes that lead up to this one."""

    def token(self, index: int) -> str | None: ...

    def spelling(self, index: int) -> bytes:
        """What the token adds in the middle of a text, in UTF-8. A special one adds nothing."""
