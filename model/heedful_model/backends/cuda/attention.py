"""The attention kernel: for the packed encoder, and for the decoder through the cache's slots.

It takes a block of keys at a time and keeps a running softmax, so the number of keys is only the
bound of a loop, read from the table, and one graph serves every length.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from heedful_model.backends.cuda.table import Tiles
from heedful_model.network.ops import Heads

_BLOCK_BYTES = 8192  # of keys at a time, which fits the shared memory of every card
_TILE_FIELDS = tl.constexpr(len(Tiles._fields))


def attend(
    heads: Heads,
    q: Tensor,
    kv: Tensor,
    tiles: Tensor,
    lists: Tensor,
    out: Tensor,
    *,
    tile_rows: int,
    cached: bool,
) -> Tensor:
    """From Q and [K V] to the joined heads. `kv` is a layer of the cache, or else has Q's rows.

    The weights that captures ask for are added to `out`.
    """
    joined = q.new_empty(len(q), heads.count * heads.d_k)
    width = max(16, triton.next_power_of_2(heads.d_k))
    # Without tensor cores, which only bfloat16 implies, a larger product spills its registers.
    most_keys = 64 if tile_rows == 1 or q.dtype == torch.bfloat16 else 32
    _attend[len(q), heads.count](
        q, kv, heads.bias, joined, tiles, lists, out, heads.layer, heads.scale,
        Q_STRIDE=q.stride(0),
        KV_STRIDE=kv.stride(0),
        CACHED=cached,
        HEADS=heads.count,
        D_K=heads.d_k,
        REACH=0 if heads.bias is None else heads.bias.shape[1] // 2,
        ROWS=tile_rows,
        KEYS=max(16, min(most_keys, _BLOCK_BYTES // (width * q.itemsize))),
        WIDTH=width,
        num_stages=2,
    )  # fmt: skip
    return joined


@triton.jit(do_not_specialize=["layer"])
def _attend(
    q, kv, bias, joined, tiles, lists, out, layer, scale,
    Q_STRIDE: tl.constexpr, KV_STRIDE: tl.constexpr, CACHED: tl.constexpr,
    HEADS: tl.constexpr, D_K: tl.constexpr, REACH: tl.constexpr,
    ROWS: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    tile, head = tiles + tl.program_id(0) * _TILE_FIELDS, tl.program_id(1)
    rows = tl.load(tile)
    if rows == 0:
        return
    first_row, keys, first_key = (
        tl.load(tile + 1),
        tl.load(tile + 2).to(tl.int32),
        tl.load(tile + 3),
    )
    position, watch_at, watch_row = tl.load(tile + 4), tl.load(tile + 5), tl.load(tile + 6)

    row, column = tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    positions = position.to(tl.int32) + row
    in_head = column < D_K
    in_tile = (row < rows)[:, None]
    column += head * D_K
    queries = tl.load(q + (first_row + row)[:, None] * Q_STRIDE + column, in_tile & in_head, 0.0)

    peak = tl.full([ROWS], -float("inf"), tl.float32)  # each row's highest score so far
    total = tl.zeros([ROWS], tl.float32)  # the sum of exp(score - peak)
    mixed = tl.zeros([ROWS, WIDTH], tl.float32)  # the sum of exp(score - peak) · V
    for start in range(0, keys, KEYS):
        key = start + tl.arange(0, KEYS)
        k_at = kv + _places(lists, first_key, key, keys, CACHED)[:, None] * KV_STRIDE + column
        present = (key < keys)[:, None] & in_head
        k, v = tl.load(k_at, present, 0.0), tl.load(k_at + HEADS * D_K, present, 0.0)
        scores = _scores(queries, k, scale, bias, head, positions, key, keys, REACH)
        higher = tl.maximum(peak, tl.max(scores, 1))
        fade, weights = tl.exp(peak - higher), tl.exp(scores - higher[:, None])
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + _product(weights, v)
        peak = higher
    joined_at = joined + (first_row + row)[:, None] * (HEADS * D_K) + column
    masked, namings = lists + tl.load(tile + 7), 0
    for index in range(tl.load(tile + 8).to(tl.int32)):
        is_own = (tl.load(masked + 2 * index) == layer) & (tl.load(masked + 2 * index + 1) == head)
        namings += is_own.to(tl.int32)
    tl.store(joined_at, tl.where(namings == 0, mixed / total[:, None], 0.0), in_tile & in_head)

    # Only now are the weights known, so those who want them pay for a second look at the keys.
    if watch_at < 0:
        return
    watch = lists + watch_at
    plane = tl.load(lists + tl.load(watch) + layer * HEADS + head)
    if plane < 0:
        return
    share = tl.load(watch + 1).to(tl.float64, bitcast=True).to(tl.float32)
    map_at, map_rows, map_keys = tl.load(watch + 2), tl.load(watch + 3), tl.load(watch + 4)
    rows_at = out + map_at + (plane * map_rows + watch_row + row)[:, None] * map_keys
    for start in range(0, keys, KEYS):
        key = start + tl.arange(0, KEYS)
        k_at = kv + _places(lists, first_key, key, keys, CACHED)[:, None] * KV_STRIDE + column
        k = tl.load(k_at, (key < keys)[:, None] & in_head, 0.0)
        scores = _scores(queries, k, scale, bias, head, positions, key, keys, REACH)
        weights = tl.exp(scores - peak[:, None]) * (share / total[:, None])
        tl.atomic_add(rows_at + key[None, :], weights, in_tile & (key < keys)[None, :], "relaxed")


@triton.jit
def _places(lists, first_key, key, keys, CACHED: tl.constexpr):
    """The rows of `kv` that hold these keys."""
    return tl.load(lists + first_key + key, key < keys, 0) if CACHED else first_key + key


@triton.jit
def _scores(queries, k, scale, bias, head, positions, key, keys, REACH: tl.constexpr):
    """QKᵀ · scale + bias, [ROWS, KEYS], and -inf past the last key."""
    scores = _product(queries, tl.trans(k)) * scale
    if bias is not None:
        offset = tl.minimum(tl.maximum(key[None, :] - positions[:, None], -REACH), REACH)
        scores += tl.load(bias + head * (2 * REACH + 1) + REACH + offset)
    return tl.where((key < keys)[None, :], scores, -float("inf"))


@triton.jit
def _product(a, b):
    """a @ b, summed in float32. Tensor cores would pad a single row to 16."""
    if a.shape[0] == 1:
        product = tl.sum(tl.trans(a).to(tl.float32) * b.to(tl.float32), 0)[None, :]
    else:
        product = tl.dot(a.to(b.dtype), b, input_precision="ieee")
    return product
