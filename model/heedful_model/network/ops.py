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

from heedful_model.checkpoint.architecture import Activation, Window
from heedful_model.checkpoint.weights import FixedToken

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
    group: int = 1  # how many heads in a row share one K and V
    cap: float = 0.0
    window: Window | None = None
    merged: bool = False  # whether a decoder's row attends to its source too, in the same softmax

    @property
    def kv_count(self) -> int:
        return self.count // self.group

    @property
    def width(self) -> int:
        return self.count * self.d_k

    @property
    def kv_width(self) -> int:
        return self.kv_count * self.d_k


class Linear(Protocol[X, B_contra]):
    def __call__(
        self, x: X, batch: B_contra, /, *, times: X | None = None, plus: X | None = None
    ) -> X:
        """activation(x Wᵀ + b) · times + plus. The result may take the place of `plus`."""


class Ops(Protocol[X, B_contra]):
    def embedding(
        self, table: Tensor, scale: float, positions: Tensor | None, fixed: FixedToken | None
    ) -> Callable[[B_contra], X]:
        """table[token] · scale + positions[position]."""

    def norm(self, weight: Tensor, bias: Tensor | None, epsilon: float) -> Callable[[X], X]:
        """Layer norm, or RMS norm where there is no bias."""

    def add(self, x: X, y: X) -> X: ...

    def linear(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation | None = None,
        sites: range = range(0),
    ) -> Linear[X, B_contra]:
        """A row's adapter adds its updates for these sites to x Wᵀ + b."""

    def head_norm(self, weights: Tensor, epsilon: float) -> Callable[[X], X]:
        """RMS norm on each of a row's first heads, as many as `weights`, [head, d_k], has."""

    def rotation(self, heads: int, rates: Tensor) -> Callable[[X, B_contra], X]:
        """Turns a row's first heads. Value i of each half of a head turns by rates[i]·position."""

    def encoder_attention(self, heads: Heads) -> Callable[[X, B_contra], X]:
        """From [Q K V] to the joined heads. Each row attends to its sequence."""

    def decoder_attention(self, heads: Heads) -> Callable[[X, B_contra], X]:
        """From [Q K V] to the joined heads. Each row caches its K and V and attends to its past."""

    def write_kv(self, heads: Heads) -> Callable[[X, B_contra], None]:
        """Caches the source's [K V], for `cross_attention` or for heads that are merged."""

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
