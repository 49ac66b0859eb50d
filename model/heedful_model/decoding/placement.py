"""Writes a request into rows of the table, with slots for all that is known of it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from heedful_model.backends.batch import Scoring
from heedful_model.decoding.cache import shared_beginnings
from heedful_model.decoding.generation import Backlog, Generation, Hypothesis
from heedful_model.decoding.table import HypothesisTable


def place(table: HypothesisTable, generation: Generation, owner: int, k: int) -> None:
    """`k` is how many candidates each of its rows asks for."""
    task, decoding = generation.task, generation.task.decoding
    rules = decoding.rules
    rows = table.take_rows(generation.width, rules.max_length, len(task.source))
    generation.owner, generation.rows, generation.live = owner, rows, rows
    leader = rows.item(0)
    where = leader if len(rows) == 1 else rows  # a number indexes several times faster

    captures = bool(generation.recorder and generation.recorder.captures_steps)
    reads_tokens = rules.read_tokens
    table.request[where] = (
        *(owner, leader, len(task.source), len(decoding.prompt)),
        *(rules.min_length, rules.max_length),
        -1 if rules.forced_first is None else rules.forced_first,
        -1 if rules.forced_last is None else rules.forced_last,
        *(min(rules.no_repeat_ngram_size, rules.max_length), decoding.beams),
        reads_tokens or bool(decoding.sampling),
        captures,
        decoding.width == 1 and not captures and not reads_tokens,
    )
    scoring, sampling = Scoring.LOGITS, decoding.sampling
    if decoding.beams > 1:
        scoring = Scoring.RENORMALIZED if rules.renormalize else Scoring.LOGPROBS
        optimistic = decoding.early_stopping == "never" and decoding.length_penalty > 0
        table.horizon[leader] = rules.max_length if optimistic else 0
        table.length_penalty[leader] = decoding.length_penalty
        table.score[rows], table.score[leader] = -np.inf, 0
    draw = (sampling.temperature, sampling.top_p) if sampling else (0, 1)
    table.query[where] = 0, k, -1, scoring, 0, 0, rules.repetition_penalty, *draw, 0

    if generation.paused:
        _resume(table, generation, generation.paused)
    else:
        past = len(decoding.prompt) - 1
        table.tokens[where, : past + 1] = decoding.prompt
        table.length[where], table.cached[where] = past + 1, past
        if past:
            table.slots[where, :past] = np.sort(table.pool.take(past))
            for start, end in pairwise((0, *decoding.cuts, past + 1)):
                generation.backlog.append(Backlog(leader, start, end - 1, base=start))
        generation.finished.clear()

    # In ascending order, which is the kindest to the hardware's prefetcher.
    source = np.sort(table.pool.take(len(task.source)))
    table.slots[leader, table.source_column : table.source_column + len(source)] = source


def _resume(table: HypothesisTable, generation: Generation, paused: Sequence[Hypothesis]) -> None:
    rows, past = generation.rows.tolist(), len(paused[0].tokens) - 1
    sharing = shared_beginnings([hypothesis.tokens[:-1] for hypothesis in paused])
    for row, hypothesis, (parent, shared) in zip(rows, paused, sharing, strict=True):
        table.tokens[row, : past + 1] = hypothesis.tokens
        table.logprobs[row, 1 : past + 1] = hypothesis.logprobs
        table.length[row], table.cached[row] = past + 1, past
        table.score[row], table.maps[row] = hypothesis.score, hypothesis.maps
        table.slots[row, :shared] = table.slots[rows[parent], :shared]
        if shared < past:
            table.slots[row, shared:past] = np.sort(table.pool.take(past - shared))
            generation.backlog.append(Backlog(row, shared, past))
