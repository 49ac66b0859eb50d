"""Whether another model fits in memory. Linux would not refuse it, but kill the whole server."""

import ctypes
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from heedful_model.checkpoint.architecture import Architecture
from heedful_model.errors import LoadError
from heedful_server.config import MIB

_BYTES_EACH = {"int8": 1.5, "float32": 4.5, "": 0}  # for a parameter; otherwise 2.5
# By a cgroup's controllers: its folder, the file with its limit, and what it cannot reclaim.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def require_room(architecture: Architecture, cpu_precision: str) -> None:
    """Raises LoadError unless such a model is likely to fit. On a GPU, the precision is empty."""
    needed = _bytes_to_load(architecture, cpu_precision)
    if needed > (free := free_bytes()):
        raise LoadError(
            f"it does not fit: it needs about {needed / MIB:.0f} MiB of memory,"
            f" and {max(free, 0) / MIB:.0f} are free"
        )


def _bytes_to_load(architecture: Architecture, cpu_precision: str) -> int:
    """Its weights, and while it loads two copies of the largest in float32."""
    width = max(architecture.encoder.d_model, architecture.decoder.d_model)
    embedding = architecture.vocab_size * width
    tables = 1 + (not architecture.tied) + (not architecture.shared_embedding)
    layers = architecture.source_weights() + architecture.row_weights("decoder")
    each = _BYTES_EACH.get(cpu_precision, 2.5)
    return int((tables * embedding + layers) * each) + 2 * 4 * embedding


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
