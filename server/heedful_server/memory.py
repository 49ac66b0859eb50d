"""Whether another model fits in memory. Linux would not refuse it, but kill the whole server."""

import ctypes
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from heedful_model.checkpoint.architecture import Architecture

_BYTES_EACH = {"int8": 1.5, "float32": 4.5}  # for a parameter; otherwise 2.5
# By a cgroup's controllers: its folder, the file with its limit, and what it cannot reclaim.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def bytes_to_load(architecture: Architecture, device: str, precision: str) -> int:
    """An estimate: its weights, and while it loads two copies of the largest in float32."""
    width, embedding = architecture.d_model, architecture.vocab_size * architecture.d_model
    parameters = embedding * (1 if architecture.tied else 2)
    for attentions, stack in enumerate((architecture.encoder, architecture.decoder), 1):
        feed_forward = (3 if architecture.gated else 2) * stack.d_ff
        parameters += (
            stack.layers * width * (attentions * 4 * stack.heads * stack.d_k + feed_forward)
        )
    kept = parameters * _BYTES_EACH.get(precision, 2.5) if device == "cpu" else 0
    return int(kept) + 2 * 4 * embedding


def free_bytes(root: Path = Path("/")) -> float:
    """Of the machine, or under the tightest limit of our cgroups."""
    return min([math.inf, *_rooms(root)])


def give_back_memory() -> None:
    """glibc keeps what has been freed, unless it is asked."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _rooms(root: Path) -> Iterator[int]:
    with suppress(OSError, LookupError):
        yield 1024 * _entry(root / "proc/meminfo", "MemAvailable:")
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in _CGROUPS:
                mount, limit, used = _CGROUPS[controllers]
                group = Path(path.lstrip("/"))
                for folder in (root / "sys/fs/cgroup" / mount / x for x in (group, *group.parents)):
                    with suppress(OSError, LookupError, ValueError):  # No limit is "max".
                        yield int((folder / limit).read_text()) - _entry(
                            folder / "memory.stat", used
                        )


def _entry(path: Path, name: str) -> int:
    return int(re.findall(rf"(?m)^{name} +(\d+)", path.read_text())[0])
