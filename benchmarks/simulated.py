"""The real server over a simulated device. Run as a script, it takes the server's flags.

A decoder pass takes SIMULATED_STEP_SECONDS, whatever its size, and an encoder pass no time. The
host does all that it would for a GPU, from packing the kernels' table to unpacking their answers.
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from heedful_model.backends import selection
from heedful_model.backends.base import Adapter, CacheBudget
from heedful_model.backends.batch import Batch, Candidates, Queries, States
from heedful_model.backends.cuda.table import Table
from heedful_model.backends.reference import TorchBackend
from heedful_model.checkpoint.weights import Weights
from heedful_model.network.builder import Update
from heedful_server import cli

ROWS = 1024
_RANKS, _FIRST_WORD = 8, 5  # Its answers are ordinary tokens, so only the length limit ends one.


class SimulatedBackend:
    name = device = "simulated"
    precision, isa, fallback = "float32", "", ""
    slots, max_rows, overlaps = 1 << 22, ROWS, True
    pass_rows: float = ROWS
    part_rows = math.inf

    def __init__(self, weights: Weights, budget: CacheBudget) -> None:
        self._plain = TorchBackend(weights, "cpu", "float32", 0)  # Each tensor must be read.
        self.sites = self._plain.sites
        self._vocab_size = weights.architecture.vocab_size
        self._step_seconds, self._free_at = float(os.environ["SIMULATED_STEP_SECONDS"]), 0.0
        rng, shape = np.random.default_rng(0), (3 * ROWS, _RANKS)
        scores = -np.sort(rng.exponential(size=shape))
        tokens = rng.integers(_FIRST_WORD, self._vocab_size, shape)
        self._answers = np.stack([tokens, scores, scores], axis=2, dtype=np.float32).ravel()
        self._passes, self._pinned = 0, np.empty(1 << 24, np.int64)  # as torch reuses its own

    def prepare(self) -> None:
        pass

    def adapt(self, updates: Sequence[Update | None]) -> Adapter:
        return self._plain.adapt(updates)

    def memory_bytes(self) -> int:
        return 0

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        self._pack(Table.for_encoder(batch))
        return iter(())

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        self._pack(table := Table.for_decoder(batch, queries, self._vocab_size))
        self._free_at = done_at = max(self._free_at, time.monotonic()) + self._step_seconds
        self._passes += 1
        out = self._answers[self._passes % ROWS * 3 * _RANKS :][: table.out_length]

        def wait() -> Candidates:
            time.sleep(max(0, done_at - time.monotonic()))
            return table.unpack(out)

        return wait

    def _pack(self, table: Table) -> None:
        table.pack(self._pinned[: table.length(table.size)], table.size, spare_slot=0)


if __name__ == "__main__":
    selection.select_backend = lambda *_: selection.Selection(SimulatedBackend, 1)
    cli.main()
