"""The SDK for a Heedful server: outputs and attention maps of encoder-decoder Transformers."""

from importlib import import_module

TYPE_CHECKING = False  # as in `typing`, which itself takes a while to import

# The names load at their first use, so that the command can handle Ctrl-C before gRPC and numpy
# are imported, and so that the other packages can use `heedful.v1` and `_shared` without them.
if TYPE_CHECKING:
    from heedful._public import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__":
            return [name for name in dir(import_module("heedful._public")) if name[0].isupper()]
        if name[:1].isupper() and hasattr(public := import_module("heedful._public"), name):
            return getattr(public, name)
        raise AttributeError(f"module 'heedful' has no attribute {name!r}")

    def __dir__():
        return [*globals(), *__getattr__("__all__")]
