"""All that the back end asks of torch.cuda."""

import gc
import timeit
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import torch
from torch import Tensor

from heedful_model.errors import DeviceLost, LoadError, OutOfDeviceMemory

Work: TypeAlias = Callable[[], None]

# cuBLAS and the driver allocate outside torch, and report in their own words.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED")


class Gpu:
    """The first visible device."""

    device = "cuda"

    def __init__(self) -> None:
        try:
            self.free_at_first = self.free_bytes()
        except RuntimeError as error:  # the first call to need the device, which may be taken
            raise LoadError(f"cannot open the GPU ({summary(error)})") from error

    def has_bfloat16(self) -> bool:
        return torch.cuda.get_device_capability() >= (8, 0)  # older cards only emulate it

    def has_triton(self) -> bool:
        return self.has_bfloat16()  # Triton too needs compute capability 8.0

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info()[0]

    def held_bytes(self) -> int:
        return torch.cuda.memory_reserved()

    def tidy(self) -> None:
        """Gives back the memory that nothing uses."""
        gc.collect()
        torch.cuda.empty_cache()

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def pinned(self, length: int, dtype: torch.dtype) -> Tensor:
        """Host memory for a copy that does not wait. Torch reuses it only once that has ended."""
        return torch.empty(length, dtype=dtype, pin_memory=True)

    def mark(self) -> Work:
        """A function that waits for what has been launched so far, and for nothing later."""
        event = torch.cuda.Event()
        event.record()
        return event.synchronize

    def seconds(self, work: Work) -> float:
        def finish() -> None:
            work()
            self.synchronize()

        return min(timeit.repeat(finish, number=1, repeat=5))

    def recorder(self) -> Callable[[Work], Work]:
        """Turns work into a graph's replay. The graphs share memory, so none may keep its own.

        They get their own stream too: a graph that is destroyed frees its stream's cuBLAS
        workspace, which another model's graphs must not be using.
        """
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

        def capture(work: Work) -> Work:
            graph = torch.cuda.CUDAGraph()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # restores the stream even if the capture cannot end
                work()  # compiling and cuBLAS's set-up cannot be captured
                with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                    work()
            graph.replay()  # the first replay is slow: it uploads the graph
            return graph.replay

        return capture

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Tells a full device and a lost one from other errors."""
        try:
            yield
        except RuntimeError as error:
            try:
                self.synchronize()  # a fatal error is returned by every later call
            except RuntimeError as lasting:
                raise DeviceLost(f"the GPU was lost: {summary(lasting)}") from error
            full = any(words in str(error) for words in _OUT_OF_MEMORY)
            if full or isinstance(error, torch.OutOfMemoryError):
                traceback.clear_frames(error.__traceback__)  # or the error holds the pass's memory
                raise OutOfDeviceMemory from error
            raise


def summary(error: BaseException) -> str:
    """One line on the first cause. Triton's errors quote source code, and torch's add advice."""
    while earlier := error.__cause__ if error.__suppress_context__ else error.__context__:
        error = earlier
    message = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: " + message.strip().partition("\n")[0]
