"""A real server process on free loopback ports."""

import json
import os
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from typing import Any, Self

import psutil
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "heedful_server", "--port", "0", "--metrics-port", "0"]


class Server:
    """Ready, or with `until="listening"` still loading. It is on the CPU unless told otherwise."""

    def __init__(
        self,
        *flags: object,
        env: dict[str, str] | None = None,
        command: Sequence[str] = COMMAND,
        until: str = "ready",
    ) -> None:
        self.process = subprocess.Popen(
            [*command, *map(str, flags)],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"HEEDFUL_DEVICE": "cpu"} | (env or {}),
        )
        assert self.process.stderr
        self._stderr = self.process.stderr
        self.log: list[str] = []
        try:
            said = self._wait_for(rf'{until}: grpc=(\S+) metrics=([^\s"]+)(?: http=([^\s"]+))?')
        except BaseException:  # such as Ctrl-C, which must not leave the process behind
            self.process.kill()
            raise
        self.target = said[1]
        self.http = f"http://{said[2]}"  # the metrics port
        self.metrics_url = f"{self.http}/metrics"
        self.url = f"http://{said[3]}" if said[3] else ""  # with --http-port
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.process.kill()
        self.wait()

    def wait(self) -> int:
        status = self.process.wait(60)
        self._reader.join()
        self._stderr.close()
        return status

    def processes(self) -> list[psutil.Process]:
        """The main one, which has the engine, and then the front ends."""
        main = psutil.Process(self.process.pid)
        return [main, *main.children()]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples with this name and these labels."""
        with urllib.request.urlopen(self.metrics_url) as page:
            families = text_string_to_metric_families(page.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def probe(self, path: str) -> int:
        """The HTTP status of /healthz or /readyz."""
        try:
            with urllib.request.urlopen(self.http + path) as page:
                return int(page.status)
        except urllib.error.HTTPError as error:
            return error.code

    def logged(self, **fields: object) -> list[dict[str, Any]]:
        """The lines of the log that have these fields."""
        return [line for line in map(json.loads, self.log) if fields.items() <= line.items()]

    def _wait_for(self, pattern: str) -> re.Match[str]:
        for line in self._stderr:
            self.log.append(line)
            if said := re.search(pattern, line):
                return said
        raise RuntimeError(f"the server exited with {self.process.wait()}: {''.join(self.log)}")

    def _read_log(self) -> None:
        for line in self._stderr:
            self.log.append(line)


def eventually(condition: Callable[[], object], seconds: float = 30) -> bool:
    """Whether the condition comes true. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
