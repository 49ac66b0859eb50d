"""What a dialect is, and how a text is searched, marked and escaped by several."""

import html
import re
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from heedful_server.documents.marks import (
    CLOSE,
    CUE,
    GAP,
    KEPT,
    OPEN,
    ORDERED,
    POINT,
    Tag,
    partners,
)
from heedful_server.documents.steps import Steps, edited
from heedful_server.documents.traced import Edit, Traced

BOUNDS = OPEN + CLOSE + GAP + CUE  # A format's own marks, which no match may hold.

_GROUPS = "ordered", "gap", "point", "literal", "text", "entity", "stray", "name", "closes"
_MARKS = {"ordered": ORDERED, "gap": GAP, "point": POINT}
_WINDOW = 4096  # characters that are searched at a time; also the longest match that is sure


class Dialect(NamedTuple):
    """A match of `pattern`, which is verbose, is a placeholder unless it has one of these groups.

    - `ordered`, `gap` or `point`: it gets that mark.
    - `literal`: it is no placeholder but an address or code, of which an output may have more.
    - `text`: it is an escape, which stands for that group.
    - `entity`: it is one of HTML's, which stands for its character.
    - `stray`: it is an error in this dialect, and an output may not add any.
    - `name`, perhaps with `closes`: it is one of a pair, if it has a partner of that name.
    """

    pattern: str
    escapes: tuple[tuple[str, str], ...] = ()  # what to find in an output, and what to write for it


def balanced(brackets: str, character: str, depth: int = 6) -> str:
    """A pattern for brackets that nest. A limit on their depth keeps a search for them linear."""
    inner = f"|{balanced(brackets, character, depth - 1)}" if depth else ""
    return rf"\{brackets[0]}(?:{character}{inner})*+\{brackets[1]}"


def find(text: str, dialects: tuple[Dialect, ...]) -> Iterator[regex.Match[str] | None]:
    """From left to right. Of matches that begin together, the earlier dialect's wins."""
    return search(text, compiled(dialects))


def search(text: str, pattern: regex.Pattern[str]) -> Iterator[regex.Match[str] | None]:
    """As `finditer`, in a time that is linear whatever the pattern. None is a place to pause at."""
    at = 0
    while at < len(text):
        found = pattern.search(text, at, at + 2 * _WINDOW, concurrent=True)
        is_sure = found and found.start() <= at + _WINDOW
        yield found if is_sure else None
        at = found.end() if found and is_sure else at + _WINDOW


@lru_cache(maxsize=256)
def compiled(dialects: tuple[Dialect, ...]) -> regex.Pattern[str]:
    every_group = "(?!)" + "".join(f"(?<{name}>)" for name in _GROUPS)
    patterns = [*(f"(?:{dialect.pattern}\n)" for dialect in dialects), every_group]
    return regex.compile("|".join(patterns), regex.VERBOSE | regex.DOTALL)


def tag_of(found: regex.Match[str]) -> Tag:
    name = (found["name"] or "").lower().replace("]", "[")
    return Tag(name, bool(found["closes"]), found[0])


def marked(
    text: Traced,
    matches: Iterator[regex.Match[str] | None],
    exempt: Container[str] = (),
    pair: Sequence[str] = (OPEN, CLOSE),
) -> Steps[Traced]:
    """Replaces each match with its mark, and each two partners with `pair`."""
    edits: list[Edit] = []
    tags: list[tuple[int, int | None, Tag]] = []  # each with its place, and its edit's index
    for found in matches:
        yield
        if not found or found["stray"] or found[0] in exempt:
            continue
        if found["name"]:
            tags.append((found.start(), len(edits), tag_of(found)))
        mark = next((mark for group, mark in _MARKS.items() if found[group]), KEPT)
        edits.append((*found.span(), found["text"] or html.unescape(found["entity"] or mark)))
    if tags:
        own = re.finditer(f"[{OPEN}{CLOSE}]", text.text)
        tags = sorted([*tags, *((x.start(), None, Tag(OPEN, x[0] == CLOSE)) for x in own)])
    for two in partners(tag for *_, tag in tags):
        for (_, index, _), mark in zip((tags[i] for i in two), pair, strict=True):
            assert index is not None
            edits[index] = (*edits[index][:2], mark)
        yield
    return (yield from edited(text, edits))


def escaped(output: Traced, dialects: tuple[Dialect, ...]) -> Traced:
    for pattern, spelling in dict(x for dialect in dialects for x in dialect.escapes).items():
        output = output.sub(re.compile(pattern), spelling)
    return output
