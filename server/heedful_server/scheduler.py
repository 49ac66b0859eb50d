"""Decides who runs. It sees only integers: rows, source tokens and cache slots."""

from collections import deque
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

MAX_ROWS = 256  # of a decoder step. More would slow every stream, and gain no throughput.
STEP_TOKENS = 512  # source tokens that are encoded between two decoder steps
HEADROOM = 8  # steps for which every row must have slots, lest a newcomer be thrown out at once


class Schedulable(Protocol):
    @property
    def width(self) -> int:
        """The most rows that it puts in a step."""

    @property
    def source_tokens(self) -> int: ...

    @property
    def slots_held(self) -> int: ...

    def slots_to_start(self) -> int: ...

    def slots_to_step(self) -> int: ...


J = TypeVar("J", bound=Schedulable)


@dataclass
class Plan(Generic[J]):
    preempted: list[J] = field(default_factory=list)  # back in the queue; release their slots
    too_large: list[J] = field(default_factory=list)  # gone: alone, and still out of slots
    admitted: list[J] = field(default_factory=list)  # now running; start them


class Scheduler(Generic[J]):
    """First come, first served. When slots run out the newest gives way, so the oldest ends."""

    def __init__(
        self, max_rows: int = MAX_ROWS, step_tokens: int = STEP_TOKENS, headroom: int = HEADROOM
    ) -> None:
        self.max_rows, self.step_tokens, self.headroom = max_rows, step_tokens, headroom
        self.waiting: deque[J] = deque()
        self.running: list[J] = []  # oldest first

    def remove(self, job: J) -> None:
        (self.running if job in self.running else self.waiting).remove(job)

    def put_back(self, job: J) -> None:
        self.running.remove(job)
        self.waiting.appendleft(job)

    def plan(self, free_slots: int) -> Plan[J]:
        """Afterwards, there are slots for the next step of every running job."""
        plan: Plan[J] = Plan()
        spare = free_slots - sum(job.slots_to_step() for job in self.running)
        while spare < 0:
            job = self.running.pop()
            spare += job.slots_held + job.slots_to_step()
            if self.running:
                self.waiting.appendleft(job)
                plan.preempted.append(job)
            else:
                plan.too_large.append(job)
        if self.waiting and not plan.preempted:
            self._admit(plan, spare)
        return plan

    def _admit(self, plan: Plan[J], spare: int) -> None:
        rows, tokens = sum(job.width for job in self.running), 0
        while self.waiting:
            job = self.waiting[0]
            needed = job.slots_to_start()
            if self.running:
                rows_after = rows + job.width
                if rows_after > self.max_rows or needed + self.headroom * rows_after > spare:
                    return
                if tokens and tokens + job.source_tokens > self.step_tokens:
                    return
            elif needed > spare:
                plan.too_large.append(self.waiting.popleft())
                continue
            self.running.append(self.waiting.popleft())
            plan.admitted.append(job)
            rows, tokens, spare = rows + job.width, tokens + job.source_tokens, spare - needed
