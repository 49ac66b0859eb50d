"""The SDK for a Heedful server: outputs and attention maps of encoder-decoder Transformers."""

from importlib import import_module

TYPE_CHECKING = False  # as in `typing`, which itself takes a while to import

# The names load at their first use. gRPC and numpy take a while to import, and the command must be
# running by then to end quietly on Ctrl-C.
if TYPE_CHECKING:
    from heedful._public import *  # noqa: F403
else:

    def __getattr__(name):
        if name[:1].isupper() or name == "__all__":
            public = import_module("heedful._public")
            if hasattr(public, name):
                return getattr(public, name)
        raise AttributeError(f"module 'heedful' has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__getattr__("__all__")]
