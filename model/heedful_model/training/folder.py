"""The output folder. A run works in FOLDER/unfinished, and hands its model over at the end."""

import fcntl
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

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
        """Whether it holds anything but a run's work. File managers leave hidden files."""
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
        except Exception as error:  # torch names no one kind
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
        with suppress(OSError):  # what else is in there is the user's
            self.work.rmdir()


def _replace(path: Path, data: bytes) -> None:
    """The path holds the old file or all of the new one, even after a power cut."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise TrainingError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
