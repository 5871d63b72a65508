"""Spread work over the processes or machines of the caller's joblib back end."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")


def joblib_map(
    work: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], n_jobs: int
) -> Iterator[Result]:
    """Yield ``work(*each)`` in order, as early as the back end allows."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend()[0].supports_return_generator
    # joblib can start no process once the main thread has ended.
    n_jobs = n_jobs if threading.main_thread().is_alive() else 1
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
    results: Iterable[Result] = parallel(delayed(work)(*each) for each in arguments)
    return iter(results)
