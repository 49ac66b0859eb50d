"""Scaled dot-product attention. Every faster kernel is held to this function."""

from torch import Tensor


def attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Attention(Q, K, V) = softmax(QKᵀ/√d_k) V, for all heads at once, and its weights.

    q is [heads, queries, d_k]; k and v are [heads, keys, d_k]. `scale` is 1/√d_k, except in T5,
    which has none. `bias` is added to the scores: T5's positions, and -inf where a key is hidden.
    """
    scores = q.float() @ k.float().mT * scale  # [heads, queries, keys]
    if bias is not None:
        scores = scores + bias
    weights = scores.softmax(dim=-1)
    return weights.to(v.dtype) @ v, weights
