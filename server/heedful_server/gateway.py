"""What every call goes through: its key, its model, its status, its count and its log line."""

import asyncio
import logging
import time
from functools import partial
from typing import TYPE_CHECKING

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_server.admission import MapBudget
from heedful_server.call import Call, Context
from heedful_server.config import MIB, Config
from heedful_server.errors import Refusal, Stopped, Unavailable
from heedful_server.keys import ApiKeys
from heedful_server.logs import fields
from heedful_server.metrics import Metrics
from heedful_server.status import Status, status_of

if TYPE_CHECKING:  # The ports answer before torch has been imported.
    from heedful_server.service import InferenceService

log = logging.getLogger(__name__)

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]


class Gateway:
    """Answers UNAVAILABLE until `open` and after `close`."""

    def __init__(self, config: Config, metrics: Metrics, keys: ApiKeys | None) -> None:
        self._metrics, self._keys = metrics, keys
        self._budget = MapBudget(config.attention_budget_mib * MIB)
        self._max_send_seconds = config.max_send_seconds
        self._service: InferenceService | None = None
        self._closed = False
        self._working: set[Call] = set()
        self._sending = 0  # replies that gRPC has not finished with
        metrics.ready.set_function(lambda: self.is_open)
        metrics.attention_budget_usage.set_function(
            lambda: self._budget.used / self._budget.capacity
        )

    @property
    def is_open(self) -> bool:
        return bool(self._service) and not self._closed

    @property
    def is_idle(self) -> bool:
        return not (self._working or self._sending)

    def open(self, service: "InferenceService") -> None:
        self._service = service
        self._metrics.expect(service.models, SERVICE.methods_by_name)

    def close(self) -> None:
        self._closed = True

    def stop_calls(self) -> None:
        for call in self._working:
            call.interrupt(Stopped())

    def handler(self) -> grpc.GenericRpcHandler:
        """It takes and gives bytes, so that a malformed request is ours to answer and count."""
        kinds = {
            False: grpc.unary_unary_rpc_method_handler,
            True: grpc.unary_stream_rpc_method_handler,
        }
        return grpc.method_handlers_generic_handler(
            SERVICE.full_name,
            {
                method.name: kinds[method.server_streaming](partial(self._serve, method))
                for method in SERVICE.methods
            },
        )

    async def _serve(self, method: MethodDescriptor, data: bytes, context: Context) -> bytes | None:
        call = Call(method.name, context, len(data), self._budget, self._max_send_seconds)
        try:
            reply = await self._answer(call, method, data)
        except asyncio.CancelledError:
            self._ended(call, _why_cancelled(call))
            raise
        except Exception as error:
            status = self._failed(call, call.interruption or error)
        else:
            self._until_sent(call, len(reply or b""))
            self._ended(call, grpc.StatusCode.OK)
            return reply
        # By now the call holds nothing, though a reader who has stalled may keep this waiting.
        try:
            return await context.abort(status.code, status.message, status.trailers)
        except grpc.aio.InternalError:  # the client has gone
            raise asyncio.CancelledError from None

    async def _answer(self, call: Call, method: MethodDescriptor, data: bytes) -> bytes | None:
        if self._keys:
            self._keys.check(call.context.invocation_metadata() or ())
        if not self._service:
            raise Unavailable("LOADING", "the server is still loading its models")
        try:
            request = GetMessageClass(method.input_type).FromString(data)
        except DecodeError:
            raise InputError(
                "MALFORMED_REQUEST", f"this is no {method.input_type.name}, or a text is not UTF-8"
            ) from None
        served = self._service.find(getattr(request, "model", ""))
        call.model = served.name
        if self._closed:
            raise Unavailable("DRAINING", "the server is shutting down")

        async with call.scope:
            self._working.add(call)
            try:
                reply: bytes | None = await getattr(self._service, call.method)(
                    call, served, request
                )
            except BaseException:
                call.keep(0)
                raise
            finally:
                self._working.remove(call)
        return reply

    def _until_sent(self, call: Call, size: int) -> None:
        """gRPC sends a unary reply from the handler's task, after the handler has returned."""

        # It cannot be called off, and one reader must not keep all maps waiting for ever.
        patience = asyncio.get_running_loop().call_later(self._max_send_seconds, call.keep, 0)

        def sent(_: object) -> None:
            patience.cancel()
            call.keep(0)
            self._sending -= 1

        task = asyncio.current_task()
        assert task
        task.add_done_callback(sent)
        self._sending += 1
        call.keep(2 * size)  # our bytes, and its copy

    def _failed(self, call: Call, error: Exception) -> Status:
        status = status_of(error, call.id)
        if isinstance(error, InputError | Refusal):
            self._metrics.rejections.labels(call.model, status.reason).inc()
        fault = error if status.code is grpc.StatusCode.INTERNAL else None
        self._ended(call, status.code, fault, reason=status.reason)
        error.__traceback__ = None  # Its frames hold maps, which should not wait for the collector.
        return status

    def _ended(
        self, call: Call, code: grpc.StatusCode, fault: Exception | None = None, **more: str
    ) -> None:
        seconds = time.monotonic() - call.arrived
        self._metrics.ended(call.model, call.method, code.name, seconds)
        line = fields(
            request_id=call.id,
            method=call.method,
            model=call.model,
            code=code.name,
            seconds=round(seconds, 4),
            **call.tokens,
            **more,
        )
        log.log(logging.ERROR if fault else logging.INFO, "call", extra=line, exc_info=fault)


def _why_cancelled(call: Call) -> grpc.StatusCode:
    # The client gives up first: its clock started earlier, and gRPC rounds timeouts up by 3%.
    left = call.context.time_remaining()
    expired = left is not None and left < 0.02 + 0.04 * (time.monotonic() - call.arrived)
    return grpc.StatusCode.DEADLINE_EXCEEDED if expired else grpc.StatusCode.CANCELLED
