"""A forked process has only the thread that forked, so no other thread's lock may stay held."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any


def at_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, which Windows lacks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def hold_across_forks(lock: Any) -> None:
    """Make a fork wait for ``lock``, so that the child finds nothing half done."""
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _renew_property_locks() -> None:
    """Python 3.11 computes a cached property under a lock that all instances share."""
    modules = [module for name, module in sys.modules.items() if name.startswith("kstat.")]
    for item in (item for module in modules for item in vars(module).values()):
        for member in vars(item).values() if isinstance(item, type) else ():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):
    at_fork(after_in_child=_renew_property_locks)
