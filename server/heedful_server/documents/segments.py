"""What a format makes of a file: segments of prose, and changes to what lies around them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from heedful_model.errors import InputError
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.dialects.dialect import Dialect
from heedful_server.documents.traced import Traced
from heedful_server.frontend.results import Finding

MAX_DEPTH = 256

Escape: TypeAlias = Callable[[Traced], Traced]  # from an output, with its marks, to the file's text


class Reread(NamedTuple):
    """What a format finds in a stretch of a file. A translation may change only its `text`."""

    text: str  # without escapes, and with a GAP wherever there was markup
    structure: object = None
    errors: int = 0  # A source may have some too, since a stretch is read out of its context.


class Syntax(NamedTuple):
    """How to write prose in one kind of place, and how to read it back. The default is plain."""

    escape: Escape = lambda text: text
    reread: Callable[[str], Reread] = Reread
    dialects: tuple[Dialect, ...] = ()  # that the place is known to have
    is_local: bool = True  # whether a sentence means the same whatever stands beside it


class Rewrite(NamedTuple):
    """Something to write in a place of the file.

    A span among the pieces is that part of the file with its outputs. The part itself then stays
    as it was, as the source of a catalogue's entry must.
    """

    place: Span
    pieces: Sequence[str | Span]


class Segment(NamedTuple):
    """It may lie inside a mark of another, as an image's `alt` does."""

    prose: Traced
    syntax: Syntax = Syntax()
    needs: Sequence[Rewrite] = ()  # to be made if its words change


class Written(Protocol):
    """What became of the file, once all of its outputs are settled."""

    def text(self, place: Span) -> str: ...

    def has_warning(self, place: Span) -> bool: ...


Finish: TypeAlias = Callable[[Written], Iterator[Rewrite | None]]  # for places outside of prose
Reading: TypeAlias = Iterator[Segment | Rewrite | Finding | Finish | None]  # None lets it pause.


def line_at(text: str, at: int) -> int:
    return 1 + text.count("\n", 0, at) + text.count("\r", 0, at) - text.count("\r\n", 0, at)


def line_of(file: Traced, place: Span) -> int:
    return line_at(file.text, file.find(*place)[0])


def malformed(kind: str, line: int, fault: str) -> InputError:
    return InputError("MALFORMED_DOCUMENT", f"line {line} is not valid {kind}: {fault}")


def too_deep(line: int) -> InputError:
    message = f"line {line} is nested more than {MAX_DEPTH} deep, which is the limit"
    return InputError("DOCUMENT_TOO_DEEP", message)
