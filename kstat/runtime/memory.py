"""Refuse work that cannot fit, before memory is taken."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kstat.errors import KstatError

ALWAYS_FITS = 2**26
# The rest is left for what the estimates of size do not count.
USABLE_SHARE = 0.8

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# By controller, for versions 2 and 1: the limit, the use, and the part of it that can be reclaimed.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def usable_memory() -> float:
    """The bytes that may still be taken in the machine, the container and this process."""
    import psutil

    free = min([psutil.virtual_memory().available, *_process_room(), *_container_room()])
    return USABLE_SHARE * max(0, int(free))


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise unless ``size`` more bytes fit."""
    if size > ALWAYS_FITS and size > (usable := usable_memory()):
        raise KstatError(
            f"{what} would need {size / 1e9:,.2f} GB of memory, and kstat may take "
            f"{usable / 1e9:,.2f} GB ({USABLE_SHARE:.0%} of what is free); {remedy}"
        )


def _process_room() -> Iterator[int]:
    """The bytes left under ``ulimit -v`` and ``ulimit -d``, which only Linux enforces."""
    if sys.platform == "linux":
        import psutil

        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _container_room() -> Iterator[int]:
    """The bytes left in each control group that holds this process, as under Docker or Slurm."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, used, reclaimable = _GROUP_FILES[controller]
        own = PurePosixPath(path.lstrip("/"))
        for group in (_GROUPS / controller / part for part in (own, *own.parents)):
            # A container sees only some of its groups, and one without a limit says "max".
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / used).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield room + int(counts.get(reclaimable, 0))
