"""From an exception to what the caller is told."""

from typing import NamedTuple

from heedful_model.errors import InputError, ModelFault
from heedful_server.errors import CallError

_MAX_MESSAGE = 2500  # gRPC sends it twice, in metadata, which fails at random above 8 KB


class Status(NamedTuple):
    code: str
    reason: str
    message: str
    request_id: str
    retry_after: float | None = None


def status_of(error: Exception, request_id: str) -> Status:
    message = str(error)[:_MAX_MESSAGE]
    if isinstance(error, InputError):
        return Status("INVALID_ARGUMENT", error.reason, message, request_id)
    if isinstance(error, CallError):
        return Status(error.code, error.reason, message, request_id, error.retry_after)
    failed = f"request {request_id} failed"
    if isinstance(error, ModelFault):
        return Status("INTERNAL", error.reason, f"{failed}: {message}", request_id)
    # A bug's own message is not for the caller.
    return Status(
        "INTERNAL", "INTERNAL", f"{failed} inside the server; its log says why", request_id
    )
