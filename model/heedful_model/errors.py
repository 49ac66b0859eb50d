"""The failures that this package reports. Their messages are one line, fit to show a user."""


class LoadError(Exception):
    """A model cannot be served. The message names the file, tensor or setting at fault."""


class InputError(ValueError):
    """A request cannot be run as given. The message names the field, the value and the limit.

    It never quotes the user's text. `reason` is a stable code for programs to match on.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NonFiniteError(ArithmeticError):
    """One request's logits came out as NaN or infinity."""

    def __init__(self) -> None:
        super().__init__("the model's logits were not finite; try serving it in float32")


class OutOfDeviceMemory(MemoryError):
    """One pass did not fit on the GPU. Its requests fail, and the back end is still good."""

    def __init__(self) -> None:
        super().__init__("the GPU ran out of memory; ask for less, or lower --cache-mib")


class DeviceLost(RuntimeError):
    """The GPU no longer answers, and only a new process can use it again."""
