"""How large a GPU's passes may be."""

from typing import NamedTuple

from heedful_model.backends.base import CPU_ROWS
from heedful_model.checkpoint.architecture import Architecture, Stack

# Rows. Up to about 64, a product's cost is its weights; past that, padding wastes time.
BUCKETS = (4, 16, 64, 128, 192, 256, 384, *range(512, 2049, 256), 3072, 4096, 6144, 8192)
_MOST_ROWS = 2048  # More would lengthen every step, and gain no throughput.
_LEAST_SOURCE_TOKENS = 512
_SLOTS_PER_ROW = 64  # A sentence and half of its translation, without which a row is of no use.


class Bucket(NamedTuple):
    """What one graph is captured for."""

    rows: int
    is_adapted: bool


class Sizes(NamedTuple):
    max_rows: int
    decoder_buckets: list[int]
    encoder_buckets: list[int]


def choose_sizes(architecture: Architecture, itemsize: int, slots: int, work_bytes: int) -> Sizes:
    """The largest passes that the cache can feed and whose arrays fit in `work_bytes`."""

    def activations(stack: Stack) -> int:
        widths = 3 * stack.d_model + 4 * stack.width + 4 * stack.d_ff
        return widths * itemsize

    logits = 3 * 4 * architecture.vocab_size  # raw, edited and a draw's copy, in float32
    rows = min(work_bytes // (activations(architecture.decoder) + logits), slots // _SLOTS_PER_ROW)
    rows = min(max(rows - rows % CPU_ROWS, CPU_ROWS), _MOST_ROWS)
    tokens = max(min(work_bytes // activations(architecture.encoder), slots), _LEAST_SOURCE_TOKENS)
    return Sizes(rows, *([size for size in BUCKETS if size <= most] for most in (rows, tokens)))
