"""What every call goes through, on any transport: key, model, status, count and log line."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeAlias

from google.protobuf.message import Message

from heedful_model.errors import InputError
from heedful_server.config import MIB, Config
from heedful_server.errors import Refusal, Stopped, Unavailable
from heedful_server.frontend.admission import OVERLOAD_REASONS, MapBudget
from heedful_server.frontend.call import Call, Exchange
from heedful_server.frontend.keys import ApiKeys
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status, status_of
from heedful_server.monitoring.logs import fault_fields, fields
from heedful_server.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

# A stream sends its messages through the call, and returns None.
Route: TypeAlias = Callable[[Pipeline, Call, ServedModel, Any], Awaitable[Reply | None]]


class Gateway:
    """Answers UNAVAILABLE until `open` and after `close`."""

    def __init__(self, routes: Mapping[str, Route], config: Config, metrics: Metrics) -> None:
        self.keys = ApiKeys(config.api_key_file) if config.api_key_file else None
        self._routes, self._metrics = routes, metrics
        self._budget = budget = MapBudget(config.attention_budget_mib * MIB)
        self._max_send_seconds = config.max_send_seconds
        self._pipeline: Pipeline | None = None
        self._closed = False
        self._working: set[Call] = set()
        self._sending = 0  # replies that the transport has not finished with
        metrics.ready.set_function(lambda: self.is_open)
        metrics.attention_budget_usage.set_function(lambda: budget.used / budget.capacity)

    @property
    def is_open(self) -> bool:
        return bool(self._pipeline) and not self._closed

    @property
    def is_idle(self) -> bool:
        return not (self._working or self._sending)

    def open(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._metrics.expect(pipeline.models, self._routes, OVERLOAD_REASONS)

    def close(self) -> None:
        self._closed = True

    def stop_calls(self) -> None:
        for call in self._working:
            call.interrupt(Stopped())

    async def serve(self, exchange: Exchange) -> bytes | Status | None:
        """The encoded reply, or why there is none, or None after a whole stream."""
        call = Call(exchange, self._budget, self._max_send_seconds)
        try:
            reply = await self._answer(call)
        except asyncio.CancelledError:
            self._ended(call, _why_cancelled(call))
            raise
        except Exception as error:
            return self._failed(call, call.interruption or error)
        self._until_sent(call, len(reply or b""))
        self._ended(call, "OK")
        return reply

    async def _answer(self, call: Call) -> bytes | None:
        exchange, pipeline = call.exchange, self._pipeline
        if self.keys:
            self.keys.check(exchange.header("authorization"))
        if not pipeline:
            raise Unavailable("LOADING", "the server is still loading its models")
        call.request = request = exchange.read()
        served = pipeline.find(getattr(request, "model", ""))
        call.model = served.info.name
        if self._closed:
            raise Unavailable("DRAINING", "the server is shutting down")

        async with call.scope:
            self._working.add(call)
            try:
                reply = await self._routes[exchange.method](pipeline, call, served, request)
                return await exchange.encode(reply) if reply else None
            except BaseException:
                call.keep(0)
                raise
            finally:
                self._working.remove(call)

    def _until_sent(self, call: Call, size: int) -> None:
        """A transport sends the reply from this same task, after `serve` has returned."""
        # Sending cannot be cancelled, so a reply that nobody reads stops counting after a while.
        patience = asyncio.get_running_loop().call_later(self._max_send_seconds, call.keep, 0)

        def sent(_: object) -> None:
            patience.cancel()
            call.keep(0)
            self._sending -= 1

        task = asyncio.current_task()
        assert task
        task.add_done_callback(sent)
        self._sending += 1
        call.keep(2 * size)  # our bytes, and the transport's copy

    def _failed(self, call: Call, error: Exception) -> Status:
        status = status_of(error, call.id)
        if isinstance(error, InputError | Refusal):
            self._metrics.rejections.labels(call.model, status.reason).inc()
        fault = fault_fields(error, _values(call.request)) if status.code == "INTERNAL" else {}
        self._ended(call, status.code, reason=status.reason, **fault)
        error.__traceback__ = None  # Its frames hold maps, which should not wait for the collector.
        return status

    def _ended(self, call: Call, code: str, **more: object) -> None:
        method, seconds = call.exchange.method, time.monotonic() - call.arrived
        self._metrics.ended(call.model, method, code, seconds)
        line = fields(request_id=call.id, method=method, model=call.model, code=code)
        line["fields"] |= {"seconds": round(seconds, 4), **call.tokens, **more}
        log.log(logging.ERROR if code == "INTERNAL" else logging.INFO, "call", extra=line)


def _why_cancelled(call: Call) -> str:
    # The client gives up first: its clock started earlier, and gRPC rounds timeouts up by 3%.
    left = call.exchange.seconds_left()
    expired = left is not None and left < 0.02 + 0.04 * (time.monotonic() - call.arrived)
    return "DEADLINE_EXCEEDED" if expired else "CANCELLED"


def _values(message: Message | None) -> Iterator[str]:
    """All that the caller wrote in a request, at any depth."""
    for _, value in message.ListFields() if message else ():
        for item in value if hasattr(value, "extend") else [value]:
            yield from _values(item) if isinstance(item, Message) else [str(item)]
