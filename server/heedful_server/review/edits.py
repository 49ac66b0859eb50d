"""Moves a result's spans when one of its texts is edited, or put inside a longer one."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.tokenizer.codec import Span

Move: TypeAlias = Callable[[int, int], Span | None]  # None for text that is gone


def shifted(by: int) -> Move:
    return lambda start, end: (start + by, end + by)


def within(first: int, last: int, to: int = 0) -> Move:
    """Keeps the text from `first` to `last`, which then begins at `to`."""

    def move(start: int, end: int) -> Span | None:
        is_inside = start < last and (end > first or start >= first)
        return (max(start, first) - first + to, min(end, last) - first + to) if is_inside else None

    return move


def move_source(result: pb.Result, move: Move) -> None:
    _move(result.source_spans, move)
    _move(result.unknown_spans, move)
    _move((warning.source for warning in result.warnings), move)
    _move((span for citation in result.citations for span in citation.sources), move)
    for output in result.hypotheses:
        _move((link.source for link in output.alignment.links), move)
        _drop_broken_links(output)


def move_target(result: pb.Result, move: Move) -> None:
    move_best(result, move)
    for output in result.hypotheses[1:]:
        move_output(output, move)


def move_best(result: pb.Result, move: Move) -> None:
    _move((one.target for group in (result.warnings, result.citations) for one in group), move)
    move_output(result.hypotheses[0], move)


def move_output(output: pb.Hypothesis, move: Move) -> None:
    _move(output.spans, move)
    _move((link.target for link in output.alignment.links), move)
    _drop_broken_links(output)


def remove(output: pb.Hypothesis, first: int, last: int) -> None:
    """Cuts some of an output's text. The tokens stay, as special ones do, with no span."""

    def place(at: int) -> int:
        return at - min(max(0, at - first), last - first)

    if last > first:
        move_output(output, lambda a, b: None if first <= a <= b <= last else (place(a), place(b)))
        output.text = output.text[:first] + output.text[last:]


def insert(output: pb.Hypothesis, at: int, text: str, token: int | None) -> None:
    """The word around it grows. `token` is the unknown token that it stands for, if any."""
    size = len(text)
    words = [link for link in output.alignment.links if link.target.start == at]
    move_output(output, lambda a, b: (a + size * (a >= at and b > at), b + size * (b > at)))
    for link in words:
        link.target.start = at
    if token is not None:
        output.spans[token].start, output.spans[token].end = at, at + size
    output.text = output.text[:at] + text + output.text[at:]


def _move(spans: Iterable[pb.Span], move: Move) -> None:
    for span in spans:
        if span.HasField("end"):
            if moved := move(span.start, span.end):
                span.start, span.end = moved
            else:
                span.Clear()


def _drop_broken_links(output: pb.Hypothesis) -> None:
    links = output.alignment.links
    for index in reversed(range(len(links))):
        if not (links[index].source.HasField("end") and links[index].target.HasField("end")):
            del links[index]
