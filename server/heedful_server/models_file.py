"""The values of --model, from a flag or from the lines of --models-file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from heedful._shared.encoding import encoding_of
from heedful_server.config import ModelSource

SYNTAX = "[NAME=]HUB_ID[@REVISION] | [NAME=]FOLDER"


def parse_model(value: str) -> ModelSource:
    """Raises ValueError."""
    text = value.strip()
    name, named, source = map(str.strip, text.partition("="))
    if os.path.isdir(text):  # noqa: PTH112 (Path.is_dir raises where it has no permission)
        name = source = text
    elif not named:
        name, source = text.partition("@")[0], text
    if not name or not source:
        raise ValueError(f"{value!r} is not {SYNTAX}")
    return ModelSource(name, source)


def check_names(models: Sequence[ModelSource]) -> None:
    names = [name for name, _ in models]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two models are named {twice}; give one as NAME={twice}")


def read_models(path: Path) -> tuple[ModelSource, ...]:
    """Raises ValueError, with a message that names the file."""
    try:
        data = path.read_bytes()
        lines = (re.sub(r"(^|\s)#.*", "", x) for x in data.decode(encoding_of(data)).splitlines())
        models = tuple(parse_model(line) for line in lines if line.strip())
        if not models:
            raise ValueError("it names no model")
        check_names(models)
    except (OSError, ValueError) as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise ValueError(
            f"cannot use --models-file {path}: {getattr(error, 'strerror', cause)}"
        ) from None
    return models
