"""Starts the `heedful` command. It handles Ctrl-C before the slow imports begin."""

import os
import signal
import sys

INTERRUPTED = 130


def main() -> None:
    # An extension that is interrupted while it loads reports that as a broken installation.
    handler = signal.getsignal(signal.SIGINT)
    if handler is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Our errors already quote what gRPC says.
    from heedful import cli

    try:
        signal.signal(signal.SIGINT, handler)
        cli.main(prog_name="heedful")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
