"""The calibration file, which `heedful calibrate` writes and the server reads."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

Head: TypeAlias = tuple[int, int]  # a decoder layer, and one of its cross-attention heads

VERSION = 1
_STEPS = ("producing", "reading")  # the step that outputs a token, and the next, whose input it is


class DecoderShape(NamedTuple):
    """What a model must share with the one that was calibrated."""

    family: str
    decoder_layers: int
    decoder_heads: int


def format_heads(shape: DecoderShape, heads: Sequence[Sequence[Head]], **origin: str | int) -> str:
    """The file's text, a field to a line. `heads` has those of each step, the best first."""
    values = {"version": VERSION} | origin | shape._asdict() | dict(zip(_STEPS, heads, strict=True))
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def parse_heads(
    values: Mapping[str, Any], shape: DecoderShape, refuse: Callable[[str, str], Exception]
) -> list[tuple[Head, ...]]:
    """The heads of each step, sorted. A bad field raises `refuse(key, why)`."""
    if type(version := values.get("version")) is not int or version != VERSION:
        raise refuse("version", f"this server reads version {VERSION} of heedful calibrate")
    for key, value in shape._asdict().items():
        if values.get(key) != value:
            raise refuse(key, f"this model's is {value}; run heedful calibrate on it")
    known = [list(head) for head in product(*map(range, shape[1:]))]
    for key in _STEPS:
        if not isinstance(listed := values.get(key), list) or any(x not in known for x in listed):
            raise refuse(key, f"it must list [layer, head] pairs from {known[0]} to {known[-1]}")
    return [tuple((i, j) for i, j in known if [i, j] in values[key]) for key in _STEPS]
