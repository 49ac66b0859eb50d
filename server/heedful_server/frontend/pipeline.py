"""A request's way through the front end: admit, parse, submit, and write the result."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.resolve import given_together
from heedful_model.decoding.task import Outcome, Task
from heedful_server.errors import UnknownModel
from heedful_server.frontend.call import Call
from heedful_server.frontend.catalog import Catalog
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.journal import Journal
from heedful_server.frontend.languages import model_for
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.results import Reply, is_slow_to_write, write_result
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.frontend.workers import Workers
from heedful_server.messages import Ending
from heedful_server.monitoring.metrics import Metrics, series

T = TypeVar("T")
OnProgress: TypeAlias = Callable[[Sequence[int]], Awaitable[None]]

# A smaller request is parsed in less time than handing it to a thread would take.
_SMALL_REQUEST_BYTES = 1024
# A larger one may take seconds, and waits for a thread that ordinary ones never need.
_LARGE_REQUEST_BYTES = 64 * 1024


class Pipeline:
    def __init__(self, catalog: Catalog, engine: EngineClient, metrics: Metrics) -> None:
        self._catalog, self._engine = catalog, engine
        self.metrics, self.journal = metrics, Journal(metrics)
        self._quick, self._slow = Workers("quick", 3), Workers("slow", 1)
        self.splitting = Workers("documents", 1)

    @property
    def models(self) -> Mapping[str, ServedModel]:
        return self._catalog.models

    def find(self, name: str, how: pb.InputOptions | None = None) -> ServedModel:
        """With no name, the languages in a request's `input` choose, or else it is the default."""
        if not name and how and how.target_language:
            return model_for(self.models.values(), how)
        if name and name not in self.models:
            known = ", ".join(self.models)
            raise UnknownModel("UNKNOWN_MODEL", f"model {name[:80]!a} is not served; try {known}")
        return self.models[name or next(iter(self.models))]

    async def parse(self, call: Call, size: int, work: Callable[[], T]) -> T:
        """Does work whose time grows with `size`, the bytes that it reads."""
        if size <= _SMALL_REQUEST_BYTES:
            return work()
        workers = self._quick if size <= _LARGE_REQUEST_BYTES else self._slow
        return await workers.run(call.origin, work)

    async def run(
        self,
        call: Call,
        served: ServedModel,
        parsed: ParsedRequest,
        result: pb.Result,
        on_progress: OnProgress | None = None,
        *,
        follow_up: bool = False,
    ) -> Reply:
        """Takes a request through the engine, and writes its outcome to `result`.

        A `follow_up` is a later request of a call that was accepted, and is never refused for
        overload. The reply's maps count against the budget until `release`, or the call's end.
        """
        ending = await self._ending(call, served, parsed.task, on_progress, follow_up)
        reply = await self._write(call, served, parsed, result, ending, slice(None))
        self._settle(call, parsed.task, ending.id, reply)
        return reply

    async def score_together(
        self,
        call: Call,
        served: ServedModel,
        scored: Sequence[tuple[ParsedRequest, pb.Result]],
        *,
        follow_up: bool = False,
    ) -> None:
        """As `run` for each target of one source, in one request. The results hold their maps."""
        together = given_together([parsed.task.decoding for parsed, _ in scored])
        task = scored[0][0].task._replace(decoding=together)
        ending = await self._ending(call, served, task, None, follow_up)
        for index, (parsed, result) in enumerate(scored):
            reply = await self._write(call, served, parsed, result, ending, slice(index, index + 1))
            reply.inline_maps()
            await asyncio.sleep(0)
        self._settle(call, task, ending.id, reply)

    def release(self, call: Call, requests: Iterable[int] | None = None) -> None:
        """Says that the maps of these of the call's requests are gone, or else of all of them."""
        for number in call.held.intersection(call.held if requests is None else requests):
            call.held.remove(number)
            self._engine.forget(number)

    async def _ending(
        self,
        call: Call,
        served: ServedModel,
        task: Task,
        on_progress: OnProgress | None,
        follow_up: bool,
    ) -> Ending:
        arrived = time.monotonic() if follow_up else call.arrived
        handle = self._engine.submit(
            served.info.key, task, call.origin, arrived, bool(on_progress), not follow_up
        )
        try:
            sent = 0  # A slow reader gets fewer, longer pieces.
            while not handle.ending:
                if on_progress and len(handle.tokens) > sent:
                    sent = len(handle.tokens)
                    await on_progress(handle.tokens)
                else:
                    await handle.changed()
        except BaseException:
            self._engine.forget(handle.id)
            raise
        ending = handle.ending
        if call.trace:
            times = arrived, ending.started_at, ending.encoded_at, ending.ended_at
            call.trace.add_request(times, len(task.source))
        if isinstance(ending.outcome, Exception):
            raise ending.outcome
        if task.maps or task.align:
            call.held.add(handle.id)
        call.source_tokens += len(task.source)
        return ending

    async def _write(
        self,
        call: Call,
        served: ServedModel,
        parsed: ParsedRequest,
        result: pb.Result,
        ending: Ending,
        outputs: slice,
    ) -> Reply:
        assert isinstance(ending.outcome, Outcome)
        outcome = Outcome(ending.outcome.outputs[outputs], ending.outcome.encoder)
        write = partial(write_result, result, served, parsed, outcome)
        is_slow = is_slow_to_write(parsed, outcome)
        reply = await self._quick.run(call.origin, write) if is_slow else write()
        if reply.maps:
            series(self.metrics.attention_bytes, served.info.name).inc(reply.attention_bytes)
        generated = sum(len(one.token_ids) for one in outcome.outputs) if parsed.generates else 0
        series(self.metrics.generated_tokens, served.info.name).inc(generated)
        call.generated_tokens += generated

        now, timings = time.monotonic(), result.timings
        result.request_id = call.id
        timings.queue_seconds = (ending.started_at or now) - call.arrived
        timings.first_token_seconds = (ending.first_token_at or now) - call.arrived
        timings.total_seconds = now - call.arrived
        return reply

    def _settle(self, call: Call, task: Task, number: int, reply: Reply) -> None:
        """Maps count until they have been sent. What only the alignment needed is free now."""
        if task.maps:
            reply.requests.append(number)
        elif task.align:
            self.release(call, [number])
