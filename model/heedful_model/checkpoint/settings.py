"""A checkpoint's JSON settings, read with their types checked."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from heedful_model.checkpoint.files import read_json
from heedful_model.errors import LoadError

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    """The contents of one file, such as config.json. A null counts as left out."""

    file: str
    values: Mapping[str, Any]
    nulls: frozenset[str] = frozenset()

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(path.name, read_json(path))

    @classmethod
    def of(cls, file: str, values: Mapping[str, Any]) -> Self:
        nulls = frozenset(key for key, value in values.items() if value is None)
        return cls(file, {key: values[key] for key in values if key not in nulls}, nulls)

    def section(self, key: str) -> Self:
        """An object within the file. It is empty if it was left out."""
        values = self.values.get(key, {})
        if not isinstance(values, dict):
            raise self.refuse(key, "it must be an object")
        return self.of(f"{self.file}'s {key}", values)

    def integer(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or value < least:
            raise self.refuse(key, f"it must be an integer, {least} or more")
        return value

    def number(self, key: str, default: float) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not math.isfinite(value):
            raise self.refuse(key, "it must be a number")
        return float(value)

    def positive(self, key: str, default: float = 0) -> float:
        if (value := self.number(key, default)) <= 0:
            raise self.refuse(key, "it must be above 0")
        return value

    def flag(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self.refuse(key, "it must be true or false")
        return value

    def choice(self, key: str, default: str | None, choices: Mapping[str, T]) -> T:
        value = self.values.get(key, default)
        if not isinstance(value, str) or value not in choices:
            raise self.refuse(key, f"Heedful supports {', '.join(choices)}")
        return choices[value]

    def require(self, neutral: Mapping[str, object]) -> None:
        """Refuses switches that we do not implement, unless they have the value that we assume."""
        for key, value in neutral.items():
            if self.values.get(key, value) != value:
                raise self.refuse(key, "Heedful does not implement that")

    def refuse(self, key: str, why: str) -> LoadError:
        if key not in self.values:
            return LoadError(f"{self.file} has no {key}: {why}")
        return LoadError(f"{self.file} sets {key} to {json.dumps(self.values[key])[:80]}: {why}")
