"""Spread work over threads, with a progress bar and a prompt answer to Ctrl-C.

Work is cut into pieces that do not depend on the number of threads, BLAS runs on one thread inside
each, and results come back in order. So the threads change no digit of an answer.
"""

# joblib and SciPy, which load on first use, need these two. They too refuse to load that late.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, cached_property, partial
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import numpy as np

from kstat.runtime.progress import Progress, Stage, can_show_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def at_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`, which Windows lacks. A child must inherit no lock that is held."""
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


class Pool:
    """Up to ``size`` threads. Leaving the context waits for all work that was not cancelled.

    The standard pool refuses all work once the main thread has ended.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[threading.Thread] = []
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if len(self._threads) < self._size:
            thread = threading.Thread(target=self._serve, name="kstat", daemon=True)
            thread.start()
            self._threads.append(thread)
        future = Future[Result]()
        self._tasks.put((future, partial(work, *arguments)))
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _thread in range(self._size):
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        for future, work in iter(self._tasks.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)


class _BlasLimit:
    """BLAS held to one thread, for the threads that ask for it.

    OpenBLAS has one limit for the process, which the last of any concurrent calls lifts. MKL has
    one for each thread, which that thread must lift.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._shared: list[tuple[Any, int]] = []

    def hold(self) -> list[tuple[Any, int]]:
        """Set the limit, and give the libraries that had another, with theirs."""
        libraries, held = _libraries(), []
        with self._lock:
            self._users += 1
            for library in libraries:
                if (before := library.num_threads) not in (1, None):
                    held.append((library, before))
                    library.set_num_threads(1)
        return held

    def lift(self, held: list[tuple[Any, int]]) -> None:
        """Undo one `hold`."""
        with self._lock:
            self._users -= 1
            if not self._users:
                held, self._shared = held + self._shared, []
            for library, before in held:
                if self._users and _is_limit_shared(library):
                    self._shared.append((library, before))
                else:
                    library.set_num_threads(before)


@cache
def _is_limit_shared(library: Any) -> bool:
    """Whether another thread sees the limit that this one is holding."""
    with Pool(1) as pool:
        return bool(pool.submit(lambda: library.num_threads == 1).result())


_blas_limit = _BlasLimit()


def _forget_other_threads() -> None:
    global _blas_limit
    _blas_limit = _BlasLimit()


at_fork(after_in_child=_forget_other_threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread for whatever this thread does in the body."""
    limit = _blas_limit
    held = limit.hold()
    try:
        yield
    finally:
        limit.lift(held)


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy brings a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@dataclass
class Job:
    """The settings of the call in progress. ``bar`` is None where its loops are not to be shown."""

    threads: int
    bar: Progress | None = None
    stopped: threading.Event | None = None
    lift_limit: Callable[[], None] | None = None


_job: ContextVar[Job | None] = ContextVar("job", default=None)


@cache
def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def working(
    n_jobs: int | None = None,
    progress: bool = True,
    label: str = "kstat",
    *,
    is_light: bool = False,
) -> Iterator[None]:
    """Run the body with these settings. A nested call never gets more than its caller has.

    A negative ``n_jobs`` counts back from all cores, as in joblib. If the body lasts, a bar with
    this ``label`` shows, whether or not it has a loop to report on. Work that ``is_light`` leaves
    BLAS as it is, until it calls `limit_blas`.
    """
    own_bar = None
    if (outer := _job.get()) is None:
        own_bar = Progress(label) if progress and can_show_bar() else None
        outer = Job(_cores(), own_bar)
    wanted = outer.threads if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    job = Job(max(1, min(wanted, outer.threads)), outer.bar if progress else None, outer.stopped)
    token = _job.set(job)
    try:
        if not is_light:
            limit_blas()
        yield
    finally:
        _job.reset(token)
        if job.lift_limit:
            job.lift_limit()
        if own_bar:
            own_bar.close()


def limit_blas() -> None:
    """Hold BLAS to one thread for the rest of the call in progress."""
    if (job := _job.get()) and not job.lift_limit:
        job.lift_limit = partial(_blas_limit.lift, _blas_limit.hold())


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
    with ExitStack() as stack:
        if (job := _job.get()) is None:
            bar = stack.enter_context(closing(Progress(label))) if can_show_bar() else None
            job = Job(_cores(), bar)
        limit_blas()
        threaded = job.threads > 1 and len(items) > 1 and not is_small
        results = _on_threads(work, items, job) if threaded else (work(item) for item in items)
        stack.callback(results.close)
        stage = Stage(label, len(items))
        if job.bar and len(items) > 1:
            job.bar.stages.append(stage)
            stack.callback(job.bar.stages.remove, stage)
        for result in results:
            checkpoint()  # This loop may itself be a piece of another's.
            stage.done += 1
            if job.bar:
                job.bar.draw()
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


def _on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], job: Job
) -> Generator[Result, None, None]:
    stopped = threading.Event()
    # The pieces inherit the caller's context, which holds NumPy's error state too.
    context = copy_context()
    context.run(_job.set, Job(1, stopped=stopped, lift_limit=lambda: None))  # Each piece holds it.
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


def joblib_map(
    work: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], n_jobs: int
) -> Iterator[Result]:
    """Yield ``work(*each)`` in order, on the caller's joblib back end, as early as it allows."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend()[0].supports_return_generator
    # joblib can start no process once the main thread has ended.
    n_jobs = n_jobs if threading.main_thread().is_alive() else 1
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
    results: Iterable[Result] = parallel(delayed(work)(*each) for each in arguments)
    return iter(results)
