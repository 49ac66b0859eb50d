"""What the checks read of a result, and what they make of it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from heedful_model.alignment.links import Link
from heedful_model.segmentation.layout import passages
from heedful_model.segmentation.sentences import sentences
from heedful_model.tokenizer import Source
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.results import Hypothesis

# A run with no spaces is cut, so that a loop inside one word, or in Chinese, shows as well.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|\w{1,24}|([^\w\s])\1{2}")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_RUN = re.compile(r"\S+")
_CODE = re.compile(r"[@_\\{=`]|/\w|^--\w|[a-z]{2}\.[a-z]{2}")
_LONGEST_QUOTE = 60
_DISTINCTIVE = 4  # letters. Two languages share shorter words by chance.


class Word(NamedTuple):
    text: str  # in lower case
    span: Span
    letters: int
    support: float  # the weight of its strongest link, or 0


class Side:
    """One of the two texts. `extent` is the part that the model worked on."""

    def __init__(self, text: str, extent: Span, links: list[tuple[Span, float]]) -> None:
        self.text, self.extent = text, extent
        support = [0.0] * len(text)
        for (start, end), weight in sorted(links, key=lambda link: link[1]):
            support[start:end] = [weight] * (end - start)
        self.words = [
            Word(text[start:end].lower(), (start, end), end - start, max(support[start:end]))
            for start, end in map(re.Match.span, _WORD.finditer(text, *extent))
        ]
        self.letters = sum(word.letters for word in self.words)

    @cached_property
    def vocabulary(self) -> set[str]:
        return {word.text for word in self.words}

    @cached_property
    def support(self) -> float:
        """The mean over its letters. Good translations have about 0.63."""
        return sum(word.support * word.letters for word in self.words) / max(1, self.letters)

    @cached_property
    def repeats(self) -> list[int]:
        """The words that, with the one before, make a pair that has occurred already."""
        firsts: dict[tuple[str, str], int] = {}
        pairs = enumerate(zip(self.words, self.words[1:], strict=False), 1)
        return [at for at, (a, b) in pairs if firsts.setdefault((a.text, b.text), at) != at]

    @cached_property
    def code(self) -> list[Span]:
        """Its addresses, paths, flags and placeholders, which a translation rightly copies."""
        if not _CODE.search(self.text, *self.extent) and "--" not in self.text:
            return []
        return [x.span() for x in _RUN.finditer(self.text, *self.extent) if is_code(x[0])]

    @cached_property
    def prose(self) -> list[Word]:
        """The words that are no part of such code."""
        in_code = {word for span in self.code for word in self.words_within(span)}
        return [word for word in self.words if word not in in_code] if in_code else self.words

    def words_within(self, span: Span) -> list[Word]:
        first, last = (bisect_left(self.words, at, key=lambda x: x.span[0]) for at in span)
        return self.words[first:last]

    def quote(self, span: Span) -> str:
        return quote(self.text[span[0] : span[1]])


@dataclass(frozen=True)
class Evidence:
    source: Side
    target: Side
    links: Sequence[Link]
    surprise: list[float]  # minus the log-probability, of the end token and those in the text
    token_spans: list[Span | None]
    is_own: bool  # whether this model chose the output, and did not only score it
    is_cut: bool  # by the length limit

    @classmethod
    def of(cls, source: Source, output: Hypothesis, *, is_own: bool) -> Self:
        """The output must have been aligned."""
        links, spans = output.links, output.spans
        read = source.start, len(source.text)
        if source.truncated and (seen := [span for span in source.spans if span]):
            read = max(source.start, seen[0][0]), seen[-1][1]
        kept = [i for i, span in enumerate(spans) if span or i == len(spans) - 1]
        return cls(
            Side(source.text, read, [(link.source, link.weight) for link in links]),
            Side(
                output.text, (0, len(output.text)), [(link.target, link.weight) for link in links]
            ),
            links,
            [max(0, -output.logprobs[i]) for i in kept],
            [spans[i] for i in kept],
            is_own,
            is_own and output.finish_reason == "length",
        )

    @property
    def is_copy(self) -> bool:
        """Whether the output is the source again, apart from case, spaces and punctuation."""
        source, target = (
            "".join(x.text for x in side.words) for side in (self.source, self.target)
        )
        return source == target

    @cached_property
    def copied_words(self) -> list[Word]:
        """Those that the source has too, but not names, which have capitals, nor short ones."""
        text, known = self.target.text, self.source.vocabulary
        shared = (x for x in self.target.prose if x.letters >= _DISTINCTIVE and x.text in known)
        return [word for word in shared if text[slice(*word.span)].islower()]

    @property
    def copied_share(self) -> float:
        return sum(word.letters for word in self.copied_words) / max(1, self.target.letters)

    @property
    def kept_code(self) -> set[str]:
        """The source's addresses, paths and the like that the output has, letter for letter."""
        code = (self.source.text[slice(*span)].rstrip(".,;:!?") for span in self.source.code)
        return {text for text in code if text in self.target.text}

    def surprise_at(self, span: Span) -> list[float]:
        """Of the tokens that write this part of the output."""
        places = enumerate(self.token_spans)
        return [self.surprise[i] for i, at in places if at and span[0] <= at[0] < span[1]]

    def origin_of(self, span: Span) -> Span | None:
        """The stretch of the source that is linked to this part of the output."""
        (start, end), is_hole = span, span[0] == span[1]
        touching = (
            link.source
            for link in self.links
            if link.target[0] - is_hole < end and start < link.target[1] + is_hole
        )
        origins = sorted(touching)
        return (origins[0][0], origins[-1][1]) if origins else None


def words_in(text: str) -> list[str]:
    """In lower case."""
    return [found[0].lower() for found in _WORD.finditer(text)]


def sentence_spans(text: str, extent: Span, language: str) -> list[Span]:
    first, last = extent
    found = (
        passage.locate(*span)
        for passage in passages(text[first:last])
        for span in sentences(passage.text, language)
    )
    return [(first + start, first + end) for start, end in found]


def citable_spans(text: str, extent: Span, language: str) -> list[Span]:
    """The sentences, and also the lines that have only figures or an address."""
    spans = sentence_spans(text, extent, language)
    ends = [extent[0], *(at for span in spans for at in span), extent[1]]
    for gap in zip(ends[::2], ends[1::2], strict=True):
        lines = _LINE.finditer(text, *gap)
        spans += (line.span() for line in lines if any(map(str.isalnum, line[0])))
    return sorted(spans)


def is_code(word: str) -> bool:
    """Whether a run with no space in it is an address, a path, a flag or a placeholder."""
    return bool(_CODE.search(word))


def quote(text: str) -> str:
    """For a message. Control characters are escaped."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…")
