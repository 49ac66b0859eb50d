"""The languages of a translation, as a file names them."""

from typing import NamedTuple

import langcodes

from heedful_model.errors import InputError
from heedful_model.tokenizer.language_codes import language_tag, nearest
from heedful_server.frontend.languages import output_language
from heedful_server.frontend.parser import Parser
from heedful_server.frontend.request import Request

_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}


class Languages(NamedTuple):
    """BCP 47 tags. Each is empty if it is not known."""

    source: str = ""
    target: str = ""

    @staticmethod
    def of(parser: Parser, request: Request) -> "Languages":
        """The parser has the model's own codes, and the request has the caller's."""
        tokenizer, asked = parser.served.tokenizer, request.target_language
        target = parser.target_language or output_language(parser.served, request.prefix)
        sources = {source for source, _ in tokenizer.pairs_for("", target)} if target else set()
        only = sources.pop() if len(sources) == 1 else ""
        source = parser.source_language or (
            only if tokenizer.pairs else tokenizer.default_source_language
        )
        return Languages(_short(source), _short(asked if is_same(asked, target) else target))

    def is_outdated(self, code: str) -> bool:
        """Whether a setting's value names the source's language, and so must change."""
        is_source = is_same(code, self.source) if self.source else len(code) != 3
        return bool(self.target) and is_language(code) and is_source

    def check(self, role: str, declared: str, line: int) -> None:
        """Refuses a file that declares another language for its `role`, source or target."""
        ours = self.source if role == "source" else self.target
        if ours and not is_same(declared, ours):
            raise InputError(
                "WRONG_LANGUAGE",
                f"line {line} gives the file's {role} language as {declared[:20]!a}, but the"
                f" translation's is {ours!a}; set {role}_language to match, or correct that line",
            )


def is_language(code: str) -> bool:
    return bool(tag := language_tag(code)) and langcodes.tag_is_valid(tag)


def is_same(one: str, other: str) -> bool:
    """Whether they are one language in one script, if perhaps of different regions."""
    return bool(language_tag(one) and nearest(one, (other,))) and _script(one) == _script(other)


def direction(tag: str) -> str:
    return "rtl" if _script(tag) in _RIGHT_TO_LEFT else "ltr"


def _script(code: str) -> str | None:
    return langcodes.get(language_tag(code) or "und").maximize().script


def _short(code: str) -> str:
    """NLLB names a script even where the language has no other."""
    tag = language_tag(code)
    language = tag.partition("-")[0]
    return language if "_" in code and len(code) == 8 and _script(tag) == _script(language) else tag
