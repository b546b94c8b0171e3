"""How much more memory this process may take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def room() -> tuple[int, str]:
    """The bytes left under the tightest limit, and what sets it."""
    used = psutil.Process().memory_info()
    rooms = [(psutil.virtual_memory().total - used.rss, "this machine")]
    if sys.platform == "linux":
        import resource

        rooms += [(limit - used.rss, "this container or job") for limit in _group_limits()]
        for kind, taken, name in [
            (resource.RLIMIT_AS, used.vms, "ulimit -v"),
            (resource.RLIMIT_DATA, used.data, "ulimit -d"),
        ]:
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append((limit - taken, f"this process, under {name},"))
    left, limiter = min(rooms)
    return max(0, left), limiter


def _group_limits() -> Iterator[int]:
    """Docker, Kubernetes and Slurm kill a process that passes any of its control groups' limits."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for line in lines:
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = PurePosixPath(group.lstrip("/"))
            for folder in own, *own.parents:
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_GROUPS / controller / folder / name).read_text())
