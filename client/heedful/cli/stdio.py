"""Replaces closed standard streams, and sets the output's encoding."""

import io
import os
import sys
from pathlib import Path
from typing import Any, NoReturn


class _ClosedInput(io.RawIOBase):
    """Raises when read. If it read as empty, the run would empty the user's output file."""

    def readable(self) -> bool:
        return True

    def fileno(self) -> NoReturn:
        raise OSError("standard input is closed, so there is nothing to read")

    def readinto(self, _: Any) -> NoReturn:
        self.fileno()


def prepare_standard_streams() -> None:
    # Python leaves None for a stream that was closed, as by `<&-`.
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(_ClosedInput()))
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal shows what it can.
        if not sys.stdout.isatty():  # Files and pipes get the same bytes on any system.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
