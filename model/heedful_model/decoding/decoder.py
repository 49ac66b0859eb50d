"""Decodes a changing batch of requests on one back end."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from heedful_model.backends.base import Passes, Steps, TakesSteps
from heedful_model.backends.batch import BatchBuilder, Candidates
from heedful_model.decoding.generation import Generation
from heedful_model.decoding.searches import News, Pass, Searches
from heedful_model.decoding.task import Outcome
from heedful_model.errors import InputError

G = TypeVar("G", bound=Generation)


class Launched(NamedTuple):
    contents: Pass
    result: Callable[[], Candidates]  # waits for the device


class Collected(NamedTuple, Generic[G]):
    first_tokens: list[G]  # those that have just generated their first
    at_limit: list[G]  # these wait until their search's `allowed_length` is raised
    endings: list[tuple[G, Outcome | Exception]]  # these hold no rows or slots any more


def fastest_searches(backend: Passes, vocab_size: int, end_tokens: Collection[int]) -> Searches:
    sizes = backend.slots, backend.max_rows, vocab_size, sorted(end_tokens)
    try:
        from heedful_model import _native
    except ImportError:  # There was no compiler.
        return Searches(*sizes)
    return _native.Searches(*sizes, backend.overlaps)


class Decoder(Generic[G]):
    """`start` and `encode` begin a request. A step is then `compose`, `launch` and `collect`.

    On a back end that overlaps, one more pass may be launched before the last is collected.
    """

    def __init__(self, backend: Passes, vocab_size: int, end_tokens: Collection[int]) -> None:
        self._backend, self._end_tokens = backend, end_tokens
        self.slots, self.max_rows = backend.slots, backend.max_rows
        self.searches = fastest_searches(backend, vocab_size, end_tokens)
        self.stepper = backend if isinstance(backend, TakesSteps) else None
        self.running: dict[int, G] = {}  # by number, oldest first
        self.catching_up: dict[int, G] = {}  # those with a backlog that can be fed now
        self._numbers = count(1)

    def start(self, generation: G) -> None:
        """Takes its rows, and slots for its source and its past."""
        self.searches.start(generation.search, number := next(self._numbers))
        generation.number, self.running[number] = number, generation

    def release(self, generation: G) -> None:
        """Takes away its rows and slots, and any answers in flight. `start` would resume it."""
        self.searches.release(generation.search)
        del self.running[generation.number]
        self.catching_up.pop(generation.number, None)
        generation.number = 0

    def encode(self, generations: Sequence[G]) -> Iterator[None]:
        """One encoder pass for started requests, which pauses where the back end does."""
        batch = BatchBuilder()
        for generation in generations:
            capture = generation.recorder.capture_encoder() if generation.recorder else None
            task, slots = generation.task, generation.search.source_slots
            batch.add(task.source, slots, capture, task.masked_heads.encoder, task.adapter)
        wanted = next((x.task.states for x in generations if x.task.states), None)
        states = np.empty((batch.rows, wanted.d_model), np.float32) if wanted else None
        yield from self._backend.encode(batch.build(), states)
        end = 0
        for generation in generations:
            generation.search.is_encoded = True
            start, end = end, end + len(generation.task.source)
            if states is not None and (asked := generation.task.states):
                own = states[start:end]
                generation.states = own.mean(axis=0) if asked.pooling else own.copy()
        self._note_backlogs(generations)

    def compose(self, resting: Iterable[G], backlogs: Mapping[G, int]) -> Pass:
        """A step for all that are ready and not resting, and so many tokens of each backlog."""
        fed = [(generation.number, most) for generation, most in backlogs.items()]
        contents = self.searches.launch([generation.number for generation in resting], fed)
        for number, _ in fed:
            del self.catching_up[number]
        return contents

    def launch(self, contents: Pass) -> Launched | None:
        if not contents.rows:
            return None
        return Launched(contents, self._backend.decode(contents.batch(), contents.queries()))

    def collect(self, contents: Pass, found: Candidates) -> Collected[G]:
        """Passes must be collected in the order of their launch."""
        collected = self._read(self.searches.collect(contents, found))
        self._note_backlogs(self._still_running(contents.feeding))
        return collected

    def take_steps(self, seconds: float, interrupt: bytearray) -> tuple[Collected[G], Steps]:
        """Has the `stepper` step all that are ready, until there is something to collect."""
        assert self.stepper
        news, steps = self.stepper.take_steps(self.searches, seconds, interrupt)
        return self._read(news), steps

    def outcome(self, generation: G) -> Outcome | Exception:
        try:
            return generation.outcome(self._end_tokens)
        except Exception as error:  # such as a lack of memory for its maps
            return error

    def members(self, contents: Pass) -> list[G]:
        """The requests of a pass that are still running, oldest first."""
        return self._still_running(sorted([*contents.stepping, *contents.feeding]))

    def _still_running(self, numbers: Iterable[int]) -> list[G]:
        return [self.running[number] for number in numbers if number in self.running]

    def _note_backlogs(self, generations: Iterable[G]) -> None:
        for generation in generations:
            if generation.search.backlog():
                self.catching_up[generation.number] = generation

    def _read(self, news: News) -> Collected[G]:
        begun, at_limit, over = map(self._still_running, news)
        collected = Collected(begun, [], [])
        for generation in over:
            self.release(generation)
            collected.endings.append((generation, self.outcome(generation)))
        for generation in at_limit:
            try:
                if generation.recorder:
                    generation.recorder.limit(generation.search)
                collected.at_limit.append(generation)
            except InputError as error:
                self.release(generation)
                collected.endings.append((generation, error))
        return collected
