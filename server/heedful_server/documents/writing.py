"""Puts the outputs into the file, and moves each result's spans into the two whole texts."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from heedful_model.segmentation.scripts import space_between
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.drafts import Draft
from heedful_server.documents.marks import MARK
from heedful_server.documents.proof import holds_together
from heedful_server.documents.protection import foreign_words
from heedful_server.documents.segments import Rewrite
from heedful_server.documents.splitting import Document
from heedful_server.documents.steps import Steps, at_once
from heedful_server.documents.traced import Traced
from heedful_server.documents.translation import Output, kept
from heedful_server.frontend.results import Result, Sentence, Translation
from heedful_server.review import edits
from heedful_server.review.evidence import quote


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


def write_document(document: Document, outputs: list[Output]) -> Steps[Translation]:
    """It takes the outputs for its own, so that no result is held twice."""
    outputs.sort(key=lambda output: output.sentence.bare.marked.starts[0])
    yield from _keep_what_breaks_together(document, outputs)
    whole = yield from _Writer(document, outputs).write()
    offsets = dict(reversed(whole.offsets))  # One that is written twice has its first place.
    sentences: list[Sentence] = []
    while outputs:
        (sentence, result, _), at = outputs.pop(), offsets[len(outputs)]
        result = edits.with_outputs_moved(result, [edits.shifted(at)] * len(result.hypotheses))
        sentences.append(
            Sentence(sentence.bare.marked.span, (at, at + len(result.best.text)), result)
        )
        yield
    sentences.reverse()
    warnings = [x for sentence in sentences for x in sentence.result.warnings] + document.findings
    return Translation(str(whole), sentences, warnings, document.task, document.format)


def _keep_what_breaks_together(document: Document, outputs: list[Output]) -> Steps[None]:
    """Each sentence was proved beside its neighbours' sources, and not beside their outputs."""
    by_segment: dict[int, list[int]] = {}
    for number, (sentence, _, drafts) in enumerate(outputs):
        if not (sentence.segment.syntax.is_local or drafts[0].is_source):
            by_segment.setdefault(id(sentence.segment), []).append(number)
    for numbers in by_segment.values():
        segment = outputs[numbers[0]].sentence.segment
        changes = [outputs[number].drafts[0].change for number in numbers]
        if not holds_together(document.text, segment, changes):
            for number in numbers:
                outputs[number] = kept(document, outputs[number], "would break the markup")
        yield


