"""Plain text, whose layout is all the markup that it has."""

from collections.abc import Iterator

from heedful_model.segmentation.layout import passages_in_steps
from heedful_server.documents.languages import Languages
from heedful_server.documents.marks import BREAK
from heedful_server.documents.segments import Reading, Segment
from heedful_server.documents.traced import Traced


def read(file: Traced, _: Languages) -> Reading:
    return (Segment(passage) if passage else None for passage in passages(file, keeps_lines=False))


def passages(text: Traced, *, keeps_lines: bool) -> Iterator[Traced | None]:
    """The running text, with its wrapping undone or else marked. None is a place to pause at."""
    for passage in passages_in_steps(text.text):
        parts, last = list[Traced](), 0
        for space, start, end in passage.pieces() if passage else ():
            if parts:
                parts.append(text.replacing(last, start, BREAK if keeps_lines else space))
            parts.append(text[start : (last := end)])
            yield None
        yield Traced.join(parts) if len(parts) > 1 else parts[0] if parts else None
