"""Ends a private server when the program that launched it has gone, however that ended."""

import os
import select
import threading
from contextlib import suppress
from pathlib import Path

from heedful_server.config import TICK_SECONDS


def exit_with_parent(socket: Path) -> None:
    """The parent holds our standard input open, but so may its forks, so its id is watched too.

    Linux's signal on a parent's death would come when the thread that started us ends.
    """
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent and not select.select([0], [], [], TICK_SECONDS)[0]:
            pass
        with suppress(OSError):
            socket.unlink(missing_ok=True)
            socket.parent.rmdir()
        os._exit(0)  # The front end exits when its link to us closes.

    threading.Thread(target=watch, name="parent", daemon=True).start()
