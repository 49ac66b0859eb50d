"""Reads a constrained output: its text, its place in the source, and where it was overridden."""

import os
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from heedful_model.backends.batch import Query
from heedful_model.constraints.matcher import Matcher, Reading
from heedful_model.constraints.passage import UNREAD
from heedful_model.constraints.vocabulary import Compiled
from heedful_model.decoding.task import Output
from heedful_model.tokenizer import Tokenizer
from heedful_model.tokenizer.codec import Span
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.parser import Job
from heedful_server.frontend.results import Hypothesis, Steering


def chosen(
    served: ServedModel, job: Job, outputs: Sequence[Output]
) -> list[tuple[Output, Hypothesis]]:
    """The likeliest of the choices that have been scored. Of equals, the one given first wins."""
    assert job.constraint
    ranked = sorted(zip(outputs, job.constraint.choices, strict=True), key=lambda x: -x[0].score)
    steering, tokenizer, best = _among(served, ranked[0][0], outputs), served.tokenizer, []
    for output, text in ranked[: job.constraint.results]:
        hypothesis = Hypothesis(text, extracted=_place(job, output, text), steering=steering)
        if job.task.align or tokenizer.unknown_id in output.token_ids:
            spans = tokenizer.target_spans(text, target_language=job.language)
            hypothesis = hypothesis._replace(spans=spans)
        best.append((output, hypothesis))
    return best


def matched(served: ServedModel, job: Job, output: Output, matcher: Matcher) -> Hypothesis:
    """Its text is what the tokenizer makes of it if that matches, or else what the grammar read."""
    tokenizer, ids, is_cut = served.tokenizer, output.token_ids, output.finish_reason == "length"
    text, written = tokenizer.decode(ids), dict[int, str]()
    unknown = [at for at, token in enumerate(ids) if token == tokenizer.unknown_id]
    # A span may still be one without the characters that the model copied as its unknown token.
    is_lossy = unknown and job.constraint and job.constraint.passage
    steering = Steering(None, is_match=not is_lossy and matcher.accepts(text))
    if job.task.decoding.is_masked:
        if not steering.is_match and (state := matcher.after(ids)).readings:
            finished = [] if is_cut else matcher.finished(state)
            reading = (finished or state.readings)[0]
            text, written = matcher.text(reading), dict(zip(unknown, reading.written, strict=False))
            steering = Steering(None, bool(finished), _is_guess(finished, len(unknown)))
        steering = _with_override(steering, served, job, output, matcher)
    if place := _place(job, output, text) if steering.is_match and not is_cut else None:
        text, (start, end) = job.source.text[slice(*place)], place
        unread = [job.source.text[a:b] for a, b in job.source.unknown_spans if start <= a < end]
        written |= dict(zip(unknown, unread, strict=False))
    elif is_lossy:
        text, written = text.replace(UNREAD, ""), {x: y for x, y in written.items() if y != UNREAD}
    spans = tokenizer.output_spans(ids, text, written=written) if unknown else ()
    return Hypothesis(text, spans=spans, extracted=place, steering=steering)


class MatchedStream:
    """The text of a growing output. It holds back whatever `matched` may yet read otherwise."""

    def __init__(self, tokenizer: Tokenizer, compiled: Compiled) -> None:
        self._tokenizer, self._matcher = tokenizer, Matcher(compiled)
        self._plain: Matcher | None = Matcher(compiled)  # while the tokenizer's text could match
        self._ids, self._state, self._given = list[int](), self._matcher.start, 0

    def add(self, ids: Sequence[int]) -> str:
        """The text that these ids make certain."""
        self._ids += ids
        for token in ids:
            self._state = self._matcher.advance(self._state, token)
        texts = list(map(self._matcher.text, self._state.readings))
        if self._plain:
            plain = self._tokenizer.stable_text(self._ids)
            if any(x.startswith(plain) for x in texts) or self._plain.can_begin_with(plain):
                texts.append(plain)
            else:
                self._plain = None
        news = os.path.commonprefix(texts)[self._given :]  # noqa: RUF071
        self._given += len(news)
        return news


def _among(served: ServedModel, winner: Output, outputs: Sequence[Output]) -> Steering:
    """A token was forbidden if no choice goes on with it, unless the tokenizer sets that place."""
    ids, rivals = winner.token_ids, [output.token_ids for output in outputs]
    framing = served.tokenizer.frame_ids - served.info.defaults.end_tokens
    overridden = (
        at
        for at, wanted in _departures(winner, 0)
        if ids[at] not in framing and [*ids[:at], wanted] not in (x[: at + 1] for x in rivals)
    )
    return Steering(next(overridden, None), is_guess=rivals.count(ids) > 1)


def _with_override(
    steering: Steering, served: ServedModel, job: Job, output: Output, matcher: Matcher
) -> Steering:
    decoding, ids, ends = job.task.decoding, output.token_ids, served.info.defaults.end_tokens
    state, reached = matcher.start, 0
    for at, wanted in _departures(output, len(decoding.prompt) - 1):
        state, reached = reduce(matcher.advance, ids[reached:at], state), at
        if matcher.allows(state, wanted):
            continue
        query = decoding.rules.apply(Query(0), (decoding.prompt[0], *ids[:at]), ends)
        if query.forced >= 0 or wanted in query.banned:
            continue  # Another option has ruled it out as well.
        # Decoding drops special tokens and some spaces, so even a forbidden token may do no harm.
        if wanted in ends:
            may_match = matcher.accepts(served.tokenizer.decode(ids[:at]))
        else:
            may_match = matcher.can_begin_with(served.tokenizer.stable_text([*ids[:at], wanted]))
        return steering._replace(overridden_at=at, may_match_freely=may_match)
    return steering


def _departures(output: Output, start: int) -> Iterator[tuple[int, int]]:
    """The positions at which the output lacks the model's likeliest token, and that token."""
    for at in range(start, len(output.token_ids)):
        if (wanted := output.alternatives[at][0][0]) != output.token_ids[at]:
            yield at, wanted


def _is_guess(finished: Sequence[Reading], unknown_tokens: int) -> bool:
    """Whether the server had to choose between characters, or wrote words that nobody asked for."""
    if not finished:
        return False
    first, *others = finished
    length, closing = len("".join(first.written)), "".join(first.written[unknown_tokens:])
    rivals = (x for x in others if len("".join(x.written)) == length)
    has_words = UNREAD in closing or any(map(str.isalnum, closing))
    return has_words or any(x.path != first.path for x in rivals)


def _place(job: Job, output: Output, text: str) -> Span | None:
    """Of the source's spans that have this text, the one that the model looked at most."""
    passage = job.constraint and job.constraint.passage
    places = passage.places(text) if passage else []
    if len(places) < 2 or output.aligning is None:
        return next(iter(places), None)
    starts, ends = np.array([span or (-1, -1) for span in job.source.spans]).T
    weights = output.aligning[:, :-1].sum(axis=(0, 1))
    return max(places, key=lambda place: weights[(starts < place[1]) & (ends > place[0])].sum())
