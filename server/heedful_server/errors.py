"""The server's own failures. They name no transport: status.py gives them their codes."""


class ServerError(Exception):
    """The server cannot start or go on. The message is the one line that it exits with."""


class Refusal(Exception):
    """A call is turned away for something other than its input."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class UnknownModel(Refusal):
    pass


class Unavailable(Refusal):
    """The server is loading or stopping."""


class Overloaded(Refusal):
    pass
