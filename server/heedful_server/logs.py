"""The log: a line for each event, on standard error. Writing it never holds up a call."""

import json
import logging
import os
import queue
import threading
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

_BACKLOG = 10_000  # lines that may wait for whoever reads the log


def fields(**values: object) -> dict[str, Any]:
    """The `extra` of a log call. Never give it users' text, ids or keys."""
    return {"fields": values}


def start_log(style: Literal["json", "text"]) -> None:
    handler = _BackgroundHandler()
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("heedful_server").setLevel(logging.INFO)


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
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        details = dict(getattr(record, "fields", ()))
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message is left out, since it may quote a request.
            frames = traceback.extract_tb(error.__traceback__)
            details["exception"] = type(error).__name__
            details["stack"] = [f"{at.filename}:{at.lineno} in {at.name}" for at in frames]
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **details})
        pairs = (f"{name}={json.dumps(value)}" for name, value in details.items())
        return " ".join((time, level.upper(), message, *pairs))


class _BackgroundHandler(logging.Handler):
    """If nobody reads standard error, lines are dropped, and later counted."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        self._dropped = 0
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        backlog = self._lines.qsize()
        if backlog >= _BACKLOG:
            self._dropped += 1
            return
        if self._dropped and backlog < _BACKLOG // 2:
            note = {"levelname": "WARNING", "msg": "log lines were dropped"}
            self._lines.put(self.format(logging.makeLogRecord(note | fields(lines=self._dropped))))
            self._dropped = 0
        self._lines.put(self.format(record))

    def flush(self) -> None:
        self._lines.put(written := threading.Event())
        written.wait(1)

    def _write(self) -> None:
        while True:
            line = self._lines.get()
            if isinstance(line, threading.Event):
                line.set()
                continue
            with suppress(OSError):  # a closed pipe or a full disk is no reason to stop serving
                os.write(2, f"{line}\n".encode(errors="backslashreplace"))
