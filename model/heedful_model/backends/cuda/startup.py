"""Puts a model on a GPU: on the graphed back end if that proves itself, or else on plain torch."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from heedful_model.backends.base import Adapter, CacheBudget, Passes
from heedful_model.backends.batch import Batch, Candidates, Queries, States
from heedful_model.backends.cuda import trial
from heedful_model.backends.cuda.gpu import Gpu, summary
from heedful_model.backends.dense import slot_bytes
from heedful_model.backends.reference import TorchBackend
from heedful_model.checkpoint.architecture import Architecture
from heedful_model.checkpoint.weights import Weights
from heedful_model.errors import DeviceLost, LoadError
from heedful_model.network.builder import Update

log = logging.getLogger(__name__)

_CACHE_SHARE = 0.7  # of free memory. The rest is for graphs, activations and maps.
_WORK_SHARE = 1 / 3  # of that rest, for the graphs' logits and activations
_SAFE_IN_FLOAT16 = ("bart", "mbart", "marian", "m2m_100")  # The others' sums may overflow.


class GpuBackend:
    """The `Backend` on a GPU. Building it loads the model, warms it up and checks it."""

    isa = ""

    def __init__(
        self, weights: Weights, budget: CacheBudget, precision: str, gpu: Gpu, adaptable: bool
    ) -> None:
        self.device, self._gpu, self._adaptable = gpu.device, gpu, adaptable
        with gpu.faults():
            self.precision = resolve_precision(precision, weights.architecture, gpu)
            held_by_others = gpu.held_bytes()
            expected, cache_bytes, work_bytes = self._try_plain(weights, budget)
            gpu.tidy()
            graphed, self.fallback = self._try_graphs(weights, cache_bytes, work_bytes, expected)
            gpu.tidy()
            self._passes = graphed or TorchBackend(
                weights, self.device, self.precision, cache_bytes
            )
            self._held = gpu.held_bytes() - held_by_others
        self.name = "torch" if self.fallback else "cuda"
        self.slots, self.max_rows = self._passes.slots, self._passes.max_rows
        self.pass_rows, self.overlaps = self._passes.pass_rows, self._passes.overlaps
        self.part_rows, self.sites = self._passes.part_rows, self._passes.sites

    def memory_bytes(self) -> int:
        return self._held

    def prepare(self) -> None:
        """The trial has done it."""

    def adapt(self, updates: Sequence[Update | None]) -> Adapter:
        with self._gpu.faults():
            return self._passes.adapt(updates)

    def encode(self, batch: Batch, states: States | None = None) -> Iterator[None]:
        pauses = self._passes.encode(batch, states)
        while True:
            with self._gpu.turn():  # It must not keep its turn while it pauses.
                if next(pauses, True):
                    return
            yield

    def decode(self, batch: Batch, queries: Queries) -> Callable[[], Candidates]:
        with self._gpu.turn():
            result = self._passes.decode(batch, queries)

        def collect() -> Candidates:
            with self._gpu.turn():
                return result()

        return collect

    def _try_plain(self, weights: Weights, budget: CacheBudget) -> tuple[trial.Findings, int, int]:
        """Plain torch's findings, and the bytes that its weights leave for cache and for work."""
        architecture = weights.architecture
        least = (trial.SLOTS + 1) * slot_bytes(architecture.decoder, self.precision)
        plain = TorchBackend(weights, self.device, self.precision, least)
        weights.check_all_read()
        findings = trial.run_trials(plain, architecture, self._adaptable)
        if not all(np.isfinite(found).all() for found in findings.values()):
            advice = "" if self.precision == "float32" else "; set --precision float32"
            raise LoadError(f"its outputs are not finite in {self.precision}{advice}")

        self._gpu.tidy()
        free = self._gpu.free_bytes()
        cache_bytes = budget.share(int(_CACHE_SHARE * self._gpu.free_at_first))
        if budget.total is None:
            cache_bytes = min(cache_bytes, int(_CACHE_SHARE * free))
        if not least <= cache_bytes <= free:
            raise LoadError(
                f"its cache would be {cache_bytes / 2**20:.1f} MiB, but it needs at least"
                f" {least / 2**20:.1f}, and the GPU has {free / 2**20:.0f} free; set --cache-mib"
            )
        rest = min(free - cache_bytes, (1 - _CACHE_SHARE) * self._gpu.free_at_first / budget.models)
        return findings, cache_bytes, int(_WORK_SHARE * rest)

    def _try_graphs(
        self, weights: Weights, cache_bytes: int, work_bytes: int, expected: trial.Findings
    ) -> tuple[Passes | None, str]:
        """The graphed back end, or why not."""
        if not self._gpu.has_triton():
            return None, "Triton does not support cards before Ampere, such as the T4"
        try:
            with self._gpu.faults():
                from heedful_model.backends.cuda.backend import CudaBackend

                sizes = cache_bytes, work_bytes
                graphed = CudaBackend(weights, self._gpu, self.precision, *sizes, self._adaptable)
                graphed.prepare()
                found = trial.run_trials(graphed, weights.architecture, self._adaptable)
        except DeviceLost:
            raise
        except Exception as error:  # Triton's own errors share no base class with torch's
            log.warning("the CUDA kernels did not start", exc_info=True)
            return None, f"the CUDA kernels did not start ({summary(error)})"
        reason = trial.disagreement(found, expected, self.precision)
        return None if reason else graphed, reason


def resolve_precision(asked: str, architecture: Architecture, gpu: Gpu) -> str:
    if asked == "bfloat16" and not gpu.has_bfloat16():
        raise LoadError("this GPU has no bfloat16; leave --precision on auto")
    if asked != "auto":
        return asked
    if gpu.has_bfloat16():
        return "bfloat16"
    return "float16" if architecture.family in _SAFE_IN_FLOAT16 else "float32"
