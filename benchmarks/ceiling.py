"""The speed that this machine's memory and multipliers would allow, if nothing else took time."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from benchmarks.work import Timing, Work
from heedful_model import _native
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.hub import locate
from heedful_model.checkpoint.settings import Settings


@dataclass(frozen=True)
class Machine:
    bytes_per_second: float
    products_per_second: float  # 8-bit multiply-adds

    @classmethod
    def measure(cls, isa: str, cores: int) -> "Machine":
        runtime = _native.Runtime(isa, cores)
        parts = [np.ones((256 << 20) // cores, np.uint8) for _ in range(cores)]
        with ThreadPoolExecutor(cores) as pool:
            bandwidth = _best_rate(lambda: len(list(pool.map(np.max, parts))) * len(parts[0]))
        return cls(bandwidth, _best_rate(lambda: runtime.spin(50_000)))

    def ceiling(self, work: Work, timing: Timing) -> float:
        """In output tokens/s. It counts only weight matrices, and only the winning beam's steps."""
        folder = locate(work.model).folder
        config = Settings.read(folder / "config.json")
        sizes = family_of(config).architecture(config)
        beams = work.beams or Settings.read(folder / "generation_config.json").integer(
            "num_beams", 1
        )
        encoder, decoder, matrices = sizes.encoder, sizes.decoder, 3 if sizes.gated else 2
        per_source_token = sizes.d_model * (
            encoder.layers * (4 * encoder.heads * encoder.d_k + matrices * encoder.d_ff)
            + decoder.layers * 2 * decoder.heads * decoder.d_k
        )
        per_row = sizes.d_model * (
            decoder.layers * (6 * decoder.heads * decoder.d_k + matrices * decoder.d_ff)
            + sizes.vocab_size
        )
        source_tokens = sum(answer.source_tokens for answer in timing.answers)
        read = (len(timing.answers) * per_source_token + timing.tokens * per_row) / work.clients
        products = source_tokens * per_source_token + timing.tokens * beams * per_row
        return timing.tokens / max(
            read / self.bytes_per_second, products / self.products_per_second
        )


def _best_rate(work: Callable[[], int]) -> float:
    def rate() -> float:
        began = time.perf_counter()
        return work() / (time.perf_counter() - began)

    return max(rate() for _ in range(100))
