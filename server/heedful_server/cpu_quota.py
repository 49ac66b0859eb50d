"""How many cores this process may really use. os.cpu_count() knows nothing of containers."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The affinity mask, or the tightest cgroup quota if that is less.

    A quota is rounded down: threads that outrun it are all frozen until its period ends.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.floor(min([allowed or 1, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """In cores, for our cgroup and each one above it, in either version of the hierarchy."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                limit = _read(mount / folder / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                files = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
                limit = [_read(mount / "cpu" / folder / name).strip() for name in files]
            else:
                break
            if len(limit) == 2 and all(map(str.isdecimal, limit)):  # no limit is "max" or -1
                yield int(limit[0]) / int(limit[1])


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
