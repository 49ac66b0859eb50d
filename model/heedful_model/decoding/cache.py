"""Who holds which slot of a back end's key-value cache. A slot is one token, in every layer."""

from collections.abc import Iterable

from heedful_model.errors import InputError


class SlotPool:
    """Reuses freed slots before new ones, so that memory is touched only as load demands."""

    def __init__(self, capacity: int) -> None:
        self.free = capacity
        self._freed: list[int] = []
        self._touched = 0

    def take(self) -> int:
        if not self.free:
            raise ValueError("a slot was taken from a full cache")
        self.free -= 1
        if self._freed:
            return self._freed.pop()
        self._touched += 1
        return self._touched - 1

    def release(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._freed.append(slot)
            self.free += 1


def outgrew_cache(capacity: int, needed: int | None = None) -> InputError:
    amount = f"at least {needed}" if needed else "more"
    return InputError(
        "CACHE_TOO_SMALL",
        f"the cache holds {capacity} tokens, and this request alone needs {amount};"
        " shorten it, use fewer beams, or raise the server's --cache-mib",
    )
