"""The special tokens that a family puts around a text, which is where it names languages."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from heedful_model.errors import InputError

_MAX_LISTING = 2400  # bytes; gRPC sends a status in a header, and those are limited
_CODE = re.compile(r"[a-z]{2,3}([_-]\w{2,8})*")
# How people word a task for T5 and its kin.
_TASK = re.compile(
    r"(?:translate (?:[a-z]+ ){0,4}(?:to|into) [a-z]+|summari[sz]e(?: [a-z]+){0,3}):", re.IGNORECASE
)


@dataclass(frozen=True)
class Framing:
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    target: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # if an output has other ones
    languages: Mapping[str, int] = field(default_factory=dict)  # code to token id
    # A text's own language goes first or last. Marian tags the source with the target's instead.
    language_place: Literal["first", "last", "tag"] = "first"
    # How the decoder is told the language: as its start token, or as its forced first token.
    decoder_role: Literal["start", "first"] = "first"
    default_source: str = ""
    default_target: str = ""
    # By source and target language, what to write before a text. A source of "" may be any.
    pairs: Mapping[tuple[str, str], str] = field(default_factory=dict)
    has_tasks: bool = False  # whether the model is told its task in words, as T5 is

    def around_source(self, language: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if self.pairs:
            return self.before, self.after
        if language and self.language_place == "tag":
            raise InputError(
                "UNKNOWN_LANGUAGE",
                f"source_language is {_quote(language)}, but this model takes no source_language",
            )
        return self._around("source_language", language or self.default_source)

    def around_target(self, language: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if self.pairs:
            self.instruction_for("", language, "")
            return self.before, self.after
        usual = self._around("target_language", language or self.default_target)
        return self.target or usual

    def instruction_for(self, source_language: str, target_language: str, source: str) -> str:
        """What to write in front of the source to ask for these languages."""
        if not (self.pairs and (source_language or target_language)):
            if target_language:
                self.language_id("target_language", target_language)
            return ""
        if not (found := self.pairs_for(source_language, target_language)):
            raise self._unknown_pair(source_language, target_language)
        wanted, written = self.pairs[found[0]], self.instruction_in(source)
        if not (target_language and written):
            return wanted if target_language else ""
        if written.casefold() != wanted.strip().casefold():
            raise InputError(
                "CONFLICTING_OPTIONS",
                f"target_language is {target_language!r}, but the source starts with the tag or"
                " prefix of another language or task; leave out one of them",
            )
        return ""

    def instruction_in(self, text: str) -> str:
        """The `>>fr<<` or `summarize:` that the text starts with, if this model reads such."""
        if self.has_tasks:
            return found[0] if (found := _TASK.match(text)) else ""
        tag = leading_tag(text) if self.language_place == "tag" else ""
        return tag if tag[2:-2] in self.languages else ""

    def pairs_for(self, source: str, target: str) -> list[tuple[str, str]]:
        """Those that fit. An empty code fits any."""
        sources = ("", source) if _CODE.fullmatch(source) else ()
        return [x for x in self.pairs if (not source or x[0] in sources) and target in ("", x[1])]

    def language_id(self, option: str, code: str) -> int:
        if code in self.languages:
            return self.languages[code]
        known = f"this model knows {listing(self.languages)}"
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

    def _unknown_pair(self, source: str, target: str) -> InputError:
        option, code = "target_language", target
        if self.pairs_for("", target):
            option, code = "source_language", source
        known = listing([f"{one or 'any'} to {other}" for one, other in self.pairs])
        return InputError(
            "UNKNOWN_LANGUAGE", f"{option} is {_quote(code)}, but this model translates {known}"
        )


def leading_tag(text: str) -> str:
    """The `>>fr<<` that the text starts with, if any."""
    end = text.find("<<") if text.startswith(">>") else -1
    return text[: end + 2] if end >= 0 else ""


def listing(names: Collection[str]) -> str:
    """As many as fit in an error's message."""
    joined = ", ".join(sorted(names)).encode()
    if len(joined) <= _MAX_LISTING:
        return joined.decode()
    shown = joined[:_MAX_LISTING].rpartition(b", ")[0].decode()
    return f"{shown} and more, {len(names)} in all"


def _quote(code: str) -> str:
    return ascii(code[:20]) + ("..." if len(code) > 20 else "")
