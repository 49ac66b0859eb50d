"""Hands gRPC's calls to the gateway, and its answers back."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_status import rpc_status

from heedful.v1 import inference_pb2 as pb
from heedful_server.frontend.call import Call
from heedful_server.frontend.gateway import Gateway
from heedful_server.frontend.journal import request_id
from heedful_server.frontend.request import Request
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.wire import replies
from heedful_server.wire.requests import decode
from heedful_server.wire.serialization import PROTOBUF

SERVICE = pb.DESCRIPTOR.services_by_name["InferenceService"]

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"


def handler(gateway: Gateway) -> grpc.GenericRpcHandler:
    """It takes and gives bytes, so that a malformed request is ours to answer and count."""

    async def serve(method: MethodDescriptor, data: bytes, context: Context) -> bytes | None:
        exchange = _Exchange(method, data, context)
        if isinstance(answer := await gateway.serve(exchange), Status):
            del data, exchange  # gRPC's abort leaves this frame in a reference cycle.
            await abort(context, answer)
        # As a header, it would turn off the retries of gRPC's clients.
        context.set_trailing_metadata((("x-request-id", exchange.request_id),))
        return answer

    kinds: Any = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
    methods = {x.name: kinds[x.server_streaming](partial(serve, x)) for x in SERVICE.methods}
    return grpc.method_handlers_generic_handler(SERVICE.full_name, methods)


def header(context: Context, name: str) -> str:
    for key, value in context.invocation_metadata() or ():
        if key == name:
            return str(value)
    return ""


async def abort(context: Context, status: Status) -> NoReturn:
    details = status_pb2.Status(code=code_pb2.Code.Value(status.code), message=status.message)
    details.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=status.reason, domain="heedful", metadata={"request_id": status.request_id}
        )
    )
    code, message, trailers = rpc_status.to_status(details)
    trailers += (("x-request-id", status.request_id),)
    if status.retry_after is not None:
        trailers += (("grpc-retry-pushback-ms", str(round(1000 * status.retry_after))),)
    try:
        await context.abort(code, message, trailers)
    except grpc.aio.InternalError:  # the client has gone
        raise asyncio.CancelledError from None


class _Exchange:
    def __init__(self, method: MethodDescriptor, data: bytes, context: Context) -> None:
        self.method, self.request_id = method.name, request_id(header(context, "x-request-id"))
        self._rpc, self._data, self._context = method, data, context

    def connection(self) -> str:
        return self._context.peer()

    def header(self, name: str) -> str:
        return header(self._context, name)

    def seconds_left(self) -> float | None:
        return self._context.time_remaining()

    def read(self) -> Request:
        return decode(self._rpc.input_type.name, self._data)

    def encode(self, call: Call, reply: Reply) -> Iterator[bytes]:
        return replies.encode(self._rpc, PROTOBUF, call, reply)

    async def write(self, message: bytes) -> None:
        try:
            await self._context.write(message)
        except (grpc.aio.InternalError, asyncio.InvalidStateError):  # the client has gone
            raise asyncio.CancelledError from None
