"""Stands in for a front end: sends a runner messages, steps it by hand, and reads its reports."""

import pickle
import time

from heedful_server.messages import Submit


def through_a_pipe(message):
    return pickle.loads(pickle.dumps(message))


class Handle:
    def __init__(self, driver, number):
        self.driver, self.id = driver, number
        self.progress, self.ending = [], None  # after each report, all the certain tokens

    def cancel(self):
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


class Driver:
    def __init__(self, runner, metrics):
        self.runner, self.metrics, self._handles = runner, metrics, []

    def send(self, task):
        self._handles.append(handle := Handle(self, len(self._handles)))
        submit = Submit(handle.id, self.runner.name, task, time.monotonic(), streams=True)
        self.runner.add(through_a_pipe(submit))
        return handle

    def step(self, times=1):
        for _ in range(times):
            self.runner.step()
            if report := through_a_pipe(self.runner.report()):
                for number, tokens in report.progress.items():
                    progress = self._handles[number].progress
                    progress.append([*(progress[-1] if progress else ()), *tokens])
                for ending in report.endings:
                    self._handles[ending.id].ending = ending

    @property
    def is_empty(self):
        return not self.runner.busy and self.runner.pool.free == self.runner.pool.capacity

    @property
    def preemptions(self):
        labels = {"model": self.runner.name}
        return self.metrics.registry.get_sample_value("heedful_preemptions_total", labels)
