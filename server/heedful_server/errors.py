"""The server's own failures. They name no transport: status.py gives them their codes."""


class ServerError(Exception):
    """The server cannot start or go on. The message is the one line that it exits with."""


class CallError(Exception):
    """A call fails for something other than its input."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Refusal(CallError):
    """A call is turned away before any work is done for it."""


class Unauthenticated(Refusal):
    pass


class UnknownModel(Refusal):
    pass


class Unavailable(Refusal):
    """The server is loading or draining."""


class Overloaded(Refusal):
    pass


class Stopped(CallError):
    def __init__(self) -> None:
        super().__init__("STOPPED", "the server stopped before it finished this request")


class SlowReader(CallError):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            "READER_TOO_SLOW", f"the server waited {seconds:g} s for this stream to be read"
        )
