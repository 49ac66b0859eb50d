"""Starts the `heedful` command. It handles Ctrl-C before the slow imports begin."""

import os
import signal
import sys

INTERRUPTED, TERMINATED = 130, 143


def main() -> None:
    # An extension that is interrupted while it loads reports that as a broken installation.
    handler = signal.getsignal(signal.SIGINT)
    if handler is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Our errors already quote what gRPC says.
    from heedful import cli

    try:
        signal.signal(signal.SIGINT, handler)
        # As an exception, it lets the command say what it has kept.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
        cli.main(prog_name="heedful")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
