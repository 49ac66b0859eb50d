"""A real server process on free loopback ports."""

import os
import re
import subprocess
import sys
import threading
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "heedful_server", "--port", "0", "--metrics-port", "0"]


class Server:
    def __init__(self, *flags, env=None, command=COMMAND):
        self.process = subprocess.Popen(
            [*command, *map(str, flags)],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )
        self.log = []
        for line in self.process.stderr:
            self.log.append(line)
            if ready := re.search(r"ready: grpc=(\S+) metrics=(\S+)", line):
                break
        else:
            raise RuntimeError(f"the server exited with {self.process.wait()}: {''.join(self.log)}")
        self.target = ready[1]
        self.http = f"http://{ready[2]}"
        self.metrics_url = f"{self.http}/metrics"
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(60)
        self._reader.join()
        self.process.stderr.close()
        return status

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        with urllib.request.urlopen(self.metrics_url) as page:
            families = text_string_to_metric_families(page.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)


def eventually(condition, seconds=30):
    """Whether the condition comes true. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
