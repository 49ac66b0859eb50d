"""Frozen dataclasses whose fields are built when they are first read.

Most callers read one or two fields of a result, and building them all costs more than the call.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

Readers: TypeAlias = Mapping[str, Callable[[Any], object]]  # by field: from a message to its value
L = TypeVar("L", bound="Lazy")


class _Plain:
    pass


_DICT = vars(_Plain)["__dict__"]  # gets and sets an instance's dict as it is, finished or not


class Lazy(_Plain):
    """The base of such a dataclass. No field may have a default, which would hide its reader."""

    if not TYPE_CHECKING:  # Type checkers should go on rejecting unknown attributes.

        def __getattr__(self, name):
            state = _DICT.__get__(self)
            readers, message = state.get("_unread", ((), None))
            if name in readers:
                return state.setdefault(name, readers[name](message))
            declared = self.__dataclass_fields__.get(name)
            if declared and callable(declared.default_factory):  # pickled before it had the field
                return state.setdefault(name, declared.default_factory())
            return object.__getattribute__(self, name)

        def __getstate__(self):
            """Builds every field and lets go of the message, for `vars`, pickle and copy."""
            state = _DICT.__get__(self)
            if "_unread" in state:
                state = {one.name: getattr(self, one.name) for one in fields(self)} | state
                del state["_unread"]
                _DICT.__set__(self, state)
            return state

        __dict__ = property(__getstate__, _DICT.__set__)


def lazily(kind: type[L], readers: Readers, message: object, known: dict[str, object]) -> L:
    """An instance that takes `known` for its dict, and reads the other fields from `message`."""
    instance = object.__new__(kind)
    known["_unread"] = readers, message
    _DICT.__set__(instance, known)
    return instance
