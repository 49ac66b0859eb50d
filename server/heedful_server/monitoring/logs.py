"""The log: a line for each event, on standard error. Writing it never holds up a call."""

import json
import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from select import PIPE_BUF
from typing import Literal

from heedful_server.errors import Fault

log = logging.getLogger(__name__)

_BACKLOG = 10_000  # lines that may wait for whoever reads the log
_REST = 0.02  # seconds that the writer lets lines gather, since waking it for each is costly
_WORD = re.compile(r"\w+")
_LITERAL = re.compile(r"""(?<!\w)(['"]).*?(\1(?!\w)|$)|\[[-\d, ]{8,}\]?""", re.DOTALL)
_QUOTE_NAMES = ("AttributeError", "ImportError", "ModuleNotFoundError", "NameError", "TypeError")


def log_event(level: int, message: str, fields: Mapping[str, object]) -> None:
    """Never give it users' text, ids or keys. It skips the search for its caller's line."""
    if log.isEnabledFor(level):
        log.handle(
            log.makeRecord(log.name, level, "", 0, message, (), None, extra={"fields": fields})
        )


def fault_fields(error: BaseException, private: Iterable[str] = ()) -> dict[str, object]:
    """Its message loses each word of `private`, and the strings and lists that it quotes."""
    kind, message, stack = Fault.of(error).args
    message = message[:500] if kind in _QUOTE_NAMES else _LITERAL.sub("…", message[:500])
    words = {word for text in private for word in _WORD.findall(text.casefold())}
    message = _WORD.sub(lambda word: "…" if word[0].casefold() in words else word[0], message)
    return {"exception": kind, "error": message, "stack": stack}


def start_log(style: Literal["json", "text"], *, each_call: bool = True) -> None:
    handler = _BoundedHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for package in ("heedful_server", "heedful_model"):
        logging.getLogger(package).setLevel(logging.INFO)
    if not each_call:
        log.setLevel(logging.WARNING)


def adopt_logger(name: str) -> None:
    """Makes a library that brings its own handler write through ours."""
    logger = logging.getLogger(name)
    logger.handlers.clear()
    logger.propagate = True


class _Formatter(logging.Formatter):
    def __init__(self, style: Literal["json", "text"]) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        details = dict(getattr(record, "fields", ()))
        if record.exc_info and (error := record.exc_info[1]):
            details |= fault_fields(error)
        if self._as_json:
            return json.dumps({"time": when, "level": level, "message": message, **details})
        pairs = (f"{name}={json.dumps(value)}" for name, value in details.items())
        return " ".join((when, level.upper(), message, *pairs))


class _BoundedHandler(logging.Handler):
    """If nobody reads standard error, lines are dropped, and later counted."""

    def __init__(self) -> None:
        super().__init__()
        self._lines, self._dropped = deque[bytes](), 0  # A line stays until it has been written.
        self._has_lines = threading.Event()
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if (backlog := len(self._lines)) >= _BACKLOG:
            self._dropped += 1
            return
        if self._dropped and backlog < _BACKLOG // 2:
            note = {"levelname": "WARNING", "msg": "log lines were dropped"}
            dropped, self._dropped = self._dropped, 0
            self.emit(logging.makeLogRecord(note | {"fields": {"lines": dropped}}))
        try:
            self._lines.append(f"{self.format(record)}\n".encode(errors="backslashreplace"))
        except Exception:
            self.handleError(record)
        if not self._has_lines.is_set():
            self._has_lines.set()

    def flush(self) -> None:
        until = time.monotonic() + 1
        while self._lines and time.monotonic() < until:
            time.sleep(_REST)

    def _write(self) -> None:
        """All processes share one pipe, which keeps a write whole only up to PIPE_BUF bytes."""
        while self._has_lines.wait():
            self._has_lines.clear()
            while self._lines:
                data, count = self._lines[0], 1
                while count < len(self._lines) and len(data) + len(self._lines[count]) <= PIPE_BUF:
                    data, count = data + self._lines[count], count + 1
                with suppress(OSError):  # A closed pipe or a full disk must not stop the server.
                    os.write(2, data)
                for _ in range(count):
                    self._lines.popleft()
            time.sleep(_REST)
