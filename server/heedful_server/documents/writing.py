"""Puts the outputs into the file, and moves each result's spans into the two whole texts."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.alignment.links import Link
from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.bare import Bare
from heedful_server.documents.placement import place
from heedful_server.documents.protection import foreign_words
from heedful_server.documents.segments import FOREIGN, MARK, Rewrite, Steps
from heedful_server.documents.splitting import Document, Sentence
from heedful_server.documents.traced import Traced
from heedful_server.review import edits
from heedful_server.review.evidence import Finding, quote, span_of

Warn: TypeAlias = Callable[[Any, Iterable[Finding]], None]

# What no format can hold, and line breaks, which most would read as their own.
_UNFIT = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]+")


@dataclass
class _Text:
    """Some of the new file, and where in it each sentence's output begins."""

    parts: list[str] = field(default_factory=list)
    length: int = 0
    offsets: list[tuple[int, int]] = field(default_factory=list)  # a sentence's number, and that

    def add(self, more: "str | _Text") -> None:
        if isinstance(more, _Text):
            self.offsets += [(number, self.length + at) for number, at in more.offsets]
            more = str(more)
        self.parts.append(more)
        self.length += len(more)

    def __str__(self) -> str:
        return "".join(self.parts)


def write_document(
    document: Document, response: pb.GenerateDocumentResponse, warn: Warn
) -> Steps[None]:
    writer, results = _Writer(document, warn), [x.result for x in response.sentences]
    yield from writer.write(results)
    whole = yield from writer.whole()
    response.text = str(whole)
    for number, at in dict(reversed(whole.offsets)).items():  # One written twice has its first.
        message, bare = response.sentences[number], document.sentences[number].bare
        message.source.start, message.source.end = bare.marked.span
        message.target.start, message.target.end = at, at + len(results[number].hypotheses[0].text)
        edits.move_target(results[number], edits.shifted(at))
        yield
    for result in results:
        response.warnings.extend(result.warnings)
        yield
    warn(response.warnings, document.findings)


