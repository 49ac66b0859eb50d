"""From what the model said to what would stand in the file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heedful_model.tokenizer.codec import Span
from heedful_server.documents.bare import Bare, Restored, Unsafe
from heedful_server.documents.dialects.dialect import escaped
from heedful_server.documents.marks import KEPT, MARK, ORDERED
from heedful_server.documents.placement import place
from heedful_server.documents.proof import Change, lost_symbols, prove
from heedful_server.documents.splitting import Document, Sentence
from heedful_server.documents.traced import Traced
from heedful_server.frontend.results import Finding, Gravity, Hypothesis
from heedful_server.review import numbers
from heedful_server.review.edits import Move
from heedful_server.review.evidence import Evidence, quote

# What no format can hold, and line breaks, which most would read as their own.
_UNFIT = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]+")
_LAYOUT = re.compile(r"\A\s+|\s+\Z|\s*[\r\n]\s*")  # The file has its own.
_DOTS, _DIGITS = re.compile(r" ?\.\.\."), re.compile(r"\d+")


class Draft(NamedTuple):
    change: Change
    move: Move  # from the model's output into the change's text
    findings: tuple[Finding, ...] = ()
    is_source: bool = False  # whether it is only the file's own text
    misses_stand_ins: bool = False  # whether the model lost or repeated one


class Miscopied(Unsafe):
    """The model did not copy what it should have. `places` are in the file."""

    def __init__(self, message: str, places: list[Span]) -> None:
        super().__init__(message)
        self.places = places


def proved_draft(document: Document, sentence: Sentence, output: Hypothesis) -> Draft:
    """Raises Unsafe if the output cannot be written."""
    bare = sentence.bare
    is_acronym = document.translates and bare.prose.text.isupper()  # Its case is part of it.
    if bare.prose.text in (output.text, output.text.upper() if is_acronym else None):
        return source_draft(document.text, bare)
    if not document.is_exact:
        said = _without(_LAYOUT, output.text).sub(MARK, " ")
        return Draft(Change(bare.marked.span, said.text, ()), said.find)
    restored = _restored(document, bare, output)
    if document.translates:
        _check_copies(sentence, output, restored.text)
    draft = _draft(document.text, sentence, output, restored)
    prove(document.text, sentence.segment, draft.change, document.terms)
    return draft


def source_draft(file: str, bare: Bare) -> Draft:
    """The file's own text, with its line breaks and its entities."""
    start, end = bare.marked.span
    marks = [bare.marked.locate(*x.span()) for x in MARK.finditer(bare.marked.text)]
    own = Traced.of(file)[start:end].edited((a - start, b - start, KEPT) for a, b in marks)
    change = Change((start, end), own.text, marks)
    return Draft(change, lambda a, b: own.find(*bare.prose.locate(a, b)), is_source=True)


def _without(pattern: re.Pattern[str], text: str) -> Traced:
    """A match becomes a space, or at either end nothing."""
    return Traced.of(text).sub(pattern, lambda x: " " if x.start() and x.end() < len(text) else "")


def _restored(document: Document, bare: Bare, output: Hypothesis) -> Restored:
    said = _without(_UNFIT, output.text)
    if "…" in bare.prose.text and "..." not in bare.prose.text:  # Most vocabularies spell it out.
        said = said.sub(_DOTS, "…")
    if not said:
        raise Unsafe("is empty")
    restored = bare.restored(said, document.text)
    if document.translates and not any(map(str.isalpha, restored.text.text)):
        raise Unsafe("has no words")
    return restored


def _check_copies(sentence: Sentence, output: Hypothesis, restored: Traced) -> None:
    """Compares the figures and symbols, now that no stand-in is among them."""
    bare = sentence.bare
    lost, new = numbers.miscopied(bare.visible.text, restored.text)
    symbols = list(lost_symbols(bare.visible.text, restored.text))
    if not (lost or new or symbols):
        return
    evidence = Evidence.of(sentence.job.source, output, is_own=True)
    places = [bare.visible.locate(*span) for span in lost]
    places = [x for x in places if not numbers.is_spelled_ordinal(evidence, bare.prose.find(*x))]
    own = set(_DIGITS.findall(bare.visible.text))
    is_invented = any(  # A new figure may only be the model's for a number in words.
        own.intersection(_DIGITS.findall(restored.text, *span))
        or not numbers.was_spelled(evidence, restored.locate(*span))
        for span in new
    )
    message = "would change a figure" if places or is_invented else "would lose a symbol or a code"
    places += [bare.visible.locate(*span) for span in symbols]
    # An output that the length limit cut has a warning that says so.
    if is_invented or (places and not evidence.is_cut):
        raise Miscopied(message, places)


def _draft(file: str, sentence: Sentence, output: Hypothesis, restored: Restored) -> Draft:
    bare, syntax = sentence.bare, sentence.segment.syntax
    text, marks, doubts = restored.text, list[int](), list[tuple[str, Span]]()
    if bare.has_marks:
        text, marks, doubts = place(bare, restored, output.links)
    if (ordered := [x for x in marks if bare.marked.text[x] == ORDERED]) != sorted(ordered):
        raise Unsafe("would reorder placeholders that have no names")
    doubts += [("came twice, and was written once", (at, at + 1)) for at in restored.repeated]
    text = syntax.escape(escaped(text, syntax.dialects))
    change = Change(bare.marked.span, text.text, [bare.marked.locate(x, x + 1) for x in marks])
    misses = bool(restored.repeated) or len(restored.marks) < len(bare.stand_ins)
    return Draft(change, text.find, (*_findings(file, bare, doubts),), misses_stand_ins=misses)


def _findings(file: str, bare: Bare, doubts: list[tuple[str, Span]]) -> Iterator[Finding]:
    for doubt, (start, end) in dict.fromkeys(doubts):
        source = bare.marked.locate(max(0, start), min(end, len(bare.marked)))
        yield Finding(
            "markup", f"{quote(file[slice(*source)])} {doubt}", source, gravity=Gravity.DOUBT
        )
