"""The real server, on a back end that misbehaves on request. Run as a script, it is that server."""

import os
import sys
import time
from pathlib import Path

# Sources that make the encoder wait for the gate to open, raise, or lose its device.
WAIT, RAISE, LOSE_DEVICE = ([7, 7, 7, last, 1] for last in (4, 5, 6))
SECRET = "a text that the exception quotes"


def faulty(gate, *flags, **options):
    """While the file `gate` exists, models do not load and WAIT holds up the engine."""
    from benchmarks.harness.server import COMMAND, Server

    command = [sys.executable, "-P", __file__, *COMMAND[3:]]
    return Server(*flags, command=command, env={"GATE": str(gate)}, **options)


def wait_for_gate():
    while Path(os.environ["GATE"]).exists():
        time.sleep(0.01)


def load(config, metrics):
    wait_for_gate()
    service = real_load(config, metrics)
    for served in service.models.values():
        served.model.backend.encode = misbehaving(served.model.backend.encode)
    return service


def misbehaving(encode):
    from heedful_model.errors import DeviceLost

    def replacement(batch):
        tokens = list(batch.tokens)
        runs = [tokens[start : start + len(WAIT)] for start in range(len(tokens))]
        if WAIT in runs:
            wait_for_gate()
        if RAISE in runs:
            raise KeyError(SECRET)
        if LOSE_DEVICE in runs:
            raise DeviceLost("the GPU fell off the bus")
        return encode(batch)

    return replacement


if __name__ == "__main__":
    from heedful_server import cli, lifecycle

    real_load, lifecycle._load = lifecycle._load, load
    cli.main()
