"""How prose is written in Markdown, and read back."""

import html
import re
from collections.abc import Collection
from functools import partial

from heedful_server.documents.dialects import inline
from heedful_server.documents.formats import html_tokens, tags
from heedful_server.documents.formats.elements import VOID
from heedful_server.documents.formats.markdown.events import as_commonmark, events
from heedful_server.documents.marks import BREAK, CLOSE, GAP, MARK, POINT, Tag, nesting, unmarked
from heedful_server.documents.segments import Reread, Syntax
from heedful_server.documents.steps import at_once
from heedful_server.documents.traced import Traced

_LINE_START = rf"(?<![^{BREAK}])"
_SPECIAL = re.compile(
    rf"""[\\`*\[\]<|~{{}}] | (?<![^\W_])_|_(?![^\W_]) | &(?=\#?\w+;) | \$(?=\S.*\$)
    | !(?={MARK.pattern}) | (?<=[{CLOSE}{POINT}])\( | \#(?=\#*$)
    | {_LINE_START}(?:[-+>=\#:]|!(?=!!)|\?(?=\?\?)|/(?=//)|\d{{1,9}}[.)](?![^\s{BREAK}]))""",
    re.VERBOSE,
)
# Python-Markdown shows a backslash before any other character, so those become entities.
_TAKES_A_BACKSLASH = "\\`*_{}[]()>#+-.!|"
_ENTITIES = {"<": "&lt;", "&": "&amp;"}
_IN_A_TITLE = re.compile(r"""[\\"'&|]""")
_BACKSLASHED = re.compile(r"\\[!-/:-@\[-`{-~]")
# What makes a block's text the whole of a file.
_FRAMES = {"Heading": "# {}", "TableCell": "|{}|\n|-|"}


def for_block(name: str, quotes: int, labels: Collection[str]) -> Syntax:
    """`quotes` is how many block quotes it is inside. `labels` are those that it refers to."""
    reread = partial(_reread, _FRAMES.get(name, "{}"), quotes, labels)
    return Syntax(_escaped, reread, (inline.ALL_BRACKETS,), is_local=False)


def for_html(quotes: int) -> Syntax:
    """In a block of HTML."""
    return Syntax(tags.escaped, lambda text: html_tokens.reread(_without_margins(text, quotes)))


def title(text: Traced) -> Traced:
    """The title of a link, with its backslashes taken out."""
    return text.sub(_BACKSLASHED, lambda x: x[0][1])


LINK_TITLE = Syntax(
    lambda text: text.sub(_IN_A_TITLE, lambda x: "&amp;" if x[0] == "&" else f"&#{ord(x[0])};"),
    lambda text: Reread(
        html.unescape(title(Traced.of(text)).text),
        errors=len(re.findall("[\"']", _BACKSLASHED.sub("", text))),
    ),
)


def _escaped(text: Traced) -> Traced:
    def spelling(found: re.Match[str]) -> str:
        before, last = found[0][:-1], found[0][-1]
        if last in _TAKES_A_BACKSLASH:
            return f"{before}\\{last}"
        return _ENTITIES.get(last) or f"&#{ord(last)};"

    return text.sub(_SPECIAL, spelling)


def _without_margins(text: str, quotes: int) -> str:
    return re.sub(rf"(?<=[\r\n])(?:[ \t]*+>){{0,{quotes}}}[ \t]*+", "", text)


def _reread(frame: str, quotes: int, labels: Collection[str], text: str) -> Reread:
    text = _without_margins(text, quotes)
    if "\n" in text and frame.startswith("#"):  # A heading of several lines is underlined.
        frame = "{}"
    file = Traced.of(frame.format(text) + "".join(f"\n\n[{label}]: x" for label in labels))
    view, words, found = at_once(as_commonmark(file)), [], []
    for kind, name, value, start, end in events(view.text):
        if kind == "Text":
            marks = (view.locate(*x.span()) for x in MARK.finditer(view.text, start, end))
            is_whole = len(MARK.findall(value)) == len(MARK.findall(view.text, start, end))
            words.append(unmarked(value, marks, file) if is_whole else value)
        elif kind == "SoftBreak":
            words.append(" ")
        else:
            words.append(GAP)
            found.append(_tag(kind, name, value))
    return Reread("".join(words), nesting(found))


def _tag(kind: str, name: str, value: object) -> Tag:
    if kind == "InlineHtml" and (tag := re.match(r"<(/?)([\w.-]+)", str(value))):
        is_empty = tag[2].lower() in VOID or str(value).endswith("/>")
        return Tag("" if is_empty else tag[2].lower(), bool(tag[1]), str(value))
    # A list's number is part of its text, and a line break is only a space.
    details = "" if name == "List" else " ".join(str(value).split())
    return Tag(name, kind == "End", f"{kind} {name} {details}")
