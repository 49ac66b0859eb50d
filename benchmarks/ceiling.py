"""The speed that this machine's memory and multipliers would allow, if nothing else took time."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.work import Timing, Work
from heedful_model import _native
from heedful_model.checkpoint.families import family_of
from heedful_model.checkpoint.hub import locate
from heedful_model.checkpoint.settings import Settings
from heedful_model.checkpoint.tensors import open_tensors
from heedful_model.checkpoint.weights import Weights


@dataclass(frozen=True)
class Machine:
    bytes_per_second: float
    products_per_second: dict[str, float]  # multiply-adds, by precision

    @classmethod
    def measure(cls, isa: str, cores: int) -> "Machine":
        parts = [np.ones((256 << 20) // cores, np.uint8) for _ in range(cores)]
        with ThreadPoolExecutor(cores) as pool:
            bandwidth = _best_rate(lambda: len(list(pool.map(np.max, parts))) * len(parts[0]))
        peaks = {
            precision.name: _best_rate(partial(_native.Runtime(isa, cores, precision).spin, 50_000))
            for precision in _native.Precision
        }
        return cls(bandwidth, peaks)

    def ceiling(self, work: Work, timing: Timing, precision: str) -> float:
        """In output tokens/s. It counts only weight matrices, and only the winning beam's steps.

        A matrix that follows a ReLU counts as free, since the kernels skip that input's zeros.
        """
        folder = locate(work.model).folder
        config = Settings.read(folder / "config.json")
        sizes = (family := family_of(config)).architecture(config)
        beams = work.beams or Settings.read(folder / "generation_config.json").integer(
            "num_beams", 1
        )
        encoder, decoder = sizes.encoder, sizes.decoder
        matrices = 1 + sizes.gated + (sizes.activation != "relu")
        per_source_token = encoder.d_model * (
            encoder.layers * (4 * encoder.heads * encoder.d_k + matrices * encoder.d_ff)
            + decoder.layers * 2 * decoder.heads * decoder.d_k
        )
        per_row = (
            decoder.d_model
            * decoder.layers
            * (6 * decoder.heads * decoder.d_k + matrices * decoder.d_ff)
        )
        output = decoder.d_model * sizes.vocab_size
        bits, output_bits = 8, 4
        if precision == "float32":
            bits = output_bits = _float_bits(Weights(sizes, family.names, open_tensors(folder)))

        source_tokens = sum(answer.source_tokens for answer in timing.answers)
        layers = len(timing.answers) * per_source_token + timing.tokens * per_row
        read = (layers * bits + timing.tokens * output * output_bits) / 8 / work.clients
        products = source_tokens * per_source_token + timing.tokens * beams * (per_row + output)
        return timing.tokens / max(
            read / self.bytes_per_second, products / self.products_per_second[precision]
        )


def _float_bits(weights: Weights) -> int:
    """16 for a checkpoint that was trained in 16 bits, and otherwise 32."""
    runtime = _native.Runtime(_native.supported_isas()[0], 1, _native.Precision.float32)
    return _native.Matrix(runtime, weights.output()[0][:256].numpy(), None).bits


def _best_rate(work: Callable[[], int]) -> float:
    def rate() -> float:
        began = time.perf_counter()
        return work() / (time.perf_counter() - began)

    return max(rate() for _ in range(100))
