"""Translates one sentence of a document, in one way after another until an output is safe."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from heedful_model.errors import InputError
from heedful_model.segmentation.sentences import halves
from heedful_model.tokenizer.codec import Span
from heedful_server.documents.bare import Bare, Unsafe
from heedful_server.documents.drafts import Draft, Miscopied, proved_draft, source_draft
from heedful_server.documents.marks import BREAK, CUE, KEPT, MARK, MNEMONIC
from heedful_server.documents.splitting import Document, Sentence
from heedful_server.documents.traced import Traced
from heedful_server.frontend.call import Call
from heedful_server.frontend.results import Finding, Gravity, Result
from heedful_server.review import edits
from heedful_server.review.evidence import quote
from heedful_server.review.reviewer import Reviewer

_MOST_PIECES, _LEAST_WORDS_TO_HALVE = 8, 10
_PIECE = re.compile(rf"[{MNEMONIC}\w](?:[{BREAK}{MNEMONIC}]|(?!{MARK.pattern}).)*", re.DOTALL)
_IN_A_CUE = re.compile(f"[^{CUE}]+")
_STOP = re.compile(r"(?<![\d.])[.。]$")


class Output(NamedTuple):
    """What is written for a sentence, or for a piece of one."""

    sentence: Sentence
    result: Result
    drafts: list[Draft]  # one for each hypothesis


class Attempt(NamedTuple):
    """If it is `unsafe`, its output has the source for a draft."""

    output: Output
    unsafe: Unsafe | None

    @property
    def warnings(self) -> int:
        return len(self.output.result.warnings) + len(self.output.drafts[0].findings)


@dataclass(frozen=True)
class Translator:
    document: Document
    call: Call
    reviewer: Reviewer

    async def translate(self, sentence: Sentence) -> list[Output]:
        """One output, unless the sentence had to go in pieces."""
        best = await self._attempt(sentence)
        if best.unsafe or best.output.drafts[0].misses_stand_ins:
            best = await self._with_other_stand_ins(best)
        if not best.unsafe:
            return [best.output]
        if pieces := await self._in_pieces(sentence):
            self.call.release(best.output.result)
            return pieces
        return [kept(self.document, best.output, str(best.unsafe))]

    async def _attempt(self, sentence: Sentence) -> Attempt:
        result = await self.reviewer.run(sentence.job)
        size = sentence.size * len(result.hypotheses)
        return await self.call.compute(size, lambda: self._drafted(sentence, result))

    def _drafted(self, sentence: Sentence, result: Result) -> Attempt:
        """Drafts and proves each hypothesis. One that is unsafe gives way to the source."""
        document, outputs, drafts, unsafe = self.document, [], list[Draft](), None
        is_open = document.translates and sentence.bare.prose.text[-1].isalnum()
        for output in result.hypotheses:
            if is_open and (stop := _STOP.search(output.text)):  # A label was taken for a sentence.
                output = edits.without(output, *stop.span())
            try:
                drafts.append(proved_draft(document, sentence, output))
            except Unsafe as fault:
                unsafe = unsafe if drafts else fault.with_traceback(None)
                drafts.append(_unwritten(document, sentence))
            # Kept for a whole document, links would take more memory than all else.
            outputs.append(
                output if self.call.request.align else output._replace(spans=(), links=())
            )
        return Attempt(Output(sentence, result._replace(hypotheses=outputs), drafts), unsafe)

    async def _with_other_stand_ins(self, first: Attempt) -> Attempt:
        """Whatever the model miscopied gets a stand-in too. Returns the better attempt."""
        sentence = first.output.sentence
        places = first.unsafe.places if isinstance(first.unsafe, Miscopied) else []
        bare = Bare.of(_hidden(sentence.bare.marked, places), self.document.text, swaps=not places)
        if bare.prose.text == sentence.bare.prose.text:
            return first
        with suppress(InputError):  # The changed sentence passes a limit that the first kept.
            other = await self._attempt(self.document.reworded(sentence, bare))
            if not other.unsafe and (first.unsafe or other.warnings < first.warnings):
                first, other = other, first
            self.call.release(other.output.result)
        return first

    async def _in_pieces(self, sentence: Sentence) -> list[Output]:
        """The marks stay where they are, and the words between them go by themselves."""
        attempts: list[Attempt] = []
        pieces = self.document.pieces(sentence, _cuts(sentence.bare.marked.text))
        with suppress(InputError):
            for piece in pieces if len(pieces) <= _MOST_PIECES else ():
                attempts.append(await self._attempt(self.document.reworded(sentence, piece)))
                if attempts[-1].unsafe:
                    break
        if len(attempts) < len(pieces) or not attempts or attempts[-1].unsafe:
            for attempt in attempts:
                self.call.release(attempt.output.result)
            return []
        place = sentence.bare.marked.span
        message = f"{quote(self.document.text[slice(*place)])} had to be translated in pieces"
        draft, *others = (first := attempts[0].output).drafts
        findings = (Finding("markup", message, place, gravity=Gravity.DOUBT), *draft.findings)
        first = first._replace(drafts=[draft._replace(findings=findings), *others])
        return [first, *(attempt.output for attempt in attempts[1:])]


def kept(document: Document, output: Output, reason: str) -> Output:
    """The source in the output's place. The tokens stay, but nothing else speaks of them."""
    sentence, result, drafts = output
    doubt = None if result.doubt is None else math.inf
    result = result._replace(warnings=(), repair=None, citations=(), doubt=doubt)
    place = sentence.bare.marked.span
    message = f"{quote(document.text[slice(*place)])} was kept, since its translation {reason}"
    finding = Finding("kept", message, place)
    draft = _unwritten(document, sentence)._replace(findings=(finding,))
    return Output(sentence, result, [draft, *drafts[1:]])


def _unwritten(document: Document, sentence: Sentence) -> Draft:
    return source_draft(document.text, sentence.bare)._replace(move=lambda *_: None)


def _hidden(marked: Traced, places: list[Span]) -> Traced:
    """With a mark for each of these places in the file, unless it holds one already."""
    spans: list[Span] = []
    for start, end in sorted(marked.find(*place) for place in places):
        if spans and start <= spans[-1][1]:
            first, last = spans.pop()
            start, end = first, max(last, end)
        spans.append((start, end))
    return marked.edited((*span, KEPT) for span in spans if not MARK.search(marked.text, *span))


def _cuts(marked: str) -> list[Span]:
    """By cues, or else between marks, or else in halves. Empty if that leaves it whole."""
    spans = [x.span() for x in (_IN_A_CUE if CUE in marked else _PIECE).finditer(marked)]
    spans = [(start, start + len(marked[start:end].rstrip(f" {BREAK}"))) for start, end in spans]
    if MARK.search(marked.replace(BREAK, "").replace(MNEMONIC, "")):
        return spans
    is_long = len(marked.split()) >= _LEAST_WORDS_TO_HALVE
    return halves(marked.replace(BREAK, " "), 0, len(marked)) if is_long else []
