"""A private server: a child process that listens in a folder that only this user may enter."""

import asyncio
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Generic, Protocol, TypeAlias, TypeVar

from heedful._display.terminal import printable
from heedful._wire import values
from heedful.errors import InvalidArgumentError, UnavailableError
from heedful.options import FilePath

log = logging.getLogger("heedful.server")

Models: TypeAlias = FilePath | Sequence[FilePath]

# Flags that would open the server to others, or that launching sets itself.
_RESERVED = (
    *("host", "port", "http_port", "metrics_port", "allow_origin", "front_ends", "private_socket"),
    *("api_key_file", "tls_cert", "tls_key", "tls_client_ca", "log_format", "models_file"),
)
# A socket's path may have about 100 bytes, and gRPC cannot dial one with a comma.
_FIT_FOR_SOCKET = re.compile(r"/[\w./-]{0,60}", re.ASCII)
_STOP_SECONDS = 5
_USAGE_ERROR = 2  # the exit status
# The hub's library draws a bar for each file. It says "9.0M/242M", or "9.0MB /  242MB" over Xet.
_BAR = re.compile(r"\| +[\d.]+[kMG]?[B/]")
_WEIGHTS_BAR = re.compile(
    r"([\w-]+\.(?:safetensors|bin)): .*\| +([\d.]+[kMG]?)B? ?/ *([\d.]+[kMG])", re.ASCII
)


class _Client(Protocol):
    _endpoint: Any

    def close(self) -> Any: ...


C = TypeVar("C", bound=_Client)


class PrivateServer:
    """It starts at once. It stops with `stop`, or when this object or this process is gone."""

    def __init__(self, models: Models, flags: Mapping[str, object]) -> None:
        arguments = list(_arguments(models, flags))
        is_fit = _FIT_FOR_SOCKET.fullmatch(tempfile.gettempdir())
        folder = tempfile.mkdtemp(prefix="heedful-", dir=None if is_fit else "/tmp")
        path = Path(folder, "socket")
        self._target = f"unix:{path}"
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "heedful_server", f"--private-socket={path}", *arguments],
            stdin=subprocess.PIPE,  # The server exits when this closes.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=_environment(),
            start_new_session=True,  # Ctrl-C in a notebook or a shell is for the caller alone.
        )
        self.stop: Callable[[], object] = weakref.finalize(
            self, _stop, process, folder, os.getpid()
        )
        assert process.stderr
        self._log = _Log(process.stderr)
        self._log.start()

    def connect(self, make: Callable[[str], C]) -> C:
        """Returns the client once the server is ready, or else raises with its last words."""
        try:
            client = make(self._target)
            client._endpoint.server = self  # Its streams may outlive the client, but not this.
            self._log.settled.wait()
            if not self._log.is_ready:
                status = self._process.wait()
                cause = self._log.last_words or f"it exited with {status}"
                kind = InvalidArgumentError if status == _USAGE_ERROR else UnavailableError
                raise kind(f"the server did not start: {cause}", reason="LAUNCH_FAILED")
        except BaseException:
            self.stop()
            raise
        return client


class Launching(Generic[C]):
    """Await it for the client, or use it in `async with`."""

    def __init__(self, start: Callable[[], PrivateServer], make: Callable[[str], C]):
        self._start, self._make = start, make

    def __await__(self) -> Generator[Any, None, C]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> C:
        server = self._start()
        try:
            self._client = await asyncio.to_thread(server.connect, self._make)
        except asyncio.CancelledError:
            await asyncio.to_thread(server.stop)
            raise
        return self._client

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()


class _Log(threading.Thread):
    """Reads the server's standard error: JSON lines, progress bars, and why it exits."""

    def __init__(self, lines: IO[str]) -> None:
        super().__init__(name="heedful-server", daemon=True)
        self.settled, self.is_ready, self.last_words = threading.Event(), False, ""
        self._lines, self._shown, self._shown_at = lines, "", 0.0

    def run(self) -> None:
        with self._lines:
            for line in filter(None, map(str.strip, self._lines)):
                if line.startswith('{"time"'):
                    with suppress(ValueError):
                        self._relay(json.loads(line))
                elif found := _WEIGHTS_BAR.search(line):
                    with suppress(OSError, ValueError, AttributeError):  # There may be no stderr.
                        self._show_progress(*found.groups())
                elif not _BAR.search(line):
                    self.last_words = line.removeprefix("heedful-server: ")
        self.settled.set()

    def _relay(self, entry: dict[str, Any]) -> None:
        level = logging.getLevelNamesMapping().get(entry["level"].upper(), logging.ERROR)
        about = "".join(f" {x}={entry[x]}" for x in ("exception", "error", "stack") if x in entry)
        log.log(
            logging.DEBUG if level == logging.INFO else level, printable(entry["message"] + about)
        )
        if entry["message"].startswith("ready: "):
            self.is_ready = True
            self.settled.set()

    def _show_progress(self, file: str, done: str, total: str) -> None:
        """A terminal has one line that changes, and anything else a line every few seconds."""
        text = f"Downloading the model: {done}B of {total}B ({file})"
        is_terminal = sys.stderr.isatty()
        is_due = is_terminal or done == total or time.monotonic() > self._shown_at + 3
        if is_due and text != self._shown:
            self._shown, self._shown_at = text, time.monotonic()
            end = "\r" if is_terminal and done != total else "\n"
            print(text + "\x1b[K" * is_terminal, end=end, file=sys.stderr, flush=True)


def _arguments(models: Models, flags: Mapping[str, object]) -> Iterator[str]:
    if reserved := next((name for name in flags if name in _RESERVED), None):
        raise values.invalid(f"a launched server is private, and takes no {reserved}")
    for model in models if isinstance(models, list | tuple) and models else [models]:
        if not isinstance(model, str | os.PathLike):
            raise values.wrong_type("model", "a hub id, a folder, or a list of them", model)
        yield f"--model={os.fspath(model)}"
    for name, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                yield f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"


def _environment() -> dict[str, str]:
    """The server's other variables hold, such as HEEDFUL_DEVICE."""
    others = {f"HEEDFUL_{name.upper()}" for name in (*_RESERVED, "alignment")}
    kept = {name: value for name, value in os.environ.items() if name not in others}
    # The hub's library draws its bars into a pipe only with this position.
    bars = {"HF_HUB_DISABLE_PROGRESS_BARS": "0", "TQDM_POSITION": "-1"}
    return bars | kept | {"HEEDFUL_LOG_FORMAT": "json", "HEEDFUL_DRAIN_SECONDS": "0"}


def _stop(process: "subprocess.Popen[str]", folder: str, owner: int) -> None:
    if os.getpid() != owner:  # A fork does not own the server.
        return
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    assert process.stdin
    process.stdin.close()
    shutil.rmtree(folder, ignore_errors=True)
