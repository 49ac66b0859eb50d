"""A front end's full garbage collections."""

import asyncio
import gc

from heedful_server.memory import give_back_memory


def collect_garbage() -> None:
    gc.collect()
    give_back_memory()


async def collect_garbage_every(seconds: float) -> None:
    """A failed call's traceback can hold its text and maps in a reference cycle.

    Python schedules collections by the count of new objects, not by their size, so a busy process
    would keep those buffers for minutes, and an idle one for ever.
    """
    while True:
        await asyncio.sleep(seconds)
        collect_garbage()
