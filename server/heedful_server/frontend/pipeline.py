"""A request's way through the front end: admit, parse, submit, and write the result."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeAlias, TypeVar

from heedful.v1 import inference_pb2 as pb
from heedful_server.config import Config
from heedful_server.errors import UnknownModel
from heedful_server.frontend.call import Call
from heedful_server.frontend.engine_client import EngineClient
from heedful_server.frontend.models import ServedModel, serve_model
from heedful_server.frontend.results import Reply, is_slow_to_write, write_result
from heedful_server.frontend.validation import ParsedRequest
from heedful_server.frontend.workers import Workers
from heedful_server.messages import ModelInfo
from heedful_server.monitoring.metrics import Metrics

T = TypeVar("T")
OnProgress: TypeAlias = Callable[[Sequence[int]], Awaitable[None]]

# A smaller request is parsed in less time than handing it to a thread would take.
_SMALL_REQUEST_BYTES = 1024
# A larger one may take seconds, and waits for a thread that ordinary ones never need.
_LARGE_REQUEST_BYTES = 64 * 1024


class Pipeline:
    def __init__(
        self, models: Sequence[ModelInfo], engine: EngineClient, config: Config, metrics: Metrics
    ) -> None:
        self.models = {
            info.name: serve_model(info, config, partial(engine.running.__getitem__, info.name))
            for info in models
        }
        self._engine, self._metrics, self._default = engine, metrics, models[0].name
        self._quick, self._slow = Workers("quick", 3), Workers("slow", 1)
        self.splitting = Workers("documents", 1)
        for name, served in self.models.items():
            metrics.queue_capacity.labels(name).set(served.queue.capacity)
            metrics.waiting.labels(name).set_function(served.queue.waiting)

    def find(self, name: str) -> ServedModel:
        if name and name not in self.models:
            known = ", ".join(self.models)
            raise UnknownModel("UNKNOWN_MODEL", f"model {name[:80]!a} is not served; try {known}")
        return self.models[name or self._default]

    async def answer(
        self,
        call: Call,
        served: ServedModel,
        parse: Callable[[], ParsedRequest],
        result: pb.Result,
        on_progress: OnProgress | None = None,
    ) -> Reply:
        """All the stages, for a call that makes one request."""
        with self.admit(call, served):
            parsed = await self.parse(call, parse)
            await self.reserve(call, served, parsed.map_memory)
            return await self.run(call, served, parsed, result, call.arrived, on_progress)

    def admit(self, call: Call, served: ServedModel) -> AbstractContextManager[None]:
        return served.queue.place(call.exchange.size, call.exchange.seconds_left())

    async def parse(self, call: Call, work: Callable[[], T]) -> T:
        if (size := call.exchange.size) <= _SMALL_REQUEST_BYTES:
            return work()
        return await (self._quick if size <= _LARGE_REQUEST_BYTES else self._slow).run(work)

    async def reserve(self, call: Call, served: ServedModel, map_memory: int) -> None:
        if map_memory:
            with served.queue.aside():
                await call.reserve(map_memory)

    async def run(
        self,
        call: Call,
        served: ServedModel,
        parsed: ParsedRequest,
        result: pb.Result,
        arrived: float,
        on_progress: OnProgress | None = None,
    ) -> Reply:
        """Takes a request through the engine, and writes its outcome to `result`."""
        name = served.info.name
        with self._engine.submit(name, parsed.task, arrived, streams=bool(on_progress)) as handle:
            async for ids in handle.progress():
                if on_progress:
                    await on_progress(ids)
        assert handle.ending
        _, outcome, started_at, first_token_at = handle.ending
        if isinstance(outcome, Exception):
            raise outcome
        served.queue.answered()

        write = partial(write_result, result, served, parsed, outcome)
        reply = await self._quick.run(write) if is_slow_to_write(parsed, outcome) else write()

        generated = sum(len(one.token_ids) for one in outcome.outputs) if parsed.generates else 0
        self._metrics.generated_tokens.labels(name).inc(generated)
        self._metrics.attention_bytes.labels(name).inc(reply.attention_bytes)
        call.tokens.update(source_tokens=len(parsed.task.source), generated_tokens=generated)

        now, timings = time.monotonic(), result.timings
        result.request_id = call.id
        timings.queue_seconds = (started_at or now) - call.arrived
        timings.first_token_seconds = (first_token_at or now) - call.arrived
        timings.total_seconds = now - call.arrived
        return reply
