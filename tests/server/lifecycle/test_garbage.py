import asyncio
import gc
import weakref

from heedful_server.lifecycle.garbage import collect_garbage_every


class Cycle:
    def __init__(self):
        self.itself = self


def test_each_reference_cycle_is_freed_without_an_automatic_collection():
    async def free_two_cycles():
        collecting = asyncio.create_task(collect_garbage_every(0.01))
        freed = []
        for name in ("first", "second"):
            gone = asyncio.Event()
            weakref.finalize(Cycle(), gone.set)
            await asyncio.wait_for(gone.wait(), 30)
            freed.append(name)
        collecting.cancel()
        return freed

    gc.disable()
    try:
        assert asyncio.run(free_two_cycles()) == ["first", "second"]
    finally:
        gc.enable()
