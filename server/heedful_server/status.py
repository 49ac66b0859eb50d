"""From an exception to the gRPC status that the caller gets."""

from typing import NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

from heedful_model.errors import InputError, NonFiniteError, OutOfDeviceMemory
from heedful_server.errors import (
    CallError,
    Overloaded,
    SlowReader,
    Stopped,
    Unauthenticated,
    Unavailable,
    UnknownModel,
)

_RETRY_AFTER_MS = 200
_MAX_MESSAGE = 2500  # it travels twice, in metadata, which fails at random above 8 KB
_CODES: dict[type[Exception], grpc.StatusCode] = {
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    Stopped: grpc.StatusCode.UNAVAILABLE,
    SlowReader: grpc.StatusCode.DEADLINE_EXCEEDED,
}
_KNOWN_FAULTS: dict[type[Exception], str] = {
    NonFiniteError: "NON_FINITE_LOGITS",
    OutOfDeviceMemory: "OUT_OF_DEVICE_MEMORY",
}


class Status(NamedTuple):
    code: grpc.StatusCode
    reason: str
    message: str
    trailers: tuple[tuple[str, str | bytes], ...]


def status_of(error: Exception, request_id: str) -> Status:
    code = _CODES.get(type(error), grpc.StatusCode.INTERNAL)
    if isinstance(error, InputError | CallError):
        reason, message = error.reason, str(error)[:_MAX_MESSAGE]
    elif type(error) in _KNOWN_FAULTS:
        reason, message = _KNOWN_FAULTS[type(error)], f"request {request_id} failed: {error}"
    else:  # a bug, whose text is not for the caller
        reason = "INTERNAL"
        message = f"request {request_id} failed inside the server; its log says where"

    details = status_pb2.Status(code=code.value[0], message=message)
    details.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=reason, domain="heedful", metadata={"request_id": request_id}
        )
    )
    trailers: list[tuple[str, str | bytes]] = [
        ("grpc-status-details-bin", details.SerializeToString())
    ]
    if isinstance(error, Overloaded):
        trailers.append(("grpc-retry-pushback-ms", str(_RETRY_AFTER_MS)))
    return Status(code, reason, message, tuple(trailers))
