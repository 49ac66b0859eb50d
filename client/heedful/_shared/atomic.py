"""Writes files so that a path holds the old file or all of the new one, even after a power cut."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(
    path: Path, partial: Path, keep: Callable[[], bool] = lambda: False, start: int = 0
) -> Iterator[BinaryIO]:
    """Opens `partial`, which takes the place and the mode of `path` when the block ends.

    Its first `start` bytes stay. If the block fails, it is removed, unless `keep()` is true.
    """
    try:
        with partial.open("r+b" if start else "wb") as file:
            file.truncate(file.seek(start))
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        if not keep():
            partial.unlink(missing_ok=True)
        raise


def append(file: BinaryIO, data: bytes) -> None:
    """Writes past the file's buffer, in one system call. A full disk leaves none of `data`."""
    descriptor, written = file.fileno(), 0
    try:
        while written < len(data):
            written += os.write(descriptor, data[written:])
    except OSError:
        os.ftruncate(descriptor, os.lseek(descriptor, -written, os.SEEK_CUR))
        raise


def save(name: str | os.PathLike[str], data: bytes) -> None:
    """Writes a file that a user named, following links."""
    path, real = Path(name), Path(name).resolve()
    replaceable = not path.exists() or (path.is_file() and os.access(path, os.W_OK))
    if replaceable and os.access(real.parent, os.W_OK):
        with replacing(real, real.with_name(f".{uuid.uuid4().hex}.partial")) as file:
            file.write(data)
    else:  # A device is written in place. A path that is wrong or read-only raises its own error.
        path.write_bytes(data)
