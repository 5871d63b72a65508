"""Spread work over threads, with a progress bar and a prompt answer to Ctrl-C.

Work is cut into pieces that do not depend on the number of threads, BLAS runs on one thread inside
each, and results come back in order. So the threads change no digit of an answer.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

import numpy as np

from kstat.runtime.blas import single_threaded_blas
from kstat.runtime.pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

SECONDS_BEFORE_BAR = 2.0


@dataclass(frozen=True)
class Job:
    """The settings of the call in progress."""

    threads: int
    progress: bool
    started: float = field(default_factory=time.monotonic)
    stopped: threading.Event | None = None
    bar_is_open: threading.Event = field(default_factory=threading.Event)


_job: ContextVar[Job | None] = ContextVar("job", default=None)


@cache
def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def working(n_jobs: int | None = None, progress: bool = True) -> Iterator[None]:
    """Run the body with these settings. A nested call never gets more than its caller has.

    A negative ``n_jobs`` counts back from all cores, as in joblib.
    """
    outer = _job.get() or Job(_cores(), progress)
    wanted = outer.threads if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    threads = max(1, min(wanted, outer.threads))
    token = _job.set(replace(outer, threads=threads, progress=progress and outer.progress))
    try:
        with single_threaded_blas():
            yield
    finally:
        _job.reset(token)


def spans(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def checkpoint() -> None:
    """Leave a piece of work whose caller has been interrupted. Long pieces call this often."""
    job = _job.get()
    if job and job.stopped and job.stopped.is_set():
        raise CancelledError


def parallel_map(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, *, is_small: bool = False
) -> Iterator[Result]:
    """Yield ``work(item)`` for each item in order, holding only a few results at a time.

    Work that ``is_small`` stays on this thread, as waking another would take longer.
    """
    job = _job.get() or Job(_cores(), progress=True)
    threaded = job.threads > 1 and len(items) > 1 and not is_small
    results = _on_threads(work, items, job) if threaded else (work(item) for item in items)
    with ExitStack() as stack:
        stack.callback(results.close)
        bar, begun = None, time.monotonic()
        for done, result in enumerate(results, 1):
            if bar is not None:
                bar.update()
            elif _is_bar_due(job, (time.monotonic() - begun) * (len(items) - done) / done):
                from tqdm import tqdm

                bar = tqdm(desc=label, total=len(items), initial=done, leave=False, unit="step")
                stack.enter_context(bar)
                job.bar_is_open.set()
                stack.callback(job.bar_is_open.clear)
            yield result


def seeded_map(
    work: Callable[[Item, np.random.Generator], Result],
    items: Sequence[Item],
    rng: np.random.Generator,
    label: str,
) -> Iterator[Result]:
    """As `parallel_map`, but each item gets a generator of its own, seeded from ``rng``."""
    tasks = list(zip(items, rng.integers(2**63, size=len(items)).tolist(), strict=True))
    return parallel_map(lambda task: work(task[0], np.random.default_rng(task[1])), tasks, label)


def _is_bar_due(job: Job, seconds_left: float) -> bool:
    """Whether the call has lasted long, and this part of it will too. One bar shows at a time."""
    is_long = min(time.monotonic() - job.started, 2 * seconds_left) > SECONDS_BEFORE_BAR
    if not (job.progress and is_long) or job.bar_is_open.is_set():
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], job: Job
) -> Generator[Result, None, None]:
    stopped = threading.Event()
    # The pieces inherit the caller's context, which holds NumPy's error state too.
    context = copy_context()
    context.run(_job.set, replace(job, threads=1, progress=False, stopped=stopped))
    pending: deque[Future[Result]] = deque()

    def piece(item: Item) -> Result:
        with single_threaded_blas():
            return work(item)

    with single_threaded_blas(), Pool(job.threads) as pool:
        try:
            for item in items:
                pending.append(pool.submit(context.copy().run, piece, item))
                if len(pending) > 2 * job.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            stopped.set()
            for future in pending:
                future.cancel()
