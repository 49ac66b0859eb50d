"""From an exception to the gRPC status that the caller gets."""

import logging
from typing import NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2

from heedful_model.errors import InputError, NonFiniteError
from heedful_server.errors import Overloaded, Refusal, Unavailable, UnknownModel

log = logging.getLogger(__name__)

_RETRY_AFTER_MS = 200
_MAX_MESSAGE = 2500  # it travels twice, in metadata, which fails at random above 8 KB
_CODES: dict[type[Exception], grpc.StatusCode] = {
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    UnknownModel: grpc.StatusCode.NOT_FOUND,
    Unavailable: grpc.StatusCode.UNAVAILABLE,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
}


class Status(NamedTuple):
    code: grpc.StatusCode
    message: str
    trailers: tuple[tuple[str, str | bytes], ...]


def status_of(error: Exception, request_id: str) -> Status:
    if isinstance(error, InputError | Refusal):
        code, reason, message = _CODES[type(error)], error.reason, str(error)
    elif isinstance(error, NonFiniteError):
        log.error("request %s failed: %s", request_id, error)
        code, reason = grpc.StatusCode.INTERNAL, "NON_FINITE_LOGITS"
        message = f"request {request_id} failed: {error}"
    else:  # a bug, whose text is for the log and not for the caller
        log.error("request %s failed", request_id, exc_info=error)
        code, reason = grpc.StatusCode.INTERNAL, "INTERNAL"
        message = f"request {request_id} failed inside the server; its log has the cause"
    message = message[:_MAX_MESSAGE]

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
    return Status(code, message, tuple(trailers))
