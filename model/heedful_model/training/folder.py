"""The output folder. A run works in FOLDER/unfinished, and moves its model up at the end."""

import fcntl
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from heedful._shared import atomic
from heedful_model.training.recipe import TrainingError

VERSION = 1  # of the checkpoint's layout

_CHECKPOINT = "checkpoint.pt"
# Left by another model, these would be read together with ours.
_FOREIGN = ("added_tokens.json", "special_tokens_map.json", "tokenizer.json")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "unfinished"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TrainingError(f"another run is training in {self.path}") from None
            yield
        finally:
            os.close(descriptor)

    def occupied(self) -> bool:
        """Whether it holds anything but a run's work and hidden files, such as .DS_Store."""
        return any(entry != self.work and entry.name[0] != "." for entry in self.path.iterdir())

    def write(self, name: str, data: bytes) -> None:
        self.work.mkdir(exist_ok=True)
        _replace(self.work / name, data)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        data = io.BytesIO()
        torch.save({"version": VERSION, **state}, data)
        self.write(_CHECKPOINT, data.getvalue())

    def load_checkpoint(self) -> dict[str, Any] | None:
        path = self.work / _CHECKPOINT
        if not path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            version = state["version"]
        except Exception as error:  # torch.load raises many types for a damaged file
            raise TrainingError(f"{path} cannot be read as a checkpoint") from error
        if version != VERSION:
            raise TrainingError(f"{path} has version {version!r}, and this Heedful reads {VERSION}")
        return state

    def discard(self, *names: str) -> None:
        """Removes the checkpoint, and then these files of the work."""
        for name in (_CHECKPOINT, *names):
            (self.work / name).unlink(missing_ok=True)

    def publish(self, *names: str) -> None:
        """The work is removed last, so that a run that is cut short here can do it again."""
        for name in _FOREIGN:
            (self.path / name).unlink(missing_ok=True)
        for name in names:
            _replace(self.path / name, (self.work / name).read_bytes())
        self.discard(*names)
        with suppress(OSError):  # It stays if the user has put files in it.
            self.work.rmdir()


def _replace(path: Path, data: bytes) -> None:
    try:
        with atomic.replacing(path, path.with_name(f".{path.name}.partial")) as file:
            file.write(data)
    except OSError as error:
        raise TrainingError(f"cannot write {path}: {error.strerror}") from error
