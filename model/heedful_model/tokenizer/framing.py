"""The special tokens that a family puts around a text, which is where it names languages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from heedful_model.errors import InputError

_MAX_LISTING = 2400  # bytes; gRPC sends a status in a header, and those are limited


@dataclass(frozen=True)
class Framing:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    languages: Mapping[str, int] = field(default_factory=dict)  # code to token id
    # A text's own language goes first or last. Marian tags the source with the target's instead.
    language_place: Literal["first", "last", "tag"] = "first"
    # How the decoder is told the language: as its start token, or as its forced first token.
    decoder_role: Literal["start", "first"] = "first"
    default_source: str = ""
    default_target: str = ""

    def around_source(self, language: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if language and self.language_place == "tag":
            raise InputError(
                "UNKNOWN_LANGUAGE",
                f"source_language is {_quote(language)}, but this model takes no source_language",
            )
        return self._around("source_language", language or self.default_source)

    def around_target(self, language: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self._around("target_language", language or self.default_target)

    def source_tag(self, target_language: str, source: str) -> str:
        """What to write in front of the source to ask for the target language."""
        if not target_language:
            return ""
        self.language_id("target_language", target_language)
        if self.language_place != "tag":
            return ""
        written = leading_tag(source)[2:-2]
        if written not in self.languages:
            return f">>{target_language}<< "
        if written != target_language:
            raise InputError(
                "CONFLICTING_OPTIONS",
                f"target_language is {target_language!r}, but the source starts with the tag of "
                "another language; leave out one of them",
            )
        return ""

    def language_id(self, option: str, code: str) -> int:
        if code in self.languages:
            return self.languages[code]
        known = f"this model knows {self._listing()}"
        if not self.languages:
            known = "this model takes no language codes"
        raise InputError("UNKNOWN_LANGUAGE", f"{option} is {_quote(code)}, but {known}")

    def _around(self, option: str, language: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if language:
            token = self.language_id(option, language)
            if self.language_place == "first":
                return (token, *self.before), self.after
            if self.language_place == "last":
                return self.before, (*self.after, token)
        return self.before, self.after

    def _listing(self) -> str:
        listing = ", ".join(sorted(self.languages)).encode()
        if len(listing) <= _MAX_LISTING:
            return listing.decode()
        shown = listing[:_MAX_LISTING].rpartition(b", ")[0].decode()
        return f"{shown} and more, {len(self.languages)} in all"


def leading_tag(text: str) -> str:
    """The `>>fr<<` that the text starts with, if any."""
    end = text.find("<<") if text.startswith(">>") else -1
    return text[: end + 2] if end >= 0 else ""


def _quote(code: str) -> str:
    return ascii(code[:20]) + ("..." if len(code) > 20 else "")
