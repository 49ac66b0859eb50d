"""A back end with no network, whose model copies its source, on a clock that only it advances."""

from types import SimpleNamespace

import numpy as np

from heedful_model.backends.base import attention_parts
from heedful_model.backends.batch import Candidates
from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_server.engine.map_budget import MapBudget
from heedful_server.engine.runner import ModelRunner
from heedful_server.monitoring.metrics import EngineMetrics, Metrics
from tests.server.engine.driver import Driver

END, SUBLAYERS = 1, 12
STACK = Stack(layers=SUBLAYERS // 2, heads=8, d_k=64, d_ff=2048, d_model=512)
T5_SMALL = Architecture("t5", 32128, STACK, STACK)
# Seconds, about as t5-small takes on two cores. They are not the scheduler's own estimates.
PASS, ROW, KEY, SOURCE_TOKEN, SOURCE_PAIR = 2e-3, 1.4e-4, 6e-7, 9e-5, 7e-8


class Copier:
    """`on_encode` and `on_decode` get the first token of each source in a pass, and may raise."""

    max_rows, pass_rows, part_rows, overlaps = 256, 12, 512, False

    def __init__(self, slots):
        self.slots, self.now, self._cache = slots, 0.0, np.zeros(slots, np.int32)
        self.on_encode = self.on_decode = lambda sources: None

    def encode(self, batch, states=None):
        self._cache[batch.slots] = batch.tokens
        lengths, firsts, _ = batch.runs.spans.T
        self.on_encode(batch.tokens[firsts].tolist())
        pauses = STACK.layers * (attention_parts(lengths.max(), self.part_rows) + 1)
        for _ in range(pauses):
            self.now += (PASS / 2 + lengths @ (SOURCE_TOKEN + SOURCE_PAIR * lengths)) / pauses
            yield

    def decode(self, batch, queries):
        rows, firsts, lengths = batch.source_runs.spans.T
        self.on_decode(self._cache[batch.slots[firsts]].tolist())
        positions, _ = batch.places()
        self.now += PASS + ROW * len(positions) + KEY * (rows @ lengths + positions.sum())
        places = firsts.repeat(rows) + np.minimum(positions, lengths.repeat(rows) - 1)
        found = Candidates.empty(len(queries.records), queries.answers().max(initial=1))
        found.tokens[:, 0] = self._cache[batch.slots[places[queries.records["row"]]]]
        found.scores[:, 0] = 0
        return lambda: found


def copy(source, max_length=1000, **task):
    return Task(source, Decoding((0,), Rules(max_length)), **task)


def sentence(length, token=7):
    """A source that takes so many steps to copy."""
    return [token] * (length - 1) + [END]


def copying(name="fake", slots=100_000, capacity=1024, maps=None, **backend):
    copier, metrics, maps = Copier(slots), Metrics(), maps or MapBudget(1 << 30)
    vars(copier).update(backend)
    defaults = SimpleNamespace(end_tokens=frozenset([END]))
    model = SimpleNamespace(backend=copier, architecture=T5_SMALL, defaults=defaults)

    def clock():
        return copier.now

    runner = ModelRunner(name, model, maps, EngineMetrics(metrics, name), clock)
    driver = Driver(runner, maps, metrics, clock, capacity)
    driver.backend = copier
    return driver
