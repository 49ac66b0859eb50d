"""Stands in for a front end: sends an admission messages, and steps its runner by hand."""

import math
import pickle
import time
from collections import Counter
from itertools import count

from heedful_server.engine.admission import Admission
from heedful_server.engine.request import Enqueue
from heedful_server.messages import (
    Admit,
    Decision,
    Ending,
    Forget,
    Leave,
    Origin,
    Progress,
    Shape,
    Spell,
    Submit,
)


def through_a_pipe(message):
    return pickle.loads(pickle.dumps(message))


class Handle:
    def __init__(self, driver, number, call):
        self.driver, self.id, self.call = driver, number, call
        self.progress, self.ending = [], None  # after each report, all the certain tokens
        self.sent_at, self.ended_at = driver.clock(), None

    def cancel(self):
        self.driver.tell(Leave(self.driver.runner.key, self.call))

    def outcome(self):
        """Steps the whole batch until this request ends."""
        while not self.ending:
            assert self.driver.runner.busy
            self.driver.step(seconds=math.inf)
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

    def __init__(
        self, runner, maps, metrics, clock=time.monotonic, capacity=1024, max_bytes=1 << 30
    ):
        self.runner, self.maps, self.metrics, self.clock = runner, maps, metrics, clock
        self._numbers, self._news = count(), []
        self._handles, self._calls = {}, {}  # by number; each call's handles
        self.admission = Admission(
            runner, capacity, max_bytes, self._to_engine, lambda _, x: self._news.append(x), clock
        )

    def send(self, task, caller="test", **options):
        return self.send_call([task], caller, **options)[0]

    def send_call(self, tasks, caller="test", *, streams=True, size=100, **origin):
        """One call of these requests. Gives a handle for each."""
        key, call = self.runner.key, next(self._numbers)
        origin = Origin(
            **{"front_end": 0, "call": call, "caller": caller, "arrived": self.clock()} | origin
        )
        handles = self._calls[call] = [Handle(self, next(self._numbers), call) for _ in tasks]
        self._handles |= {handle.id: handle for handle in handles}
        submits = [
            Submit(key, call, handle.id, task, self.clock(), streams and len(tasks) == 1)
            for handle, task in zip(handles, tasks, strict=True)
        ]
        self.tell(Admit(key, origin, size, Counter(map(Shape.of, tasks))), *submits)
        return handles

    def send_more(self, first, task):
        """Another request of the same call, as repair sends."""
        self._calls[first.call].append(handle := Handle(self, next(self._numbers), first.call))
        self._handles[handle.id] = handle
        self.tell(Submit(self.runner.key, first.call, handle.id, task, self.clock()))
        return handle

    def tell(self, *messages):
        for message in through_a_pipe(messages):
            self.admission.receive(message)
        self._read_news()

    def step(self, times=1, seconds=0):
        for _ in range(times):
            self.runner.step(seconds)
            if report := self.runner.reporter.take():
                self.admission.report(report)
                self._read_news()

    def _to_engine(self, message):
        if isinstance(message, Enqueue):
            self.runner.add(message)
        elif isinstance(message, Spell):
            self.runner.masks.learn(message.vocabulary, message.spellings)
        else:
            self.maps.release(message.id)
            self.runner.cancel(message.id)

    def _read_news(self):
        self.admission.fill_queue()
        news, self._news = through_a_pipe(self._news), []
        for message in news:
            match message:
                case Progress(number, start, tokens):
                    progress = self._handles[number].progress
                    progress.append([*(progress[-1][:start] if progress else ()), *tokens])
                case Decision(call, refusal):
                    for handle in self._calls[call]:
                        self._end(Ending(handle.id, refusal))
                case Ending():
                    self._end(message)

    def _end(self, ending):
        handle = self._handles[ending.id]
        handle.ending, handle.ended_at = ending, self.clock()
        if not self.keeps_maps:
            self.tell(Forget(self.runner.key, ending.id))
            if all(other.ending for other in self._calls[handle.call]):
                handle.cancel()

    @property
    def used_slots(self):
        return self.runner.decoder.slots - self.runner.decoder.searches.free_slots

    @property
    def is_empty(self):
        while self.runner.busy and not self.runner.requests:  # a pass that nobody waits for
            self.step()
        decoder = self.runner.decoder
        has_all = not self.used_slots and decoder.searches.free_rows == decoder.max_rows
        return has_all and not (self.runner.busy or self.admission.ledger.calls)

    @property
    def preemptions(self):
        [counter] = self.metrics.preemptions.collect()
        return sum(x.value for x in counter.samples if x.name.endswith("_total"))
