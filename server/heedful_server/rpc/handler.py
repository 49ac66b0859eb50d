"""Hands gRPC's calls to the gateway, and its answers back."""

import asyncio
from functools import partial
from typing import Any, NoReturn, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_status import rpc_status

from heedful.v1 import inference_pb2 as pb
from heedful_model.errors import InputError
from heedful_server.config import MIB
from heedful_server.frontend.call import request_id
from heedful_server.frontend.gateway import Gateway
from heedful_server.frontend.results import Reply
from heedful_server.frontend.status import Status
from heedful_server.rpc.serialization import serialize_in_parts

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
        self.method, self.size = method.name, len(data)
        self._kind, self._data, self._context = method.input_type, data, context
        self.request_id = request_id(header(context, "x-request-id"))

    def connection(self) -> str:
        return self._context.peer()

    def header(self, name: str) -> str:
        return header(self._context, name)

    def seconds_left(self) -> float | None:
        return self._context.time_remaining()

    def read(self) -> Message:
        try:
            return GetMessageClass(self._kind).FromString(self._data)
        except DecodeError:
            raise InputError(
                "MALFORMED_REQUEST", f"this is no {self._kind.name}, or a text is not UTF-8"
            ) from None

    async def write(self, reply: Reply) -> None:
        try:
            await self._context.write(await self.encode(reply))
        except (grpc.aio.InternalError, asyncio.InvalidStateError):  # the client has gone
            raise asyncio.CancelledError from None

    async def encode(self, reply: Reply) -> bytes:
        if reply.attention_bytes > MIB:
            return await asyncio.to_thread(serialize_in_parts, reply)
        return reply.inline_maps().SerializeToString()
