"""Decides who runs. It sees only integers: rows, source tokens and cache slots."""

from collections import deque
from dataclasses import dataclass, field

from heedful_server.engine.request import Request

MAX_ROWS = 256  # of a decoder step. More would slow every stream, and gain no throughput.
STEP_TOKENS = 512  # source tokens that are encoded between two decoder steps
HEADROOM = (
    8  # steps for which every row must have slots, so that a newcomer is not preempted at once
)


@dataclass
class Plan:
    preempted: list[Request] = field(default_factory=list)  # back in the queue; release their slots
    too_large: list[Request] = field(default_factory=list)  # gone: alone, and still out of slots
    admitted: list[Request] = field(default_factory=list)  # now running; start them


class Scheduler:
    """First come, first served. When slots run out, the newest request is preempted."""

    def __init__(
        self, max_rows: int = MAX_ROWS, step_tokens: int = STEP_TOKENS, headroom: int = HEADROOM
    ) -> None:
        self.max_rows, self.step_tokens, self.headroom = max_rows, step_tokens, headroom
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []  # oldest first

    def remove(self, request: Request) -> None:
        for line in (self.running, self.waiting):
            if request in line:
                line.remove(request)

    def put_back(self, request: Request) -> None:
        self.running.remove(request)
        self.waiting.appendleft(request)

    def plan(self, free_slots: int) -> Plan:
        """Afterwards, there are slots for the next step of every running request."""
        plan: Plan = Plan()
        spare = free_slots - sum(request.generation.slots_to_step() for request in self.running)
        while spare < 0:
            request = self.running.pop()
            spare += request.generation.slots_held + request.generation.slots_to_step()
            if self.running:
                self.waiting.appendleft(request)
                plan.preempted.append(request)
            else:
                plan.too_large.append(request)
        if self.waiting and not plan.preempted:
            self._admit(plan, spare)
        return plan

    def _admit(self, plan: Plan, spare: int) -> None:
        rows, tokens = sum(request.width for request in self.running), 0
        while self.waiting:
            request = self.waiting[0]
            needed = request.generation.slots_to_start()
            if self.running:
                rows_after = rows + request.width
                if rows_after > self.max_rows or needed + self.headroom * rows_after > spare:
                    return
                if tokens and tokens + request.source_tokens > self.step_tokens:
                    return
            elif needed > spare:
                plan.too_large.append(self.waiting.popleft())
                continue
            self.running.append(self.waiting.popleft())
            plan.admitted.append(request)
            rows, tokens, spare = (
                rows + request.width,
                tokens + request.source_tokens,
                spare - needed,
            )
