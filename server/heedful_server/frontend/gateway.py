"""What every call goes through, on any transport: its key, its model, its priority and its end."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from heedful.v1 import inference_pb2 as pb
from heedful_model.decoding.options import invalid_option
from heedful_server.config import Config
from heedful_server.errors import OVERLOAD_REASONS, Refusal, Stopped, Unavailable
from heedful_server.frontend.call import Call, Exchange, request_id
from heedful_server.frontend.journal import Journal
from heedful_server.frontend.keys import ApiKeys, Key
from heedful_server.frontend.models import ServedModel
from heedful_server.frontend.pipeline import Pipeline
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.messages import Origin, Priority
from heedful_server.monitoring.metrics import Metrics
from heedful_server.monitoring.tracing import Tracing

# A stream sends its messages through the call, and returns None.
Route: TypeAlias = Callable[[Pipeline, Call, ServedModel, Any], Awaitable[Reply | None]]

_PRIORITIES: dict[int, Priority] = {
    pb.PRIORITY_UNSPECIFIED: Priority.NORMAL,
    pb.PRIORITY_LOW: Priority.LOW,
    pb.PRIORITY_NORMAL: Priority.NORMAL,
    pb.PRIORITY_HIGH: Priority.HIGH,
}


class Gateway:
    """Answers UNAVAILABLE until `open` and after `close`."""

    def __init__(
        self,
        routes: Mapping[str, Route],
        config: Config,
        metrics: Metrics,
        front_end: int,
        tracing: Tracing | None = None,
    ) -> None:
        self.keys = ApiKeys(config.api_key_file) if config.api_key_file else None
        self._routes, self._metrics, self._journal = routes, metrics, Journal(metrics)
        self._front_end, self._max_send_seconds = front_end, config.max_send_seconds
        self._tracing = tracing
        self._pipeline: Pipeline | None = None
        self._closed = False
        self._working: set[Call] = set()
        self._sending = 0  # replies that the transport has not finished with

    @property
    def is_idle(self) -> bool:
        return not (self._working or self._sending)

    def models_in_use(self) -> set[str]:
        return {call.model_key for call in self._working}

    def open(self, pipeline: Pipeline) -> None:
        """Again after each change of its models."""
        self._pipeline = pipeline
        keys = self.keys.names if self.keys else ()
        self._metrics.expect(pipeline.models, self._routes, OVERLOAD_REASONS, keys)

    def close(self) -> None:
        self._closed = True

    def stop_calls(self) -> None:
        for call in self._working:
            call.interrupt(Stopped())

    def refuse(self, refusal: Refusal, request_id: str) -> Status:
        """For a request that is no call of any method."""
        return self._journal.refused(refusal, request_id)

    async def serve(self, exchange: Exchange, route: Route | None = None) -> bytes | Status | None:
        """The encoded reply, or why there is none, or None after a whole stream.

        `route` answers instead of the method's own.
        """
        call = Call(exchange, self._max_send_seconds)
        if self._tracing:
            call.trace = self._tracing.begin(exchange.method, exchange.header, call.arrived)
        try:
            reply = await self._answer(call, route or self._routes[exchange.method])
        except asyncio.CancelledError:
            self._journal.ended(call, _why_cancelled(call))
            raise
        except Exception as error:
            return self._journal.failed(call, call.interruption or error)
        self._journal.ended(call, "OK")
        return reply

    async def _answer(self, call: Call, route: Route) -> bytes | None:
        exchange, pipeline = call.exchange, self._pipeline
        key = self.keys.check(exchange.header("authorization")) if self.keys else None
        call.key = key.name if key else ""
        if not pipeline:
            raise Unavailable("LOADING", "the server is still loading its models")
        call.request = request = exchange.read()
        served = pipeline.find(getattr(request, "model", ""), getattr(request, "input", None))
        call.model, call.model_key = served.info.name, served.info.key
        if self._closed:
            raise Unavailable("DRAINING", "the server is shutting down")
        call.origin = self._origin(call, key, getattr(request, "priority", 0))

        async with call.scope:
            self._working.add(call)
            try:
                reply = await route(pipeline, call, served, request)
                encoded = await exchange.encode(reply) if reply else None
            except BaseException:
                pipeline.release(call)
                raise
            finally:
                self._working.remove(call)
        self._until_sent(pipeline, call)
        return encoded

    def _origin(self, call: Call, key: Key | None, asked: int) -> Origin:
        if asked not in _PRIORITIES:
            raise invalid_option(f"priority is {asked}, which is not a value of Priority")
        left = call.exchange.seconds_left()
        deadline = math.inf if left is None else time.monotonic() + left
        if not key:
            caller = call.exchange.connection()
            return Origin(self._front_end, request_id(), caller, _PRIORITIES[asked], deadline)
        priority = max(_PRIORITIES[asked], key.priority)  # the lower of the two
        return Origin(self._front_end, request_id(), key.caller, priority, deadline, key.limit)

    def _until_sent(self, pipeline: Pipeline, call: Call) -> None:
        """A transport sends the reply from this same task, after `serve` has returned."""
        task, patience = asyncio.current_task(), None
        assert task
        if call.held:  # Sending cannot be cancelled, so maps that nobody reads stop counting.
            patience = task.get_loop().call_later(self._max_send_seconds, pipeline.release, call)

        def sent(_: object) -> None:
            self._sending -= 1
            if patience:
                patience.cancel()
                pipeline.release(call)

        task.add_done_callback(sent)
        self._sending += 1


def _why_cancelled(call: Call) -> str:
    # The client gives up first: its clock started earlier, and gRPC rounds timeouts up by 3%.
    left = call.exchange.seconds_left()
    expired = left is not None and left < 0.02 + 0.04 * (time.monotonic() - call.arrived)
    return "DEADLINE_EXCEEDED" if expired else "CANCELLED"
