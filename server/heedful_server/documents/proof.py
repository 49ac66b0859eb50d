"""Shows that a translation is safe to write: reads it back, and compares it with its source."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents import dialects
from heedful_server.documents.bare import Unsafe
from heedful_server.documents.dialects.dialect import find, tag_of
from heedful_server.documents.marks import Tag, nesting, partners, unmarked
from heedful_server.documents.segments import Segment, Syntax
from heedful_server.documents.traced import Traced

_LONGEST_CONTEXT = 4096  # characters of a paragraph that are read again for each of its sentences

# Prose is words and ordinary punctuation. A model usually copies the rest, so it may see it.
_NOT_PROSE = re.compile(
    r"[\\{}<>|^~*_=@`]+|::+|#(?!\d)|\[(?![^\W\d_][\w ,.'’-]*\])"
    r"|\b[a-z]+[A-Z][A-Za-z\d]*|\b[A-Z]+-?\d[A-Z\d]*(?:-[A-Z\d]+\b)*"  # maxWidth, SKU-12
)


class Change(NamedTuple):
    """What is to replace a sentence."""

    place: Span
    text: str
    marks: Sequence[Span]  # the part of the file that each mark in `text` stands for


class _Placeholders(NamedTuple):
    in_any_order: Counter[str]
    in_order: list[str]
    tags: Counter[tuple[int, str, str]]
    literals: Counter[str]
    strays: int


def lost_symbols(source: str, output: str) -> Iterator[Span]:
    """The symbols and codes of the source that the output has too seldom. Case is not compared."""
    found, output = list(_NOT_PROSE.finditer(source)), output.lower()
    wanted = Counter(x[0] for x in found)
    return (x.span() for x in found if output.count(x[0].lower()) < wanted[x[0]])


def prove(file: str, segment: Segment, change: Change, terms: Container[str]) -> None:
    """Raises Unsafe unless only words have changed. `terms` are a glossary's, which may change."""
    syntax = segment.syntax
    before, after = _texts(file, segment, _context(segment, change), [change])
    old, new = syntax.reread(before), syntax.reread(after)
    if new.structure != old.structure or new.errors > old.errors:
        raise Unsafe("would break the markup")
    had, has = _placeholders(old.text, syntax), _placeholders(new.text, syntax)
    # To a program, what looks like a placeholder is one even inside an address or backticks.
    new_literals = " ".join(has.literals - had.literals)
    hidden = filter(None, find(new_literals, syntax.dialects + dialects.PLACEHOLDERS))
    is_hidden = any(not (x["text"] or x["literal"]) for x in hidden)
    if has[:3] != had[:3] or has.strays > had.strays or is_hidden:
        raise Unsafe("would change the placeholders")
    if any(literal not in terms for literal in had.literals - has.literals):
        raise Unsafe("would change an address or some code")


def holds_together(file: str, segment: Segment, changes: Sequence[Change]) -> bool:
    """Whether the segment keeps its structure with all of these, which were proved one by one."""
    if len(changes) == 1 and _context(segment, changes[0]) == segment.prose.span:
        return True
    old, new = map(segment.syntax.reread, _texts(file, segment, segment.prose.span, changes))
    return new.structure == old.structure and new.errors <= old.errors


def _context(segment: Segment, change: Change) -> Span:
    """What must be read again to prove this change."""
    start, end = segment.prose.span
    return (
        change.place if segment.syntax.is_local or end - start > _LONGEST_CONTEXT else (start, end)
    )


def _texts(file: str, segment: Segment, place: Span, changes: Iterable[Change]) -> tuple[str, str]:
    """This part of the file, without and with the changes."""
    start, end = place
    needs = sorted(x for x in segment.needs if start <= x.place[0] and x.place[1] <= end)
    before = Traced.of(file)[start:end].edited(
        (a - start, b - start, "".join(map(str, pieces))) for (a, b), pieces in needs
    )
    edits = ((*before.find(*x.place), unmarked(x.text, x.marks, before)) for x in changes)
    return before.text, before.edited(edits).text


def _placeholders(text: str, syntax: Syntax) -> _Placeholders:
    named, ordered, literals = Counter[str](), list[str](), Counter[str]()
    tags, strays = list[Tag](), 0
    for found in filter(None, find(text, syntax.dialects + dialects.USUAL)):
        if found["stray"]:
            strays += 1
        elif found["literal"]:
            literals[found[0]] += 1
        elif found["name"]:
            tags.append(tag_of(found))
        elif found["ordered"] or found["gap"]:
            ordered.append(found[0])
        elif not (found["text"] or found["entity"]):
            named[found[0]] += 1
    paired = {index for pair in partners(tags) for index in pair}  # Any other is a word: <file>.
    tags = [x if i in paired or x.closes else x._replace(name="") for i, x in enumerate(tags)]
    return _Placeholders(named, ordered, nesting(tags), literals, strays)
