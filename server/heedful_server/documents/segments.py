"""What a format makes of a file: segments of prose, with a mark for whatever is not prose.

A mark is one of Unicode's noncharacters, traced to the part of the file that it stands for.
"""

import re
import unicodedata
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from heedful_model.errors import InputError
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.traced import Traced
from heedful_server.review.evidence import Finding

# The model does not see these.
OPEN, CLOSE = "\ufdd0", "\ufdd1"  # They nest, though a pair may reach beyond its segment.
POINT = "\ufdd2"  # between words, as an image or an emoji is
BREAK = "\ufdd3"  # a line's end in mid-sentence, which an output gets if it has a space to spare
GAP = "\ufdd4"  # No sentence crosses it.
# For these it sees a stand-in.
KEPT = "\ufdd5"
ORDERED = "\ufdd6"  # such as %s, whose meaning is its order among others
FOREIGN = "\ufdd7"  # words that the vocabulary lacks

UNSEEN, SEEN = OPEN + CLOSE + POINT + BREAK + GAP, KEPT + ORDERED + FOREIGN
MARK = re.compile(f"[{UNSEEN}{SEEN}]")
MAX_DEPTH = 256

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]  # work that yields wherever it may be paused
Escape: TypeAlias = Callable[[Traced], Traced]  # from an output, with its marks, to the file's text


class Rewrite(NamedTuple):
    """Something to write in a place of the file. A span is that part of it, with its outputs."""

    place: Span
    pieces: Sequence[str | Span]


class Segment(NamedTuple):
    """It may lie inside a mark of another, as an image's `alt` does."""

    prose: Traced
    escape: Escape | None = None
    needs: Sequence[Rewrite] = ()  # to be made if its words change


# None is a place to pause at. A format that yields rewrites has nothing else of its file changed.
Reading: TypeAlias = Iterator[Segment | Rewrite | Finding | None]


def decoded(text: str) -> str:
    """What an entity or an escape stands for in a segment: its one character, or else a mark."""
    if len(text) != 1 or MARK.match(text):
        return KEPT
    return KEPT if unicodedata.category(text) in ("Cc", "Cs") and not text.isspace() else text


def line_at(text: str, at: int) -> int:
    return 1 + text.count("\n", 0, at) + text.count("\r", 0, at) - text.count("\r\n", 0, at)


def malformed(kind: str, line: int, fault: str) -> InputError:
    return InputError("MALFORMED_DOCUMENT", f"line {line} is not valid {kind}: {fault}")


def too_deep(line: int) -> InputError:
    message = f"line {line} is nested more than {MAX_DEPTH} deep, which is the limit"
    return InputError("DOCUMENT_TOO_DEEP", message)
