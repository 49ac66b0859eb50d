"""Moves a result's spans when one of its texts is edited, or put inside a longer one."""

from collections.abc import Callable
from typing import TypeAlias

from heedful_model.alignment.links import Link
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Citation, Hypothesis, Result

Move: TypeAlias = Callable[[int, int], Span | None]  # None for text that is gone


def shifted(by: int) -> Move:
    return lambda start, end: (start + by, end + by)


def within(first: int, last: int, to: int = 0) -> Move:
    """Keeps the text from `first` to `last`, which then begins at `to`."""

    def move(start: int, end: int) -> Span | None:
        is_inside = start < last and (end > first or start >= first)
        return (max(start, first) - first + to, min(end, last) - first + to) if is_inside else None

    return move


def with_source_moved(result: Result, move: Move) -> Result:
    def moved(output: Hypothesis) -> Hypothesis:
        links = [Link(span, b, weight) for a, b, weight in output.links if (span := move(*a))]
        return output._replace(links=links)

    return result._replace(
        hypotheses=list(map(moved, result.hypotheses)),
        source_spans=[span and move(*span) for span in result.source_spans],
        unknown_spans=list(filter(None, (move(*span) for span in result.unknown_spans))),
        warnings=[x._replace(source=x.source and move(*x.source)) for x in result.warnings],
        citations=[Citation(a, [x and move(*x) for x in b]) for a, b in result.citations],
    )


def with_outputs_moved(result: Result, moves: list[Move]) -> Result:
    """Takes a move for each hypothesis. Warnings and citations go with the first."""
    move = moves[0]
    return result._replace(
        hypotheses=list(map(output_moved, result.hypotheses, moves)),
        warnings=[x._replace(target=x.target and move(*x.target)) for x in result.warnings],
        citations=[Citation(a and move(*a), b) for a, b in result.citations],
    )


def output_moved(output: Hypothesis, move: Move) -> Hypothesis:
    links = [Link(a, span, weight) for a, b, weight in output.links if (span := move(*b))]
    return output._replace(spans=[span and move(*span) for span in output.spans], links=links)


def without(output: Hypothesis, first: int, last: int) -> Hypothesis:
    """Cuts some of an output's text. The tokens stay, as special ones do, with no span."""

    def place(at: int) -> int:
        return at - min(max(0, at - first), last - first)

    if last <= first:
        return output
    cut = output_moved(
        output, lambda a, b: None if first <= a <= b <= last else (place(a), place(b))
    )
    return cut._replace(text=output.text[:first] + output.text[last:])


def with_inserted(output: Hypothesis, at: int, text: str, token: int | None) -> Hypothesis:
    """The word around it grows. `token` is the unknown token that it stands for, if any."""
    size = len(text)

    def move(start: int, end: int) -> Span:
        return start + size * (start >= at and end > at), end + size * (end > at)

    spans = [span and move(*span) for span in output.spans]
    if token is not None:
        spans[token] = at, at + size
    links = [
        Link(source, (at, move(*target)[1]) if target[0] == at else move(*target), weight)
        for source, target, weight in output.links
    ]
    return output._replace(
        text=output.text[:at] + text + output.text[at:], spans=spans, links=links
    )
