"""A back end with no network, whose model copies its source."""

from types import SimpleNamespace

import numpy as np

from heedful_model.backends.batch import Candidates
from heedful_model.decoding.resolve import Decoding
from heedful_model.decoding.rules import Rules
from heedful_model.decoding.task import Task
from heedful_server.engine.runner import ModelRunner
from heedful_server.monitoring.metrics import EngineMetrics, Metrics
from tests.server.engine.driver import Driver

END, SUBLAYERS = 1, 6


class Copier:
    """`on_encode` and `on_decode` get the sources of each pass, and may raise."""

    def __init__(self, slots):
        self.slots, self._cache = slots, {}
        self.on_encode = self.on_decode = lambda sources: None

    def encode(self, batch):
        self._cache |= zip(batch.slots, batch.tokens, strict=True)
        self.on_encode([self._source(batch, run) for run in batch.runs])
        yield from [None] * SUBLAYERS

    def decode(self, batch, queries):
        self.on_decode([self._source(batch, run) for run in batch.source_runs])
        sources = [self._source(batch, run) for run in batch.source_runs for _ in range(run.rows)]
        positions, _ = batch.places()
        tokens = np.array([sources[x.row][positions[x.row]] for x in queries], np.int32)
        return Candidates(tokens, *np.zeros((2, len(tokens)), np.float32))

    def _source(self, batch, run):
        return [self._cache[slot] for slot in batch.slots[run.first_key :][: run.keys]]


def copy(source):
    return Task(source, Decoding((0,), Rules(frozenset([END]), max_length=1000)))


def copying(name="fake", slots=10_000):
    sizes = SimpleNamespace(vocab_size=1000, encoder=SimpleNamespace(layers=SUBLAYERS // 2))
    model, metrics = SimpleNamespace(backend=Copier(slots), architecture=sizes), Metrics()
    driver = Driver(ModelRunner(name, model, EngineMetrics(metrics, name)), metrics)
    driver.backend = model.backend
    return driver
