"""The position tables that are computed, not stored."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from heedful_model.checkpoint.architecture import Rotary


def sinusoids(length: int, d_model: int) -> Tensor:
    """The paper's table, [length, d_model], laid out as Marian does: sines, then cosines."""
    rates = 10000.0 ** (-torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
    angles = torch.arange(length)[:, None] * rates
    return torch.cat([angles.sin(), angles[:, : d_model // 2].cos()], dim=1).float()


def fairseq_sinusoids(length: int, d_model: int, first: int) -> Tensor:
    """M2M-100's table. Its slowest rate is exactly 1/10000, and its positions start at `first`."""
    half = d_model // 2
    rates = torch.exp(torch.arange(half).float() * -(math.log(10000) / (half - 1)))
    angles = torch.arange(first, first + length).float()[:, None] * rates
    return torch.cat([angles.sin(), angles.cos(), torch.zeros(length, d_model % 2)], dim=1)


@lru_cache(maxsize=16)  # Layers that get the same tensor share their cosines and sines.
def rotary_rates(d_k: int, rotary: Rotary) -> Tensor:
    """Radians for each position, [d_k / 2]. They are rounded as Transformers rounds them."""
    rates: Tensor = 1.0 / rotary.base ** (torch.arange(0, d_k, 2).float() / d_k)
    return rates / rotary.stretch


def relative_buckets(buckets: int, reach: int, *, bidirectional: bool) -> Tensor:
    """T5's bucket for each offset of key from query, from -reach to reach.

    Half of the buckets hold one near distance each, and the rest widen logarithmically.
    """
    offset = torch.arange(-reach, reach + 1)
    if bidirectional:
        buckets //= 2
        first, distance = (offset > 0) * buckets, offset.abs()
    else:
        first, distance = torch.zeros_like(offset), (-offset).clamp(min=0)
    near = buckets // 2
    widening = torch.log(distance.clamp(min=near).float() / near) / math.log(reach / near)
    far = (near + (widening * (buckets - near)).long()).clamp(max=buckets - 1)
    return first + torch.where(distance < near, distance, far)
