"""The SDK's errors, one per status, and the one place where gRPC's become ours."""

import re

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status


class HeedfulError(Exception):
    """A call failed. Raised as it is only for a status that has no subclass.

    `reason` is a stable code for programs to match on, and `request_id` names the call in the
    server's log. Each is None if the failure came without one.
    """

    code = grpc.StatusCode.UNKNOWN
    retry_after: float | None = None  # the seconds that an overloaded server asked us to wait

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
    """The call's timeout ran out, or a stream was left unread for too long."""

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


def translate(call: grpc.Call, target: str) -> HeedfulError:
    """Our error for a failed gRPC call to `target`."""
    code, message, info = call.code(), call.details(), _error_info(call)
    if code is grpc.StatusCode.CANCELLED:  # Not by us: it is how a stopping server drops a call.
        code, message = grpc.StatusCode.UNAVAILABLE, f"{target} dropped the call"
    elif code is grpc.StatusCode.UNAVAILABLE and not info.reason:
        message = f"{_why_unreachable(message or '', target)} (gRPC: {message})"
    elif code is grpc.StatusCode.DEADLINE_EXCEEDED and not info.reason:
        message = f"{target} did not finish within the timeout"
    error = _BY_CODE.get(code, HeedfulError)(
        message or code.name, reason=info.reason or None, request_id=info.metadata.get("request_id")
    )
    error.code, error.retry_after = code, _pushback(call)
    return error


def _why_unreachable(details: str, target: str) -> str:
    if re.search("(ssl|tls) handshake|hostname verification|peer name", details, re.IGNORECASE):
        return f"TLS with {target} failed. Check that it serves TLS, and its authority and name."
    if re.search("socket closed|connection reset|end of tcp|broken pipe", details, re.IGNORECASE):
        return f"{target} closed the connection. It stopped, or needs TLS or a client certificate."
    return f"no server answers at {target}. Start one with `heedful-server`, or check the address."


def _pushback(call: grpc.Call) -> float | None:
    for key, value in call.trailing_metadata() or ():
        # Anything but a count of milliseconds means "do not retry".
        if key == "grpc-retry-pushback-ms" and re.fullmatch("[0-9]{1,9}", str(value)):
            return int(value) / 1000
    return None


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
