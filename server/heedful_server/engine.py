"""The one thread that computes. Others reach it only through its inbox."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from heedful_server.errors import Unavailable
from heedful_server.job import Finished, Job
from heedful_server.lane import Lane

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, lanes: Sequence[Lane], on_crash: Callable[[], None]) -> None:
        self._seconds = dict.fromkeys(lanes, 0.0)  # how much of the cores each lane has had
        self._on_crash = on_crash
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running = True
        self._lock = threading.Lock()  # held while `_running` is read or cleared
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    def submit(self, lane: Lane, job: Job) -> None:
        """The job will get Finished, unless it is cancelled."""
        with self._lock:
            if self._running:
                self._inbox.put(partial(self._add, lane, job))
                return
        job.notify(Finished(_stopped()))

    def cancel(self, lane: Lane, job: Job) -> None:
        """Frees the job's slots before the next step."""
        self._inbox.put(partial(lane.drop, job))

    def stop(self) -> None:
        """Fails what is unfinished, and returns once the thread has ended."""
        self._inbox.put(self._halt)
        self._thread.join()

    def _run(self) -> None:
        try:
            while self._running:
                busy = [lane for lane in self._seconds if lane.busy]
                if not busy or not self._inbox.empty():
                    self._inbox.get()()
                    continue
                lane = min(busy, key=self._seconds.__getitem__)
                began = time.monotonic()
                lane.step()
                self._seconds[lane] += time.monotonic() - began
        except Exception:
            log.exception("the engine crashed")
            self._halt()
            self._on_crash()
        while not self._inbox.empty():
            self._inbox.get()()
        for lane in self._seconds:
            for job in lane.jobs:
                job.notify(Finished(_stopped()))

    def _add(self, lane: Lane, job: Job) -> None:
        if not lane.busy:  # time spent idle earns no credit
            others = (seconds for other, seconds in self._seconds.items() if other.busy)
            self._seconds[lane] = min(others, default=0.0)
        lane.add(job)

    def _halt(self) -> None:
        with self._lock:
            self._running = False


def _stopped() -> Unavailable:
    return Unavailable("STOPPED", "the server stopped before it finished this request")
