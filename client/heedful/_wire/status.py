"""The one place where gRPC's failures become our errors."""

import re

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from heedful.errors import HeedfulError

_BY_CODE = {kind.code: kind for kind in HeedfulError.__subclasses__()}


def translate(call: grpc.Call, target: str) -> HeedfulError:
    """Our error for a failed gRPC call to `target`."""
    code, message, info = call.code(), call.details(), _error_info(call)
    if code is grpc.StatusCode.CANCELLED:  # We did not cancel it, so a stopping server did.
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
    """The server's details of a failure. Empty if gRPC itself or a proxy ended the call."""
    try:
        status = rpc_status.from_call(call)
    except ValueError:  # A proxy changed the status but kept the details.
        status = None
    for detail in status.details if status else ():
        info = ErrorInfo()
        if detail.Unpack(info) and info.domain == "heedful":
            return info
    return ErrorInfo()
