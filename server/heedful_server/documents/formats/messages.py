"""A program's messages, as catalogues and tables of strings hold them."""

import re
from collections.abc import Callable
from functools import partial

from heedful_server.documents.dialects import braces, inline, printf, variables
from heedful_server.documents.dialects.dialect import Dialect
from heedful_server.documents.formats.text import passages
from heedful_server.documents.marks import GAP, KEPT, MNEMONIC
from heedful_server.documents.segments import Reading, Reread, Segment, Syntax
from heedful_server.documents.steps import edited
from heedful_server.documents.traced import Traced
from heedful_server.frontend.results import Finding
from heedful_server.review.evidence import quote

_COLUMNS = re.compile(r" {3,}")  # as between an option and its help
_NUMBER = re.compile("#")
_SETTING = re.compile(
    r"\s*(?:true|false|null|[a-z]{2,3}[-_][A-Z]\w*|[a-z]+[A-Z]\w*|#?(?=[a-fA-F-]*\d)[\da-fA-F-]+"
    r"|#[a-fA-F]{3,8}|[a-z]+:\w+|_(?:blank|self|parent|top)"
    r"|.*, ?(?:sans-serif|serif|monospace)|sans-serif[a-z-]*)\s*"
)
_JAVA_CHOICE = re.compile(r"\{\d+\s*,\s*choice\s*,")
_NUMBERED, _RANGE = re.compile(r"\{\d"), re.compile(rf"(?:^|\|)\s*{variables.INTERVAL}")
_DEEPEST_CHOICE = 8  # One that is nested deeper stays as it is.
_LONGEST_LABEL = 160  # characters; a longer message labels no control
# Not AT&T, Barnes&Noble, an entity, or snake_case.
_MNEMONICS = {
    "&": re.compile(r"(?<!&)(?!(?<=[A-Z])&[A-Z]\b|(?<=[a-z])&[A-Z])&(?=[^\W_]++(?!;))"),
    "_": re.compile(
        r"(?:(?<![^\s(])|(?<=\w-)|\b[^\W\d_a-z][^\W\d_A-Z]{0,15})_(?=[^\W_]++(?![\w(]|\.\w))"
    ),
}


def segments(
    message: Traced, syntax: Syntax, *, is_known: bool = False, mnemonics: str = ""
) -> Reading:
    """Its lines stay lines. `mnemonics` are the signs that may mark a menu's key.

    Unless its dialects are known, they are told from what it has.
    """
    if is_setting(message.text):
        return
    likely = () if is_known else _likely_dialects(message.text)
    syntax = syntax._replace(dialects=(*syntax.dialects, *likely, inline.TYPOGRAPHY))
    if choice := _JAVA_CHOICE.search(message.text):
        doubt = "the forms of a choice were kept, since Java reads their apostrophes twice over"
        yield Finding("kept", doubt, message.locate(*choice.span()))
    for sign in mnemonics if len(message) < _LONGEST_LABEL else "":
        found = list(_MNEMONICS[sign].finditer(message.text))
        if len(found) == 1 == message.text.replace(sign * 2, "").count(sign):
            message = message.edited([(found[0].end() - 1, found[0].end(), MNEMONIC)])
            doubled = Dialect(rf"(?<text>{sign}){sign}", ((sign, sign * 2),))
            reread = partial(_without_mnemonic, sign, syntax.reread)
            syntax = syntax._replace(reread=reread, dialects=(doubled, *syntax.dialects))
            break
    yield from _with_choices(message, syntax, depth=0)


def is_setting(text: str) -> bool:
    """Whether a whole value is one for a program to read, such as true, en-US or maxWidth."""
    return len(text) < 100 and bool(_SETTING.fullmatch(text))


def _without_mnemonic(sign: str, reread: Callable[[str], Reread], text: str) -> Reread:
    words, structure, errors = reread(text)
    parts = words.split(sign * 2)
    marked = sum(len(re.findall(rf"{sign}[^\W_]", part)) for part in parts)
    words = (sign * 2).join(part.replace(sign, "") for part in parts)
    return Reread(words, (structure, marked), errors)


def _likely_dialects(text: str) -> tuple[Dialect, ...]:
    """An escape that is wrong for the real dialect would show, so each needs some evidence."""
    found = [variables.FORMS_WITH_RANGES] * bool(_RANGE.search(text)) + [variables.FORMS]
    if printf.is_formatted(text):
        found.append(printf.STRICT)
    if "$1" in text:
        found.append(variables.POSITIONAL)
    if _NUMBERED.search(text):
        found.append(braces.JAVA if "''" in text else braces.MAYBE_JAVA)
    return *found, braces.MAYBE_ICU, variables.IN_BRACKETS


def _with_choices(message: Traced, syntax: Syntax, depth: int) -> Reading:
    """Each form of one of ICU's choices is a message, and the whole choice is a word of its own."""
    choices = list(braces.choices(message.text)) if depth < _DEEPEST_CHOICE else []
    in_form = syntax._replace(dialects=(*syntax.dialects, braces.ICU_FORM)) if not depth else syntax
    for start, end in (form for choice in choices for form in choice.forms):
        yield from _with_choices(message[start:end], in_form, depth + 1)
    rest = yield from edited(message, [(*choice.place, KEPT) for choice in choices])
    for choice in choices if any(map(str.isalpha, rest.text)) else ():
        words = quote(message.text[slice(*choice.place)])
        doubt = f"the forms of {words} were translated apart from their sentence"
        yield Finding("markup", doubt, message.locate(*choice.place))
    for passage in passages(rest.sub(_NUMBER, KEPT) if depth else rest, keeps_lines=True):
        yield Segment(passage.sub(_COLUMNS, GAP), syntax) if passage else None
