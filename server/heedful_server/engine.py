"""The one thread that computes. Others reach it only through its inbox."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from heedful_model.errors import DeviceLost
from heedful_server.job import Job
from heedful_server.lane import Lane

log = logging.getLogger(__name__)


class Engine:
    """It sends no word when it dies or sticks: the watchdog sees to that."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._seconds = dict.fromkeys(lanes, 0.0)  # how much of the cores each lane has had
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.step_began: float | None = None  # None between steps
        self.failure = ""  # why the thread has ended
        threading.Thread(target=self._run, name="engine", daemon=True).start()

    def submit(self, lane: Lane, job: Job) -> None:
        self._inbox.put(partial(self._add, lane, job))

    def cancel(self, lane: Lane, job: Job) -> None:
        """Frees the job's slots before the next step."""
        self._inbox.put(partial(lane.drop, job))

    def _run(self) -> None:
        try:
            while True:
                busy = [lane for lane in self._seconds if lane.busy]
                if not busy or not self._inbox.empty():
                    self._inbox.get()()
                    continue
                lane = min(busy, key=self._seconds.__getitem__)
                self.step_began = began = time.monotonic()
                lane.step()
                self.step_began = None
                self._seconds[lane] += time.monotonic() - began
        except BaseException as error:
            log.exception("the engine crashed")
            cause = error if isinstance(error, DeviceLost) else type(error).__name__
            self.failure = f"the engine crashed: {cause}"

    def _add(self, lane: Lane, job: Job) -> None:
        if busy := [seconds for other, seconds in self._seconds.items() if other.busy]:
            # Time spent idle earns no credit, and pays off no debt.
            self._seconds[lane] = max(self._seconds[lane], min(busy))
        else:
            self._seconds = dict.fromkeys(self._seconds, 0.0)
        lane.add(job)
