"""One request on its way through a decoder: from its task to its search, and on to its outcome."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from heedful_model.backends.batch import States
from heedful_model.decoding.recorder import MapRecorder
from heedful_model.decoding.search import Result, Search
from heedful_model.decoding.searches import Searches
from heedful_model.decoding.task import Outcome, Output, Task
from heedful_model.errors import InputError, NonFiniteError


class Generation:
    def __init__(self, task: Task, searches: Searches) -> None:
        self.task = task
        self.recorder = MapRecorder(task) if task.returns_arrays or task.align else None
        self.states: States | None = None  # if they are wanted, once it has been encoded
        self.number = 0  # while it runs
        self._searches = searches
        self._search: Search | None = None

    @property
    def search(self) -> Search:
        """It is made when it is first needed, so that a request in the queue stays small."""
        if self._search is None:
            source, decoding, recorder, uniforms = *self.task[:2], self.recorder, None
            if decoding.sampling:
                most = decoding.width * (decoding.rules.max_length - len(decoding.prompt))
                uniforms = np.random.default_rng(decoding.sampling.seed).random(most)
            layouts = recorder.layouts if recorder else (None, None)
            _, own, cross = self.task.masked_heads
            self._search = self._searches.create(
                source, decoding, uniforms, *layouts, own, cross, self.task.adapter
            )
        return self._search

    def outcome(self, end_tokens: Collection[int]) -> Outcome:
        """Raises InputError if there is nothing to return, or too much, or else NonFiniteError."""
        search, recorder = self.search, self.recorder
        if self.states is not None:
            if not np.isfinite(self.states).all():
                raise NonFiniteError
            return Outcome([], states=self.states)
        if search.is_broken:
            raise NonFiniteError
        if not (outputs := [self._output(result, end_tokens) for result in search.results()]):
            causes = "bad_words_ids, no_repeat_ngram_size and min_new_tokens"
            if self.task.grammar:
                causes = f"{self.task.grammar.option}, the bad words and the model's vocabulary"
            raise InputError("ALL_TOKENS_BANNED", f"{causes} leave no token to choose")
        return recorder.close(outputs) if recorder else Outcome(outputs)

    def _output(self, result: Result, end_tokens: Collection[int]) -> Output:
        tokens, logprobs, listed, score, own, cross = result
        decoding, rules = self.task.decoding, self.task.decoding.rules
        if decoding.is_given:  # mBART's language token follows the end token
            ended = any(token in end_tokens for token in tokens[1:][-2:])
        else:
            forced = len(tokens) == rules.max_length and rules.forced_last is not None
            ended = tokens[-1] in end_tokens and not forced
        count = decoding.alternatives
        alternatives = [listed[at : at + count] for at in range(0, len(listed), count or 1)]
        reason: Literal["eos", "length"] = "eos" if ended else "length"
        return Output(tokens[1:], logprobs, score, reason, own, cross, alternatives=alternatives)
