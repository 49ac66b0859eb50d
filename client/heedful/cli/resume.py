"""The state from which --resume goes on: FILE.partial.state, beside FILE.partial.

It is JSON Lines. The first line describes the job, and each other line a record of the output.
A record counts as finished only if the partial file has it, with the right checksum. So either
file may be cut short at any byte, and neither needs to be synced.
"""

import hashlib
import io
import json
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import click

from heedful._shared import atomic
from heedful.cli import outcomes
from heedful.cli.outcomes import Outcome
from heedful.cli.writing import Partial, create_partial, note

VERSION = 1
Job: TypeAlias = dict[str, Any]


def describe_job(file: io.BufferedReader, flags: dict[str, Any]) -> Job:
    """What must be the same for a run to go on. `flags` are those that bear on the output."""
    start = file.tell()
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(start)
    given = {name: value for name, value in flags.items() if value is not None}
    return {"version": VERSION, "input": f"{digest}+{start}", "flags": given}


class State:
    """The open state of one partial file."""

    def __init__(self, partial: Path, file: BinaryIO) -> None:
        self.partial, self._file = Partial(partial), file
        self.records = 0  # those that earlier runs finished
        self._origin: str | None = None  # of their last output, until this run has made one

    def begin(self, job: Job) -> None:
        self._file.truncate(0)
        self._write(job)

    def recover(self) -> None:
        """Counts the records that both files have, and drops what follows them."""
        size, end = 0, self._rewind()
        with self.partial.path.open("rb") as output, suppress(ValueError, LookupError, TypeError):
            for line in self._file:
                entry = json.loads(line)
                data = output.read(entry["bytes"])
                if not line.endswith(b"\n") or zlib.crc32(data) != entry["crc32"]:
                    break
                self.records, size, end = self.records + 1, size + len(data), end + len(line)
        self._file.truncate(end)
        self.partial = self.partial._replace(size=size)

    def finished(self) -> Iterator[tuple[Outcome, int | None]]:
        """Each outcome of the earlier runs, in brief, with its line."""
        self._rewind()
        for entry in map(json.loads, self._file):
            outcome = outcomes.from_brief(entry["outcome"])
            self._origin = outcomes.origin_of(outcome) or self._origin
            yield outcome, entry["line"]

    def add(self, outcome: Outcome, line: int | None, text: str) -> None:
        """Comes before `text` is written to the partial file."""
        if self._origin and (origin := outcomes.origin_of(outcome)):
            if origin != self._origin:
                raise _Refusal(self.partial.path, f"it came from {self._origin}, not {origin}")
            self._origin = None
        data = text.encode()
        written = {"line": line, "bytes": len(data), "crc32": zlib.crc32(data)}
        self._write(written | {"outcome": outcomes.in_brief(outcome)})

    def _rewind(self) -> int:
        """To the first record, whose offset it returns."""
        self._file.seek(0)
        return len(self._file.readline())

    def _write(self, entry: dict[str, Any]) -> None:
        atomic.append(self._file, json.dumps(entry, default=outcomes.plain).encode() + b"\n")


@contextmanager
def open_state(path: Path, job: Job, resume: bool) -> Iterator[State]:
    """For the output `path`. The state lasts as long as its partial file does."""
    earlier = _earlier_run(path, job) if resume else None
    partial = earlier or create_partial(path).path
    with ExitStack() as stack:
        file = stack.enter_context(_state_of(partial).open("a+b"))
        _lock(file, partial)
        stack.callback(_finish, file, partial)
        state = State(partial, file)
        if earlier:
            state.recover()
        else:
            shutil.copymode(path if path.exists() else partial, file.name)  # It holds the texts.
            state.begin(job)
        if state.records:
            note(f"Resuming after the {state.records:,} lines in {partial}")
        elif resume:
            note("There is nothing to resume, so the run starts at the beginning.")
        yield state


def _finish(file: BinaryIO, partial: Path) -> None:
    file.close()
    if not partial.exists():
        _state_of(partial).unlink(missing_ok=True)
    elif not isinstance(sys.exception(), _Refusal):
        note("To go on, run the same command with --resume.")


def _earlier_run(path: Path, job: Job) -> Path | None:
    """The longest partial file of this job. If all are of other jobs, that is an error."""
    name = re.compile(re.escape(path.name) + r"\.partial\d*")
    partials = [x for x in path.parent.glob("*.partial*") if name.fullmatch(x.name) and x.is_file()]
    partials.sort(key=lambda partial: -partial.stat().st_size)
    obstacles = {partial: _obstacle(partial, job) for partial in partials}
    for partial, obstacle in obstacles.items():
        if not obstacle:
            return partial
    for partial, obstacle in obstacles.items():
        if obstacle and partial.stat().st_size:
            raise _Refusal(partial, obstacle)
    return None


def _obstacle(partial: Path, job: Job) -> str | None:
    try:
        with _state_of(partial).open("rb") as file:
            saved = json.loads(file.readline())
        if saved["version"] != VERSION:
            return f"its state has version {saved['version']}, and this command reads {VERSION}"
        if saved["input"] != job["input"]:
            return "the input has changed"
        old, new = saved["flags"], job["flags"]
        changed = [f"--{x.replace('_', '-')}" for x in old | new if old.get(x) != new.get(x)]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return f"{_state_of(partial).name} is missing or damaged"
    return f"it was made with a different {', '.join(changed)}" if changed else None


def _state_of(partial: Path) -> Path:
    return partial.with_name(f"{partial.name}.state")


def _lock(file: BinaryIO, partial: Path) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise click.ClickException(f"another run is still writing {partial}") from None
        except OSError:
            pass  # Some network file systems have no locks.


class _Refusal(click.ClickException):
    def __init__(self, partial: Path, cause: str) -> None:
        super().__init__(f"cannot resume {partial}: {cause}. To start again, leave out --resume.")
