"""Threads, interrupts and the progress bar."""

import sys
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info

import kstat
from kstat.runtime import checkpoint, parallel_map, threads
from kstat.runtime import progress as bars

PENGUINS = kstat.datasets.load("penguins")
BILLS = "bill_length_mm ~ bill_depth_mm"


def test_calls_from_threads_agree_and_give_blas_its_threads_back():
    before = [library["num_threads"] for library in threadpool_info()]

    def pvalue(_):
        return kstat.hsic_test("year ~ body_mass_g", PENGUINS, rng=1, n_resamples=999).pvalue

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(pvalue, range(8))) == {pvalue(0)}
    assert [library["num_threads"] for library in threadpool_info()][: len(before)] == before


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_interrupt_stops_the_pieces_in_progress(monkeypatch, is_nested):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    both_running, stopped = threading.Barrier(2), []

    def endless(item):
        both_running.wait(30)
        if item == 0:
            raise KeyboardInterrupt
        try:
            if is_nested:
                return list(parallel_map(time.sleep, [0.001] * 20_000, "Sleeping"))
            for _ in range(20_000):
                time.sleep(0.001)
                checkpoint()
        except CancelledError:
            stopped.append(item)
            raise

    with pytest.raises(KeyboardInterrupt):
        list(parallel_map(endless, [0, 1], "Waiting"))
    assert stopped == [1]


@pytest.mark.parametrize("progress", [True, False])
def test_long_work_shows_a_bar_in_a_terminal(monkeypatch, capsys, progress):
    monkeypatch.setattr(bars, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(bars, "SECONDS_A_FRAME", 1e-4)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    kstat.hsic_test(BILLS, PENGUINS, progress=progress)
    assert ("Permutations" in capsys.readouterr().err) == progress


def test_nested_work_shows_one_bar_at_a_time(monkeypatch, capsys):
    monkeypatch.setattr(bars, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(bars, "SECONDS_A_FRAME", 1e-4)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with threads.working(n_jobs=1):
        list(parallel_map(lambda _: list(parallel_map(abs, range(3), "Inner")), range(5), "Outer"))
    assert "Inner" not in capsys.readouterr().err.partition("Outer")[2]


def test_a_phase_without_a_loop_shows_a_bar_too(monkeypatch, capsys):
    monkeypatch.setattr(bars, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(bars, "SECONDS_A_FRAME", 1e-4)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = ""
    with threads.working(label="Pondering"):
        for _ in range(3000):
            if "Pondering" in (shown := shown + capsys.readouterr().err):
                break
            time.sleep(0.01)
    assert "Pondering: working" in shown
    assert capsys.readouterr().err.endswith(" \r")


def test_a_limit_for_the_whole_process_lasts_until_the_last_call_ends(monkeypatch):
    class SharedBlas:
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = SharedBlas()
    monkeypatch.setattr(threads, "_libraries", lambda: [library])
    first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert library.num_threads == 1
    second.__exit__(None, None, None)
    assert library.num_threads == 4


def test_a_small_call_starts_no_thread(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    assert kstat.cor_test(BILLS, PENGUINS).pvalue < 0.001


@pytest.mark.parametrize(
    ("rows", "null", "is_limited"),
    [(50, "asymptotic", False), (50, "permutation", True), (340, "asymptotic", True)],
)
def test_blas_is_limited_once_work_is_heavy(monkeypatch, rows, null, is_limited):
    counts = []
    library = SimpleNamespace(num_threads=4, set_num_threads=counts.append)
    monkeypatch.setattr(threads, "_libraries", lambda: [library])
    kstat.cor_test(BILLS, PENGUINS[:rows], null=null, n_jobs=1)
    assert counts == [1, 4] * is_limited