class _Writer:
    """It is also the `Written` that a format finishes its file by."""

    def __init__(self, document: Document, outputs: list[Output]) -> None:
        self._document, self._file, self._outputs = document, document.text, outputs
        self._places: list[Span] = []
        self._texts: dict[Span, _Text] = {}  # what replaces each of them
        self._warned: list[int] = []  # where each source begins that has a warning

    def write(self) -> Steps[_Text]:
        """Also gives each output a result whose texts are those that stand in the file."""
        for rewrite in [*self._document.rewrites, *self._needs()]:
            self._texts[rewrite.place] = yield from self._joined(rewrite.pieces)
        spans = [output.sentence.bare.marked.span for output in self._outputs]
        self._places = sorted([*self._texts, *spans], key=lambda x: (x[0], x[0] < x[1], -x[1]))
        # One that lies in another's mark is shorter, and so is ready first.
        for number in sorted(range(len(spans)), key=lambda i: spans[i][1] - spans[i][0]):
            text, result = yield from self._result(output := self._outputs[number])
            self._texts[spans[number]], self._outputs[number] = text, output._replace(result=result)
            text.offsets.append((number, 0))
        warned = [x for x, y in zip(spans, self._outputs, strict=True) if y.result.warnings]
        warned += [finding.source for finding in self._document.findings if finding.source]
        self._warned = sorted(start for start, _ in warned)
        return (yield from self._joined((yield from self._finished())))

    def text(self, place: Span) -> str:
        return str(at_once(self._joined([place])))

    def has_warning(self, place: Span) -> bool:
        return bisect_left(self._warned, place[0]) < bisect_left(self._warned, place[1])

    def _needs(self) -> Iterator[Rewrite]:
        changed = [x.sentence.segment for x in self._outputs if not x.drafts[0].is_source]
        for segment in {id(segment): segment for segment in changed}.values():
            yield from segment.needs
        # Chinese sentences have no space between them, but their translations may need one.
        for two in pairwise(self._outputs):
            if (at := two[1].sentence.seam) and not all(x.drafts[0].is_source for x in two):
                texts = (
                    x.sentence.bare.prose.text if x.drafts[0].is_source else x.result.best.text
                    for x in two
                )
                yield Rewrite((at, at), [space_between(*texts)])

    def _finished(self) -> Steps[list[str | Span]]:
        """The pieces of the whole file, once its format has had the last word."""
        rewrites: dict[Span, list[str | Span]] = {}
        for finish in self._document.finishes:
            for rewrite in finish(self):
                yield
                if rewrite:
                    rewrites.setdefault(rewrite.place, []).extend(rewrite.pieces)
                    copied = (piece for piece in rewrite.pieces if not isinstance(piece, str))
                    rewrites |= {span: [self._file[slice(*span)]] for span in copied}
        pieces, at = list[str | Span](), 0
        for (start, end), new in sorted(rewrites.items()):
            pieces += (at, start), *new
            at = end
        return [*pieces, (at, len(self._file))]

    def _joined(self, pieces: Iterable[str | Span]) -> Steps[_Text]:
        text = _Text()
        for piece in pieces:
            for part in [piece] if isinstance(piece, str) else self._parts(*piece):
                text.add(part)
                yield
        return text

    def _parts(self, at: int, end: int) -> Iterator[str | _Text]:
        """This part of the file, with what replaces the places in it."""
        first, index = at, bisect_left(self._places, at, key=lambda place: place[0])
        while index < len(self._places) and (place := self._places[index])[0] < end:
            if place[0] >= at and first < place[1] <= end:
                yield from (self._file[at : place[0]], self._texts[place])
                at = place[1]
            index += 1
        yield self._file[at:end]

    def _result(self, output: Output) -> Steps[tuple[_Text, Result]]:
        (bare, *_), result, drafts = output
        texts, moves = list[_Text](), list[edits.Move]()
        for draft in drafts:
            text, move = yield from self._spelled(draft)
            texts.append(text)
            moves.append(move)
        result = edits.with_source_moved(edits.with_outputs_moved(result, moves), bare.prose.locate)
        # In a translation, the proof has compared the figures themselves.
        warnings = [
            x for x in result.warnings if not (self._document.translates and x.kind == "number")
        ]
        repair = result.repair
        if bare.stand_ins:
            spelled = partial(bare.spelled_out, file=self._file)
            warnings = [
                x._replace(message=spelled(x.message, show=lambda y: quote(y)[1:-1]))
                for x in warnings
            ]
            repair = repair and repair._replace(first_text=spelled(repair.first_text))
        foreign = list(foreign_words(bare.marked, self._file))
        return texts[0], result._replace(
            hypotheses=[
                x._replace(text=str(y)) for x, y in zip(result.hypotheses, texts, strict=True)
            ],
            unknown_spans=[*result.unknown_spans, *(x.source for x in foreign if x.source)],
            warnings=[*warnings, *drafts[0].findings, *foreign],
            repair=repair,
        )

    def _spelled(self, draft: Draft) -> Steps[tuple[_Text, edits.Move]]:
        """Replaces each mark with its part of the file. The move is from the model's output."""
        (_, marked, spans), text, changes, at = draft.change, _Text(), [], 0
        for found, span in zip(MARK.finditer(marked), spans, strict=True):
            part = yield from self._joined([span])
            text.add(marked[at : found.start()])
            text.add(part)
            changes.append((*found.span(), str(part)))
            at = found.end()
        text.add(marked[at:])
        spelled = Traced.of(marked).edited(changes)
        return text, lambda start, end: (span := draft.move(start, end)) and spelled.find(*span)
