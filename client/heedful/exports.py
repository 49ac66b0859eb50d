"""Attention maps for other programs: NumPy's archives, and BertViz."""

import io
import sys
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from heedful.options import FilePath
from heedful.results import Attention, Axes, Weights

FORMAT, VERSION = "heedful-attention", 1
_ORIGIN = ("model", "revision", "precision")
_AXES = [axis.name for axis in fields(Axes)]


def save_npz(attention: Attention, path: FilePath) -> None:
    arrays: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    arrays |= {name: getattr(attention, name) for name in _ORIGIN}
    for kind, (weights, axes) in attention.maps().items():
        arrays |= {kind: weights} | {f"{kind}_{axis}": getattr(axes, axis) for axis in _AXES}
    # Given a name, numpy would add a suffix to it, and empty the file before it had its contents.
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    Path(path).write_bytes(archive.getbuffer())


def load_npz(path: FilePath) -> Attention:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _read(archive)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"cannot load attention maps from {path}: {error}") from None


def _read(archive: Any) -> Attention:
    if "format" not in archive or str(archive["format"]) != FORMAT:
        raise ValueError("it was not written by save_npz")
    if (version := archive["version"].tolist()) != VERSION:
        raise ValueError(f"it has format version {version}, which needs a newer Heedful")
    parts: dict[str, Any] = {name: str(archive[name]) for name in _ORIGIN}
    for kind in ("encoder", "decoder", "cross"):
        weights = axes = None
        if kind in archive:
            weights = archive[kind]
            axes = Axes(*(archive[f"{kind}_{axis}"].tolist() for axis in _AXES))
            if weights.shape[2:] != (len(axes.queries), len(axes.keys)):
                raise ValueError(f"its {kind} map does not fit its labels")
        parts |= {kind: weights, f"{kind}_axes": axes}
    return Attention(**parts)


def to_bertviz(attention: Attention) -> dict[str, Any]:
    maps = attention.maps()
    arguments: dict[str, Any] = {
        f"{kind}_attention": _by_layer(weights) for kind, (weights, _) in maps.items()
    }
    # BertViz names a step after the token that it reads, and we after the one that it produces.
    if axes := attention.cross_axes:
        arguments["encoder_tokens"] = list(axes.keys)
        arguments["decoder_tokens"] = ["<start>", *axes.queries[:-1]]
    if axes := attention.encoder_axes:
        arguments["encoder_tokens"] = list(axes.keys)
    if axes := attention.decoder_axes:
        arguments["decoder_tokens"] = list(axes.keys)
    return arguments


def _by_layer(weights: Weights) -> tuple[Any, ...]:
    layers = weights.astype(np.float32)[:, None]  # [layer, batch, head, query, key]
    # BertViz takes only torch's tensors. The SDK never imports torch, but importing BertViz does.
    torch = sys.modules.get("torch")
    return tuple(torch.from_numpy(layers) if torch else layers)
