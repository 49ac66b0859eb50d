"""Scaled dot-product attention. Every faster kernel is held to this function."""

from torch import Tensor


def attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float, bias: Tensor | None = None, cap: float = 0
) -> tuple[Tensor, Tensor]:
    """Attention(Q, K, V) = softmax(QKᵀ/√d_k) V, for all heads at once, and its weights.

    q is [heads, queries, d_k]; k and v are [heads, keys, d_k]. `scale` is 1/√d_k, except in T5,
    which has none. `bias` is added to the scores: T5's positions, and -inf where a key is hidden.
    """
    scores = soft_cap(q.float() @ k.float().mT * scale, cap)  # [heads, queries, keys]
    if bias is not None:
        scores = scores + bias
    weights = scores.softmax(dim=-1)
    return weights.to(v.dtype) @ v, weights


def soft_cap(x: Tensor, cap: float) -> Tensor:
    """Gemma keeps its scores and its logits within ±cap. A cap of 0 is none."""
    return (x / cap).tanh() * cap if cap else x
