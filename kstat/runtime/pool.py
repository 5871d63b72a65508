"""A pool of threads. The standard one refuses all work once the main thread has ended."""

# joblib and SciPy, which load on first use, need these two. They too refuse to load that late.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class Pool:
    """Up to ``size`` threads. Leaving the context waits for all work that was not cancelled."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[Thread] = []
        self._tasks: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if len(self._threads) < self._size:
            thread = Thread(target=self._serve, name="kstat", daemon=True)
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