class _Writer:
    def __init__(self, document: Document, warn: Warn) -> None:
        self._document, self._file, self._warn = document, document.text, warn
        self._places: list[Span] = []
        self._texts: dict[Span, _Text] = {}  # what replaces each of them

    def write(self, results: Sequence[pb.Result]) -> Steps[None]:
        """Makes each hypothesis's text the one that stands in the file."""
        sentences, outputs = self._document.sentences, [x.hypotheses[0].text for x in results]
        is_changed = [x.bare.prose.text != text for x, text in zip(sentences, outputs, strict=True)]
        needs = {
            id(x.segment): x.segment.needs for x, y in zip(sentences, is_changed, strict=True) if y
        }
        rewrites = [rewrite for some in needs.values() for rewrite in some]
        # Chinese sentences have no space between them, but their translations may need one.
        for before, after in pairwise(range(len(sentences))):
            if (at := sentences[after].seam) and (is_changed[before] or is_changed[after]):
                rewrites.append(Rewrite((at, at), [space_between(outputs[before], outputs[after])]))
        for rewrite in rewrites:
            self._texts[rewrite.place] = yield from self._joined(rewrite.pieces)
        spans = [sentence.bare.marked.span for sentence in sentences]
        self._places = sorted([*self._texts, *spans])
        # One that lies in another's mark is shorter, and so is ready first.
        for number in sorted(range(len(spans)), key=lambda i: spans[i][1] - spans[i][0]):
            self._texts[spans[number]] = text = yield from self._result(number, results[number])
            text.offsets.append((number, 0))

    def whole(self) -> Steps[_Text]:
        if not self._document.rewrites:
            return (yield from self._joined([(0, len(self._file))]))
        pieces, at = list[str | Span](), 0
        for (start, end), new in sorted(self._document.rewrites, key=lambda x: x.place):
            pieces += self._file[at:start], *new
            at = end
        return (yield from self._joined([*pieces, self._file[at:]]))

    def _joined(self, pieces: Iterable[str | Span]) -> Steps[_Text]:
        text = _Text()
        for piece in pieces:
            for part in [piece] if isinstance(piece, str) else self._parts(*piece):
                text.add(part)
                yield
        return text

    def _parts(self, at: int, end: int) -> Iterator[str | _Text]:
        """This part of the file, with what replaces the places in it."""
        index = bisect_left(self._places, (at, at + 1))
        while index < len(self._places) and (place := self._places[index])[0] < end:
            if place[0] >= at and place[1] <= end:
                yield from (self._file[at : place[0]], self._texts[place])
                at = place[1]
            index += 1
        yield self._file[at:end]

    def _result(self, number: int, result: pb.Result) -> Steps[_Text]:
        sentence = self._document.sentences[number]
        bare, texts, findings = sentence.bare, list[_Text](), list[Finding]()
        for output in result.hypotheses:
            text, move, doubts = yield from self._output(sentence, output)
            if texts:
                edits.move_output(output, move)
            else:
                edits.move_best(result, move)
                findings = doubts
            texts.append(text)
            output.text = str(text)
            if not self._document.keeps_alignment:
                output.ClearField("alignment")
                output.ClearField("spans")
        edits.move_source(result, bare.prose.locate)
        if bare.stand_ins:
            for warning in result.warnings:
                warning.message = bare.spelled_out(
                    warning.message, self._file, lambda x: quote(x)[1:-1]
                )
            if result.HasField("repair"):
                result.repair.first_text = bare.spelled_out(result.repair.first_text, self._file)
        for finding in foreign_words(bare.marked, self._file):
            assert finding.source
            result.unknown_spans.add(start=finding.source[0], end=finding.source[1])
            findings.append(finding)
        self._warn(result.warnings, findings)
        return texts[0]

    def _output(
        self, sentence: Sentence, output: pb.Hypothesis
    ) -> Steps[tuple[_Text, edits.Move, list[Finding]]]:
        bare, escape, file = sentence.bare, sentence.segment.escape, self._file
        said = Traced.of(output.text)
        if self._document.is_exact or bare.has_marks:
            said = said.sub(
                _UNFIT, lambda x: " " if x.start() > 0 and x.end() < len(x.string) else ""
            )
        elif output.text != bare.prose.text:
            return (yield from self._joined([output.text])), edits.shifted(0), []
        if output.text == bare.prose.text or not said:
            return (yield from self._unchanged(bare, is_empty=not said))
        findings, marks = [], list[int]()
        if bare.has_marks:
            links = [
                Link(span_of(x.source), span_of(x.target), x.weight) for x in output.alignment.links
            ]
            said, marks, doubts = place(bare, *bare.restored(said, file), links)
            for doubt, span in doubts:
                source = bare.marked.locate(max(0, span[0]), min(span[1], len(bare.marked)))
                message = f"{quote(file[slice(*source)])} {doubt}"
                findings.append(Finding(pb.WARNING_KIND_MARKUP, message, source))
        spans = [bare.marked.locate(mark, mark + 1) for mark in marks]
        text, traced = yield from self._spelled(escape(said) if escape else said, spans)
        return text, traced.find, findings

    def _unchanged(
        self, bare: Bare, *, is_empty: bool
    ) -> Steps[tuple[_Text, edits.Move, list[Finding]]]:
        """The file's own text, with its line breaks and its entities."""
        start, end = bare.marked.span
        marks = [bare.marked.locate(*x.span()) for x in MARK.finditer(bare.marked.text)]
        own = Traced.of(self._file)[start:end]
        marked = own.edited((a - start, b - start, FOREIGN) for a, b in marks)
        text, traced = yield from self._spelled(marked, marks)
        if is_empty:
            message = "the output was empty, so the source was kept"
            finding = Finding(pb.WARNING_KIND_UNTRANSLATED, message, (start, end))
            return text, lambda *_: (0, 0), [finding]
        return text, lambda a, b: traced.find(*bare.prose.locate(a, b)), []

    def _spelled(self, marked: Traced, spans: Sequence[Span]) -> Steps[tuple[_Text, Traced]]:
        """Replaces each mark with its part of the file."""
        text, changes, at = _Text(), [], 0
        for found, span in zip(MARK.finditer(marked.text), spans, strict=True):
            part = yield from self._joined([span])
            text.add(marked.text[at : found.start()])
            text.add(part)
            changes.append((*found.span(), str(part)))
            at = found.end()
        text.add(marked.text[at:])
        return text, marked.edited(changes)
