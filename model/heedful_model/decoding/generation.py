"""What one request has that does not fit an array. It matters when a row starts or ends."""

import math
from collections import deque
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heedful_model.backends.batch import Ints
from heedful_model.decoding.cache import shared_beginnings
from heedful_model.decoding.recorder import MapRecorder, StepMaps
from heedful_model.decoding.task import Outcome, Output, Task
from heedful_model.errors import InputError

_SCORE = attrgetter("score")
NO_ROWS: Ints = np.zeros(0, np.int64)


class Hypothesis(NamedTuple):
    tokens: list[int]  # from the start token on
    logprobs: list[float]  # of each token after that one
    score: float = 0.0
    maps: tuple[StepMaps, ...] = ()


class Backlog(NamedTuple):
    """Tokens of a row that are known but not cached, and are fed many at a time."""

    row: int
    start: int
    stop: int
    base: int = 0  # the column of the start token that they follow


class Generation:
    """While it runs, its live hypotheses are rows of the table. Otherwise they are in `paused`.

    So it can give up its rows and slots at any time, and later go on where it was.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.paused: list[Hypothesis] = []  # empty until it has generated a token
        self.finished: list[Hypothesis] = []  # best first, or else in the order given
        self.recorder = MapRecorder(task) if task.maps or task.align else None
        self.owner = 0  # its number in the table, while it runs
        self.rows = self.live = NO_ROWS  # all that it holds, and those that have not finished
        self.backlog: deque[Backlog] = deque()

    @property
    def width(self) -> int:
        """The rows that it takes."""
        return len(self.paused) or self.task.decoding.width

    @property
    def length(self) -> int:
        """Of its hypotheses, while it is not running."""
        return len(self.paused[0].tokens if self.paused else self.task.decoding.prompt)

    def slots_to_start(self) -> int:
        """For its source, its past and its next step."""
        past = len(self.task.decoding.prompt) - 1
        if self.paused:
            pasts = [hypothesis.tokens[:-1] for hypothesis in self.paused]
            past = sum(len(pasts[0]) - shared for _, shared in shared_beginnings(pasts))
        return len(self.task.source) + past + (0 if self.task.decoding.is_given else self.width)

    def next_backlog(self) -> int:
        """The tokens that one pass may feed. A beam's past may rest on another's, and waits."""
        parts = [self.backlog[0]] if self.paused else self.backlog
        return sum(part.stop - part.start for part in parts)

    def finish(self, hypothesis: Hypothesis) -> None:
        self.finished.append(hypothesis)
        self.finished.sort(key=_SCORE, reverse=True)
        del self.finished[self.task.decoding.width :]

    def outcome(self, end_tokens: frozenset[int]) -> Outcome:
        """Raises InputError if there is nothing to return, or too much."""
        decoding = self.task.decoding
        if not (results := self.finished[: decoding.results + len(decoding.cuts)]):
            raise all_banned()
        outputs = [self._output(result, end_tokens) for result in results]
        return Outcome(outputs, self.recorder.close(outputs) if self.recorder else ())

    def _output(self, result: Hypothesis, end_tokens: frozenset[int]) -> Output:
        tokens, logprobs, score, steps = result
        decoding, rules = self.task.decoding, self.task.decoding.rules
        if decoding.is_given:  # mBART's language token follows the end token
            ended = not end_tokens.isdisjoint(tokens[1:][-2:])
        else:
            forced = len(tokens) == rules.max_length and rules.forced_last is not None
            ended = tokens[-1] in end_tokens and not forced
        maps = ([part for part in kind if part is not None] for kind in zip(*steps, strict=True))
        return Output(tokens[1:], logprobs, score, "eos" if ended else "length", *maps)

    def uniforms(self, generated: int) -> NDArray[np.float64]:
        """[live hypothesis, step]: the random numbers for the rest of its samples.

        They come from one stream, in which each step takes a number for each live hypothesis.
        """
        decoding, live = self.task.decoding, len(self.live)
        assert decoding.sampling
        prompt = len(decoding.prompt)
        used = live * generated + sum(len(one.tokens) - prompt for one in self.finished)
        steps = decoding.rules.max_length - prompt - generated
        stream = np.random.default_rng(decoding.sampling.seed).random(used + live * steps)
        return stream[used:].reshape(steps, live).T

    def beam_score(self, total: float, length: int) -> float:
        decoding = self.task.decoding
        return total / math.pow(length - len(decoding.prompt), decoding.length_penalty)


def all_banned() -> InputError:
    return InputError(
        "ALL_TOKENS_BANNED",
        "bad_words_ids, no_repeat_ngram_size and min_new_tokens leave no token to choose",
    )
