"""All that the back end asks of torch.cuda."""

import gc
import threading
import timeit
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar, TypeAlias
from weakref import WeakSet

import torch
from torch import Tensor

from heedful_model.errors import DeviceLost, LoadError, OutOfDeviceMemory

Work: TypeAlias = Callable[[], None]

# cuBLAS and the driver allocate outside torch, and report in their own words.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED")
# While a graph is captured, no other thread may use the device: a synchronize would fail them both.
_TURN = threading.Lock()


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

        with _TURN:  # A model that is serving would be timed too.
            return min(timeit.repeat(finish, number=1, repeat=5))

    def recorder(self) -> Callable[[Work], Work]:
        """Turns work into a graph's replay."""
        return _Recorder().capture

    @contextmanager
    def turn(self) -> Iterator[None]:
        """For the work of a model that is serving. It waits while another captures a graph."""
        with _TURN, self.faults():
            yield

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


class _Recorder:
    """Captures one model's graphs. They share memory, so none may keep its own.

    They have a stream to themselves: a graph that is destroyed frees its stream's cuBLAS workspace,
    which another model's graphs must not be using. Torch hands out the same few streams in turn.
    """

    _living: ClassVar[WeakSet["_Recorder"]] = WeakSet()  # Each of a recorder's graphs keeps it.

    def __init__(self) -> None:
        taken = {other._stream.cuda_stream for other in self._living}
        streams = (torch.cuda.Stream() for _ in range(len(taken) + 1))
        if not (free := [stream for stream in streams if stream.cuda_stream not in taken]):
            raise RuntimeError(f"the graphs of {len(taken)} other models have all of the streams")
        self._stream: torch.cuda.Stream = free[0]
        self._pool = torch.cuda.graph_pool_handle()
        self._living.add(self)

    def capture(self, work: Work) -> Work:
        graph, stream = torch.cuda.CUDAGraph(), self._stream
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):  # restores the stream even if the capture cannot end
            work()  # compiling and cuBLAS's set-up cannot be captured
            capturing = torch.cuda.graph(
                graph, self._pool, stream, capture_error_mode="thread_local"
            )
            with _TURN, capturing:
                work()
        graph.replay()  # the first replay is slow: it uploads the graph
        return partial(self._replay, graph)

    def _replay(self, graph: torch.cuda.CUDAGraph) -> None:
        graph.replay()


def summary(error: BaseException) -> str:
    """One line on the first cause. Triton's errors quote source code, and torch's add advice."""
    while earlier := error.__cause__ if error.__suppress_context__ else error.__context__:
        error = earlier
    message = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: " + message.strip().partition("\n")[0]
