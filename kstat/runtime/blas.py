"""BLAS on one thread.

OpenBLAS has one limit for the process, and MKL one for each thread. So the first of any concurrent
calls sets a limit that lasts until the last has ended, and each thread sets what that leaves unset.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from kstat.runtime.forks import at_fork
from kstat.runtime.pool import Pool


class _ProcessLimit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._hold(_libraries())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()

    def _hold(self, libraries: Any) -> None:
        # Only the thread that set the limit may lift it, and the first call need not end last.
        keeper = self._limit.enter_context(Pool(1))
        limit = keeper.submit(lambda: libraries.limit(limits=1).__enter__()).result()
        self._limit.callback(lambda: keeper.submit(limit.__exit__, None, None, None).result())


_process_limit = _ProcessLimit()


def _forget_other_threads() -> None:
    global _process_limit
    _process_limit = _ProcessLimit()


at_fork(after_in_child=_forget_other_threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread for whatever this thread does in the body."""
    with _process_limit, ExitStack() as stack:
        for library in _libraries().lib_controllers:
            if (before := library.num_threads) not in (1, None):
                stack.callback(library.set_num_threads, before)
                library.set_num_threads(1)
        yield


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
