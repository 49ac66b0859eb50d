"""The real server, on a back end that misbehaves on request. Run as a script, it is that server."""

import os
import sys
import time
from pathlib import Path

from heedful_model.errors import DeviceLost

# Sources that make the engine wait for the gate to open, raise, or lose its device.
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


def start_runner(*arguments):
    wait_for_gate()
    runner = real_start(*arguments)
    misbehave(runner.model.backend)
    runner.decoder.stepper = None  # so that every pass goes through `decode`
    return runner


def misbehave(backend):
    encode, decode, countdown = backend.encode, backend.decode, []

    def faulty_encode(batch, states=None):
        tokens = list(batch.tokens)
        runs = [tokens[start : start + len(WAIT)] for start in range(len(tokens))]
        if WAIT in runs:  # in its second step, when the front end knows that it is running
            countdown[:] = [wait_for_gate, lambda: None]
        if RAISE in runs:
            raise KeyError(SECRET)
        if LOSE_DEVICE in runs:
            raise DeviceLost("the GPU fell off the bus")
        return encode(batch, states)

    def faulty_decode(*arguments):
        if countdown:
            countdown.pop()()
        return decode(*arguments)

    backend.encode, backend.decode = faulty_encode, faulty_decode


if __name__ == "__main__":
    from heedful_server import cli
    from heedful_server.engine import loading

    real_start, loading.start_runner = loading.start_runner, start_runner
    cli.main()
