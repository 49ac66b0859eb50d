"""Stands in for a front end: sends a runner messages, steps it by hand, and reads its reports."""

import pickle
import time

from heedful_server.messages import Origin, Submit


def through_a_pipe(message):
    return pickle.loads(pickle.dumps(message))


class Handle:
    def __init__(self, driver, number):
        self.driver, self.id = driver, number
        self.progress, self.ending = [], None  # after each report, all the certain tokens
        self.sent_at, self.ended_at = driver.clock(), None

    def cancel(self):
        self.driver.maps.release(self.id)
        self.driver.runner.cancel(self.id)

    def outcome(self):
        """Steps the whole batch until this request ends."""
        while not self.ending:
            assert self.driver.runner.busy
            self.driver.step()
        if isinstance(self.ending.outcome, Exception):
            raise self.ending.outcome
        return self.ending.outcome

    def tokens(self):
        return list(self.outcome().outputs[0].token_ids)

    def latency(self):
        self.outcome()
        return self.ended_at - self.sent_at

    @property
    def reason(self):
        """Why it was refused, if it has been."""
        return getattr(self.ending and self.ending.outcome, "reason", None)


class Driver:
    keeps_maps = False  # or else it says at once that they have been sent

    def __init__(self, runner, maps, metrics, clock=time.monotonic):
        self.runner, self.maps, self.metrics, self.clock = runner, maps, metrics, clock
        self.pool, self._handles = runner.decoder.pool, []

    def send(self, task, caller="test", *, streams=True, refusable=True, **origin):
        self._handles.append(handle := Handle(self, number := len(self._handles)))
        origin = Origin(**{"front_end": 0, "call": str(number), "caller": caller} | origin)
        submit = Submit(number, self.runner.key, task, origin, self.clock(), streams, refusable)
        self.runner.add(through_a_pipe(submit))
        self._read_reports()
        return handle

    def step(self, times=1):
        for _ in range(times):
            self.runner.step()
            self._read_reports()

    def _read_reports(self):
        for report in map(through_a_pipe, self.runner.reporter.take()):
            for number, tokens in report.progress.items():
                progress = self._handles[number].progress
                progress.append([*(progress[-1] if progress else ()), *tokens])
            for ending in report.endings:
                handle = self._handles[ending.id]
                handle.ending, handle.ended_at = ending, self.clock()
                if not self.keeps_maps:
                    self.maps.release(ending.id)

    @property
    def is_empty(self):
        while self.runner.busy and not self.runner.requests:  # a pass that nobody waits for
            self.step()
        table = self.runner.decoder.table
        has_all = (self.pool.free, table.free_rows) == (self.pool.capacity, len(table.request))
        return has_all and not self.runner.busy

    @property
    def preemptions(self):
        [counter] = self.metrics.preemptions.collect()
        return sum(x.value for x in counter.samples if x.name.endswith("_total"))
