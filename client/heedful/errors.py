"""The SDK's errors, one per status, and the one place where gRPC's become ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status


class HeedfulError(Exception):
    """A call failed. Raised as it is only for a status that has no subclass.

    `reason` is a stable code for programs to match on, and `request_id` names the call in the
    server's log. Each is None if the failure came without one.
    """

    code = grpc.StatusCode.UNKNOWN

    def __init__(
        self, message: str, *, reason: str | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.request_id = request_id


class InvalidArgumentError(HeedfulError):
    """The input or an option is wrong, or passes a limit."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFoundError(HeedfulError):
    """The server has no model of that name."""

    code = grpc.StatusCode.NOT_FOUND


class ResourceExhaustedError(HeedfulError):
    """The server is overloaded, or the request is larger than it accepts."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(HeedfulError):
    """The server is unreachable, loading or draining."""

    code = grpc.StatusCode.UNAVAILABLE


class DeadlineExceededError(HeedfulError):
    """The call's timeout ran out."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class CancelledError(HeedfulError):
    """The call was cancelled, or its client was closed."""

    code = grpc.StatusCode.CANCELLED


class UnauthenticatedError(HeedfulError):
    """Credentials are missing or wrong."""

    code = grpc.StatusCode.UNAUTHENTICATED


class PermissionDeniedError(HeedfulError):
    """A proxy in front of the server refused the call."""

    code = grpc.StatusCode.PERMISSION_DENIED


class UnimplementedError(HeedfulError):
    """What answers at that address does not have this call."""

    code = grpc.StatusCode.UNIMPLEMENTED


class InternalError(HeedfulError):
    """The server failed. Its log has more under `request_id`."""

    code = grpc.StatusCode.INTERNAL


_BY_CODE = {kind.code: kind for kind in HeedfulError.__subclasses__()}


@contextmanager
def translated(target: str) -> Iterator[None]:
    """Raises a HeedfulError in place of a failure of a gRPC call to `target`."""
    try:
        yield
    except grpc.RpcError as failure:
        # Both the blocking and the asyncio failures have the methods of a finished call.
        raise _translate(cast(grpc.Call, failure), target) from None


def _translate(call: grpc.Call, target: str) -> HeedfulError:
    code, message, info = call.code(), call.details(), _error_info(call)
    if code is grpc.StatusCode.UNAVAILABLE and not info.reason:
        message = (
            f"no server answers at {target}. Start one with `heedful-server`, "
            f"or check the address. (gRPC: {message})"
        )
    elif code is grpc.StatusCode.DEADLINE_EXCEEDED:
        message = f"{target} did not finish within the timeout"
    error = _BY_CODE.get(code, HeedfulError)(
        message or code.name, reason=info.reason or None, request_id=info.metadata.get("request_id")
    )
    error.code = code
    return error


def _error_info(call: grpc.Call) -> ErrorInfo:
    """The server's account of a failure. Empty if gRPC itself or a proxy ended the call."""
    try:
        status = rpc_status.from_call(call)
    except ValueError:  # A proxy changed the status but kept the details.
        status = None
    for detail in status.details if status else ():
        info = ErrorInfo()
        if detail.Unpack(info) and info.domain == "heedful":
            return info
    return ErrorInfo()
