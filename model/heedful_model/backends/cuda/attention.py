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
_LOWEST = tl.constexpr(-1e30)  # It is finite, since a window may hide a whole block from a row.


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
    source_tiles: Tensor | None = None,
) -> Tensor:
    """From Q and [K V] to the joined heads. `kv` is a layer of the cache, or else has Q's rows.

    With `source_tiles`, a tile attends to its source too. The weights that captures ask for are
    added to `out`.
    """
    joined = q.new_empty(len(q), heads.width)
    width = max(16, triton.next_power_of_2(heads.d_k))
    # Without tensor cores, which only bfloat16 implies, a larger product spills its registers.
    most_keys = 64 if tile_rows == 1 or q.dtype == torch.bfloat16 else 32
    before, after = heads.window or (None, None)
    _attend[len(q), heads.count](
        q, kv, heads.bias, joined, tiles, source_tiles, lists, out, heads.layer, heads.scale,
        Q_STRIDE=q.stride(0),
        KV_STRIDE=kv.stride(0),
        CACHED=cached,
        HEADS=heads.count,
        GROUP=heads.group,
        D_K=heads.d_k,
        CAP=heads.cap,
        REACH=0 if heads.bias is None else heads.bias.shape[1] // 2,
        BEFORE=before,
        AFTER=after,
        ROWS=tile_rows,
        KEYS=max(16, min(most_keys, _BLOCK_BYTES // (width * q.itemsize))),
        WIDTH=width,
        num_stages=2,
    )  # fmt: skip
    return joined


@triton.jit(do_not_specialize=["layer"])
def _attend(
    q, kv, bias, joined, tiles, source_tiles, lists, out, layer, scale,
    Q_STRIDE: tl.constexpr, KV_STRIDE: tl.constexpr, CACHED: tl.constexpr,
    HEADS: tl.constexpr, GROUP: tl.constexpr, D_K: tl.constexpr, CAP: tl.constexpr,
    REACH: tl.constexpr, BEFORE: tl.constexpr, AFTER: tl.constexpr,
    ROWS: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    tile, head = tiles + tl.program_id(0) * _TILE_FIELDS, tl.program_id(1)
    rows = tl.load(tile)
    if rows == 0:
        return
    first_row, position = tl.load(tile + 1), tl.load(tile + 4).to(tl.int32)
    row, column = tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    in_head, in_tile = column < D_K, (row < rows)[:, None]
    q_at = q + (first_row + row)[:, None] * Q_STRIDE + head * D_K + column
    queries = tl.load(q_at, in_tile & in_head, 0.0)
    k_at = kv + head // GROUP * D_K + column

    # Keys are numbered from the tile's own on through its source's, if those are merged with them.
    own_keys, own_first = tl.load(tile + 2).to(tl.int32), tl.load(tile + 3)
    source, source_first, begin, end = tile, own_first, 0, own_keys
    if BEFORE is not None:
        begin = tl.maximum(position - BEFORE, 0)
        end = tl.minimum(position + ROWS + AFTER, own_keys)
    is_masked = _names(tile, lists, layer, head)
    if source_tiles is not None:
        source = source_tiles + tl.load(tile + 9) * _TILE_FIELDS
        source_first, end = tl.load(source + 3), own_keys + tl.load(source + 2).to(tl.int32)
        is_masked |= _names(source, lists, layer, head)

    peak = tl.full([ROWS], _LOWEST, tl.float32)  # each row's highest score so far
    total = tl.zeros([ROWS], tl.float32)  # the sum of exp(score - peak)
    mixed = tl.zeros([ROWS, WIDTH], tl.float32)  # the sum of exp(score - peak) · V
    for start in range(begin, end, KEYS):
        key = start + tl.arange(0, KEYS)
        places = _places(lists, own_first, own_keys, source_first, key, end, CACHED)
        block, present = k_at + places[:, None] * KV_STRIDE, (key < end)[:, None] & in_head
        k, v = tl.load(block, present, 0.0), tl.load(block + HEADS // GROUP * D_K, present, 0.0)
        scores = _scores(
            queries, k, scale, bias, head, position + row, key, own_keys, end,
            CAP, REACH, BEFORE, AFTER,
        )  # fmt: skip
        higher = tl.maximum(peak, tl.max(scores, 1))
        fade, weights = tl.exp(peak - higher), tl.exp(scores - higher[:, None])
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + _product(weights, v)
        peak = higher
    joined_at = joined + (first_row + row)[:, None] * (HEADS * D_K) + head * D_K + column
    tl.store(joined_at, tl.where(is_masked, 0.0, mixed / total[:, None]), in_tile & in_head)

    # Only now are the weights known, so those who want them pay for a second look at the keys.
    for part in tl.static_range(1 if source_tiles is None else 2):
        if part == 0:
            seen, first_key, low, high = tile, 0, begin, tl.minimum(end, own_keys)
        else:
            seen, first_key, low, high = source, own_keys, own_keys, end
        is_watched = tl.load(seen + 5) >= 0
        watch = lists + tl.load(seen + 5)
        planes = lists + tl.load(watch, is_watched, 0)
        plane = tl.load(planes + layer * HEADS + head, is_watched, -1)
        if plane >= 0:
            share = tl.load(watch + 1).to(tl.float64, bitcast=True).to(tl.float32)
            map_at, map_rows, map_keys = tl.load(watch + 2), tl.load(watch + 3), tl.load(watch + 4)
            map_row = plane * map_rows + tl.load(seen + 6) + first_row - tl.load(seen + 1) + row
            rows_at = out + map_at + map_row[:, None] * map_keys - first_key
            for start in range(low, high, KEYS):
                key = start + tl.arange(0, KEYS)
                places = _places(lists, own_first, own_keys, source_first, key, high, CACHED)
                present = (key < high)[:, None] & in_head
                k = tl.load(k_at + places[:, None] * KV_STRIDE, present, 0.0)
                scores = _scores(
                    queries, k, scale, bias, head, position + row, key, own_keys, high,
                    CAP, REACH, BEFORE, AFTER,
                )  # fmt: skip
                weights = tl.exp(scores - peak[:, None]) * (share / total[:, None])
                wanted = in_tile & (key < high)[None, :]
                tl.atomic_add(rows_at + key[None, :], weights, wanted, "relaxed")


@triton.jit
def _names(tile, lists, layer, head):
    """Whether this head is among the tile's masked ones."""
    masked, namings = lists + tl.load(tile + 7), 0
    for index in range(tl.load(tile + 8).to(tl.int32)):
        is_own = (tl.load(masked + 2 * index) == layer) & (tl.load(masked + 2 * index + 1) == head)
        namings += is_own.to(tl.int32)
    return namings > 0


@triton.jit
def _places(lists, own_first, own_keys, source_first, key, end, CACHED: tl.constexpr):
    """The rows of `kv` that hold these keys."""
    listed = tl.where(key < own_keys, own_first, source_first - own_keys) + key
    return tl.load(lists + listed, key < end, 0) if CACHED else own_first + key


@triton.jit
def _scores(
    queries, k, scale, bias, head, positions, key, own_keys, end,
    CAP: tl.constexpr, REACH: tl.constexpr, BEFORE: tl.constexpr, AFTER: tl.constexpr,
):  # fmt: skip
    """QKᵀ · scale + bias, [ROWS, KEYS], and -inf outside the window and from `end` on."""
    scores = _product(queries, tl.trans(k)) * scale
    offset, is_seen = key[None, :] - positions[:, None], (key < end)[None, :]
    if CAP > 0:
        scores = CAP * (2 * tl.sigmoid(scores * (2 / CAP)) - 1)  # CAP · tanh(scores / CAP)
    if bias is not None:
        clamped = tl.minimum(tl.maximum(offset, -REACH), REACH)
        scores += tl.load(bias + head * (2 * REACH + 1) + REACH + clamped)
    if BEFORE is not None:
        is_seen = is_seen & (((offset >= -BEFORE) & (offset <= AFTER)) | (key >= own_keys)[None, :])
    return tl.where(is_seen, scores, -float("inf"))


@triton.jit
def _product(a, b):
    """a @ b, summed in float32. Tensor cores would pad a single row to 16."""
    if a.shape[0] == 1:
        product = tl.sum(tl.trans(a).to(tl.float32) * b.to(tl.float32), 0)[None, :]
    else:
        product = tl.dot(a.to(b.dtype), b, input_precision="ieee")
    return product
