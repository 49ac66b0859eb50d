"""The one place where gRPC's failures become our errors."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from heedful.errors import CancelledError, HeedfulError
from heedful.v1 import inference_pb2 as pb

_BY_CODE = {kind.code: kind for kind in HeedfulError.__subclasses__()}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def translate(call: grpc.Call, target: str, proxy: str = "") -> HeedfulError:
    """Our error for a failed gRPC call to `target`. `proxy` says where one is set, if anywhere."""
    code, message, info = call.code(), call.details() or "", _error_info(call)
    if code is grpc.StatusCode.CANCELLED:  # We did not cancel it, so a stopping server did.
        code, message = grpc.StatusCode.UNAVAILABLE, f"{target} dropped the call"
    elif code is grpc.StatusCode.UNAVAILABLE and not info.reason:
        message = f"{_why_unreachable(message, target, proxy)} (gRPC: {message})"
    elif code is grpc.StatusCode.DEADLINE_EXCEEDED and not info.reason:
        message = f"{target} did not finish within the timeout"
        message += f"; the call may have gone through the proxy in {proxy}" if proxy else ""
    return _error(code, message, info.reason, info.metadata.get("request_id"), _pushback(call))


def item_error(error: pb.ItemError) -> HeedfulError:
    """Our error for a failed item of a batch."""
    code = _CODES.get(error.code, grpc.StatusCode.UNKNOWN)
    retry_after = error.retry_after_ms / 1000 if error.HasField("retry_after_ms") else None
    return _error(code, error.message, error.reason, error.request_id, retry_after)


@contextmanager
def own_cancellation() -> Iterator[None]:
    """grpc.aio reports a cancelled call as if the task that awaits it had been cancelled."""
    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise CancelledError("the call was cancelled") from None


def _error(
    code: grpc.StatusCode, message: str, reason: str, request_id: str | None, wait: float | None
) -> HeedfulError:
    kind = _BY_CODE.get(code, HeedfulError)
    error = kind(message or code.name, reason=reason or None, request_id=request_id or None)
    error.code, error.retry_after = code, wait
    return error


def _why_unreachable(details: str, target: str, proxy: str) -> str:
    if re.search("(ssl|tls) handshake|hostname verification|peer name", details, re.IGNORECASE):
        why = f"TLS with {target} failed. Check that it serves TLS, and its authority and name."
    elif re.search("socket closed|connection reset|end of tcp|broken pipe", details, re.IGNORECASE):
        why = f"{target} closed the connection. It stopped, or needs TLS or a client certificate."
    else:
        why = (
            f"no server answers at {target}. Start one with `heedful-server`, or check the address."
        )
    if proxy:
        why += f" A proxy is set in {proxy}; to go direct, add the host to no_proxy."
    return why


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
