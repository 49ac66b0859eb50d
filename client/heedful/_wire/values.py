"""Checks that a caller's value fits its wire type, where protobuf's complaint would be obscure.

Whether the value makes sense for a model is for the server to say.
"""

import json
import math
import numbers
import operator
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from heedful.errors import InvalidArgumentError

T = TypeVar("T")

INT32 = range(-(2**31), 2**31)
UINT64 = range(2**64)
_INLINE_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.X}


def invalid(message: str) -> InvalidArgumentError:
    return InvalidArgumentError(message, reason="INVALID_VALUE")


def wrong_type(name: str, expected: str, value: object) -> InvalidArgumentError:
    return invalid(f"{name} must be {expected}, not {type(value).__name__}")


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise invalid(
            f"{name} has a lone surrogate, U+{ord(value[error.start]):04X}, at position "
            f"{error.start}; it was probably decoded with the wrong encoding"
        ) from None
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    return float(value)


def seconds(name: str, value: object) -> float:
    timeout = number(name, value)
    if math.isnan(timeout):
        raise invalid(f"{name} must be a number of seconds, not nan")
    # A huge timeout overflows gRPC's clock and expires at once. This is 3 years.
    return min(timeout, 1e8)


def integer(name: str, value: Any, bounds: range = INT32) -> int:
    if isinstance(value, bool):
        raise wrong_type(name, "an integer", value)
    try:
        index = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    if index not in bounds:
        raise invalid(f"{name} is {index}, which is outside {bounds.start} to {bounds.stop - 1}")
    return index


def sequence(name: str, value: Any, expected: str) -> Sequence[Any]:
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, Sequence) or isinstance(items, str | bytes | bytearray):
        raise wrong_type(name, expected, items)
    return items


def integers(name: str, value: object, expected: str = "a list of integers") -> list[int]:
    items = sequence(name, value, expected)
    if set(map(type, items)) == {int} and min(items) in INT32 and max(items) in INT32:
        return list(items)  # the usual case, many times faster
    return [integer(f"{name}[{i}]", item) for i, item in enumerate(items)]


def texts(name: str, value: object, expected: str) -> list[str]:
    return [text(f"{name}[{i}]", item) for i, item in enumerate(sequence(name, value, expected))]


def pattern(name: str, value: object) -> str:
    """A regular expression's text. A compiled one gets its flags written in front of it."""
    if not isinstance(value, re.Pattern):
        return text(name, value)
    letters = "".join(letter for letter, bit in _INLINE_FLAGS.items() if value.flags & bit)
    return (f"(?{letters})" if letters else "") + text(f"the pattern of {name}", value.pattern)


def json_text(name: str, value: object) -> str:
    """JSON text as it is, or a mapping written as JSON with its keys in their order."""
    if isinstance(value, str):
        return text(name, value)
    if not isinstance(value, Mapping):
        raise wrong_type(name, "a dict or JSON text", value)
    try:
        written = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid(f"{name} cannot be written as JSON: {error}") from None
    return text(name, written)


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def terms(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise wrong_type(name, "a dict from terms to their translations", value)
    try:
        "".join(chain(value, value.values())).encode()  # checks them all at once
    except (TypeError, UnicodeError):
        for term, translation in value.items():
            text(f"{name}[{text(f'each term of {name}', term)!r}]", translation)
    return dict(value)


def choice(name: str, value: object, choices: Mapping[Any, T]) -> T:
    if isinstance(value, str | bool | np.bool_) and value in choices:
        return choices[value]
    raise invalid(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def short_names(enum: Any) -> dict[str, int]:
    """A proto enum's values by the SDK's names: "low" for PRIORITY_LOW."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return {name.removeprefix(prefix).lower(): number for name, number in enum.items() if number}


def header(name: str, value: object) -> str:
    if not re.fullmatch("[!-~]{1,128}", checked := text(name, value)):
        raise invalid(f"{name} must be 1 to 128 printable ASCII characters, with no spaces")
    return checked
