"""Attention maps made small enough for a page: a byte to a weight, and each head packed alone."""

import base64
import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from heedful.attention import Attention, Axes, Weights

Cells: TypeAlias = NDArray[np.intp]  # a (query, key) in each row

# Of each kind. It holds all 192 heads of BART's cross-attention, from 1,024 tokens to 142.
MOST_WEIGHTS = 30_000_000
THUMBNAIL = 40  # the most cells along each side


def averaging(layers: int, heads: int, queries: int, keys: int) -> tuple[bool, bool]:
    """Whether a map must be averaged over layers, and over heads, to fit the page."""
    return layers * queries * keys > MOST_WEIGHTS, layers * heads * queries * keys > MOST_WEIGHTS


def describe(attention: Attention | None, linked: Cells) -> list[dict[str, Any]]:
    """Cross-attention opens on the head that best shows the `linked` output and source tokens."""
    maps = attention.maps() if attention else {}
    kinds = [kind for kind in ("cross", "encoder", "decoder") if kind in maps]
    return [_describe(x, *maps[x], linked if x == "cross" else linked[:0]) for x in kinds]


def _describe(kind: str, weights: Weights, axes: Axes, linked: Cells) -> dict[str, Any]:
    mean_layers, mean_heads = averaging(*weights.shape)
    if mean_heads:
        weights = weights.mean(1, np.float32, keepdims=True)
    if mean_layers:
        weights = weights.mean(0, np.float32, keepdims=True)
    # None stands for a mean.
    layers = list(axes.layers) if len(weights) == len(axes.layers) else [None]
    heads: list[int | None] = list(axes.heads) if weights.shape[1] == len(axes.heads) else []
    add_mean = len(heads) > 1
    return {
        "kind": kind,
        "layers": layers,
        "heads": [*heads, None] if add_mean else heads or [None],
        "queries": axes.queries,
        "keys": axes.keys,
        "note": _note(axes, weights.shape),
        "first": _heaviest(weights, linked),
        "tiles": [
            [_tile(head) for head in ([*layer, layer.mean(0, np.float32)] if add_mean else layer)]
            for layer in weights
        ],
    }


def _note(axes: Axes, shape: tuple[int, ...]) -> str:
    counts = {"layers": len(axes.layers), "heads": len(axes.heads)}
    sizes = zip(counts.items(), shape, strict=False)
    means = " and ".join(f"{count} {name}" for (name, count), size in sizes if size < count)
    if not means:
        return ""
    too_large = any(averaging(*counts.values(), *shape[2:]))
    return f"Averaged over {means}" + (", as the text is long." if too_large else ".")


def _tile(weights: Weights) -> dict[str, Any]:
    """A weight is `peak * (byte / 255) ** 2`. The root keeps weak attention visible."""
    weights = weights.astype(np.float32)
    peak = float(weights.max())
    levels = np.rint(255 * np.sqrt(weights / (peak or 1))).astype(np.uint8)
    small = _shrunk(_shrunk(levels, 0), 1)
    return {
        "peak": peak,
        "levels": _base64(_deflated(levels.tobytes())),
        "thumbnail": {"width": small.shape[1], "levels": _base64(small.tobytes())},
    }


def _shrunk(levels: NDArray[np.uint8], axis: int) -> NDArray[np.uint8]:
    """Keeps the brightest of the cells that it merges, so that a thin line survives."""
    length = levels.shape[axis]
    cells = min(length, THUMBNAIL)
    return np.maximum.reduceat(levels, np.arange(cells) * length // cells, axis)


def _heaviest(weights: Weights, cells: Cells) -> tuple[int, int]:
    """The layer and head with the most weight in these cells. With none, the first."""
    rows, columns = cells.T
    totals = weights[..., rows, columns].sum(-1, np.float32)
    return divmod(int(totals.argmax()), int(totals.shape[1]))


def _deflated(data: bytes) -> bytes:
    """Maps have runs but few other repeats, so this is both smaller and faster than the default."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(data) + packer.flush()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
