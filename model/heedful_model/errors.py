"""The failures that this package reports. Their messages are one line, fit to show a user."""


class LoadError(Exception):
    """A model cannot be served. The message names the file, tensor or setting at fault."""


class InputError(ValueError):
    """A request cannot be run as given. The message names the field, the value and the limit.

    It never quotes the user's text. `reason` is a stable code for programs to match on.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason

    def __str__(self) -> str:
        return str(self.args[1])


class ModelFault(Exception):
    """A request fails through no fault of its own, and the back end is still good."""

    reason: str
    advice: str

    def __str__(self) -> str:
        return self.advice


class NonFiniteError(ModelFault):
    reason = "NON_FINITE_LOGITS"
    advice = "the model's logits were not finite; try serving it in float32"


class OutOfDeviceMemory(ModelFault, MemoryError):
    reason = "OUT_OF_DEVICE_MEMORY"
    advice = "the GPU ran out of memory; ask for less, or lower --cache-mib"


class DeviceLost(RuntimeError):
    """The GPU no longer answers, and only a new process can use it again."""
