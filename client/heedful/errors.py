"""The SDK's errors, one for each gRPC status."""

import grpc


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
