"""Which heads align: from a calibration file, from one that we ship, or by default."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeAlias

from heedful_model.checkpoint.architecture import Architecture, Stack
from heedful_model.checkpoint.settings import Settings
from heedful_model.errors import LoadError

Head: TypeAlias = tuple[int, int]  # a decoder layer, and one of its cross-attention heads

VERSION = 1
SHIPPED = Path(__file__).with_name("calibrations")


@dataclass(frozen=True)
class Calibration:
    """A token meets its source twice: at the step that produces it, and at the next, as input."""

    stack: Stack
    producing: tuple[Head, ...]
    reading: tuple[Head, ...]
    calibrated: bool = True


def read_calibration(path: Path, architecture: Architecture) -> Calibration:
    """Reads what `heedful calibrate` wrote, or raises LoadError."""
    return _parse(Settings.read(path), architecture)


def usual_calibration(architecture: Architecture, hub_id: str, revision: str) -> Calibration:
    """The shipped calibration of a checkpoint on the hub, or else the default."""
    for path in sorted(SHIPPED.glob("*.json")) if revision else ():
        file = Settings.read(path)
        if file.values["model"] == hub_id or file.values["revision"] == revision:
            return _parse(file, architecture)
    return _default(architecture.decoder)


def _default(stack: Stack) -> Calibration:
    """Early layers look up the token that they read, and later ones the token to produce."""
    every = list(product(range(stack.layers), range(stack.heads)))
    early = -(-stack.layers // 3) * stack.heads
    return Calibration(stack, tuple(every[early:] or every), tuple(every[:early]), calibrated=False)


def _parse(file: Settings, architecture: Architecture) -> Calibration:
    if type(version := file.values.get("version")) is not int or version != VERSION:
        raise file.refuse("version", f"this server reads version {VERSION} of heedful calibrate")
    stack = architecture.decoder
    shape = {
        "family": architecture.family,
        "decoder_layers": stack.layers,
        "decoder_heads": stack.heads,
    }
    for key, value in shape.items():
        if file.values.get(key) != value:
            raise file.refuse(key, f"this model's is {value}; run heedful calibrate on it")
    producing, reading = _heads(file, "producing", stack), _heads(file, "reading", stack)
    if not (producing or reading):
        raise LoadError(f"{file.file} lists no heads")
    return Calibration(stack, producing, reading)


def _heads(file: Settings, key: str, stack: Stack) -> tuple[Head, ...]:
    listed = file.values.get(key)
    known = [list(head) for head in product(range(stack.layers), range(stack.heads))]
    if not isinstance(listed, list) or any(head not in known for head in listed):
        raise file.refuse(key, f"it must list [layer, head] pairs from {known[0]} to {known[-1]}")
    return tuple((layer, head) for layer, head in known if [layer, head] in listed)
