"""Work on the partitions of a Dask collection, of which only merged summaries come back."""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from kstat.runtime.threads import parallel_map, working

Summary = TypeVar("Summary")

FAN_IN = 8
# The functions that take a Dask DataFrame.
ON_PARTITIONS = (
    "kernel_test",
    "mmd_test",
    "energy_test",
    "hsic_test",
    "dcov_test",
    "hsnic_test",
    "kci_test",
)


def is_dask(data: object) -> bool:
    """Whether this is a Dask DataFrame. If Dask is not loaded, it cannot be."""
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


@dataclass(frozen=True, eq=False)
class Partitions:
    """Lazy pieces of data. Each task can be redone, so a lost worker costs only time.

    A piece without rows is None, and is passed over. ``n_jobs`` bounds a local scheduler.
    """

    pieces: tuple[Any, ...]
    n_jobs: int | None = None

    def map(self, work: Callable[..., Any], *arguments: Any) -> "Partitions":
        """``work(piece, *arguments)`` for each piece, not yet computed."""
        from dask.delayed import delayed

        # One task holds the arguments, so that they travel once to each worker.
        job = delayed(_Job(work, arguments), traverse=False)
        return replace(self, pieces=tuple(delayed(_do)(job, piece) for piece in self.pieces))

    def numbered(self) -> "Partitions":
        """Each piece as a pair with its position."""
        from dask.delayed import delayed

        return replace(
            self, pieces=tuple(map(delayed(_pair), *zip(*enumerate(self.pieces), strict=True)))
        )

    def merge(
        self, label: str, join: Callable[[Summary, Summary], Summary] = operator.add
    ) -> Summary:
        """One pass: compute the pieces under a bar with this label, and join them in order."""
        from dask.base import get_scheduler
        from dask.delayed import delayed

        job, level = delayed(_Job(_join_all, (join,)), traverse=False), list(self.pieces)
        while len(level) > 1:
            groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
            level = [delayed(_do)(job, group) for group in groups]
        client = getattr(get_scheduler(), "__self__", None)  # type: ignore[no-untyped-call]
        # The scheduler does the work, and each piece that it finishes moves the bar one step.
        steps: Any = parallel_map(_nothing, self.pieces, label, is_small=True)
        with closing(steps):
            merged: Summary = (
                _on_cluster(client, level[0], self.pieces, steps)
                if hasattr(client, "cancel")
                else _locally(self.n_jobs, level[0], self.pieces, steps)
            )
        return merged


def _locally(n_jobs: int | None, whole: Any, pieces: Sequence[Any], steps: Iterator[None]) -> Any:
    keys = {piece.key for piece in pieces}

    def after_task(key: object, *_: object) -> None:
        if key in keys:
            next(steps, None)

    workers = {"num_workers": n_jobs} if n_jobs and n_jobs > 0 else {}
    return whole.compute(callbacks=[(None, None, None, after_task, None)], **workers)


def _on_cluster(client: Any, whole: Any, pieces: Sequence[Any], steps: Iterator[None]) -> Any:
    from dask.delayed import delayed
    from distributed import as_completed

    # To wait on the pieces themselves would keep them all in the workers' memory.
    futures = client.compute([whole, *map(delayed(_nothing), pieces)])
    try:
        for future in as_completed(futures[1:], loop=client.loop):  # type: ignore[no-untyped-call]
            if future.status == "error":
                future.result()
            next(steps, None)
        return futures[0].result()
    finally:
        client.cancel(futures)


def _nothing(piece: object) -> None:
    return None


class _Job:
    """A function and its arguments, in a form that Dask does not take apart."""

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.work, self.arguments = work, arguments


def _do(job: _Job, piece: Any) -> Any:
    if piece is None:
        return None
    # The scheduler supplies the parallelism.
    with working(1, progress=False), np.errstate(over="ignore", invalid="ignore"):
        return job.work(piece, *job.arguments)


def _pair(position: int, piece: Any) -> tuple[int, Any]:
    return position, piece


def _join_all(summaries: list[Any], join: Callable[[Any, Any], Any]) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return reduce(join, present) if present else None
