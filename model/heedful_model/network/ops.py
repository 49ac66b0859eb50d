"""What the network asks of a back end: a few layers, each built once from its weights.

`X` is the back end's handle on activations, [rows, width], where a row is one token and the
tokens of all sequences are packed together. `B` is its handle on the batch that is being run.
Weights arrive in float32 on the CPU, maybe memory-mapped: a back end copies what it keeps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar
from weakref import ref

from torch import Tensor

from heedful_model.checkpoint.architecture import Activation

T = TypeVar("T")
X = TypeVar("X")
B = TypeVar("B")
B_contra = TypeVar("B_contra", contravariant=True)


@dataclass(frozen=True)
class Heads:
    """The attention heads of one sublayer."""

    layer: int
    count: int
    d_k: int
    scale: float  # multiplies QKᵀ
    bias: Tensor | None = None  # [count, 2·reach + 1], by the key's offset from the query, clamped


class Linear(Protocol[X]):
    def __call__(self, x: X, *, times: X | None = None, plus: X | None = None) -> X:
        """activation(x Wᵀ + b) · times + plus. The result may take the place of `plus`."""


class Ops(Protocol[X, B_contra]):
    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, pad_id: int | None
    ) -> Callable[[B_contra], X]:
        """table[token] · scale + positions[position]. The token `pad_id` gets no position."""

    def norm(self, weight: Tensor, bias: Tensor | None, epsilon: float) -> Callable[[X], X]:
        """Layer norm, or RMS norm where there is no bias."""

    def linear(
        self, weight: Tensor, bias: Tensor | None, activation: Activation | None = None
    ) -> Linear[X]: ...

    def encoder_attention(self, heads: Heads) -> Callable[[X, B_contra], X]:
        """From [Q K V] to the joined heads. Each row attends to its whole sequence."""

    def decoder_attention(self, heads: Heads) -> Callable[[X, B_contra], X]:
        """From [Q K V] to the joined heads. Each row caches its K and V and attends to its past."""

    def write_kv(self, heads: Heads) -> Callable[[X, B_contra], None]:
        """Caches the source's [K V] for `cross_attention`."""

    def cross_attention(self, heads: Heads) -> Callable[[X, B_contra], X]:
        """From Q to the joined heads. Each row attends to its cached source."""


def once_per_tensor(convert: Callable[[Tensor], T]) -> Callable[[Tensor], T]:
    """Lets tied layers share one converted table, without keeping the original alive."""
    seen: list[tuple[ref[Tensor], T]] = []

    def shared(tensor: Tensor) -> T:
        for original, converted in seen:
            if original() is tensor:
                return converted
        seen.append((ref(tensor), convert(tensor)))
        return seen[-1][1]

    return shared
