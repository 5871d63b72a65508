"""kstat leaves its surroundings alone, and works wherever it is called from."""

import errno
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import Mock
from zipfile import ZipFile

import joblib
import numba
import pytest

import kstat
from kstat.runtime import compiled, joblib_map, memory, parallel_map, threads, working

FORMULA = "body_mass_g ~ year"
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")

LEAVES_NO_TRACE = """
import warnings
import matplotlib.figure, numba, numpy as np, pandas, scipy.stats
import kstat

def state():
    settings = dict(dict.items(matplotlib.rcParams))
    return str(np.random.get_state()), settings, list(warnings.filters), np.geterr()

penguins = kstat.datasets.load("penguins")
before = state()
for formula in ("body_mass_g ~ sex", "body_mass_g ~ year | bill_depth_mm"):
    kstat.kernel_test(formula, penguins, n_resamples=99).report()
assert state() == before
"""


def python(code, **settings):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True, **settings
    ).stdout


def test_global_state_is_left_alone():
    assert python(LEAVES_NO_TRACE) == ""


def test_a_worker_process_gives_the_same_result():
    arguments = (FORMULA, kstat.datasets.load("penguins"))
    here = kstat.hsic_test(*arguments, rng=1, n_resamples=99)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there = pool.submit(kstat.hsic_test, *arguments, rng=1, n_resamples=99).result()
    assert str(there) == str(here)


def test_an_install_with_nowhere_to_write_still_runs(tmp_path):
    copy = tmp_path / "kstat"
    shutil.copytree(Path(kstat.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a cache folder's place stops even root from writing there.
    for package in [*copy.rglob("__init__.py")]:
        (package.parent / "__pycache__").touch()
    blocked = str(copy / "__pycache__")
    settings = {**os.environ, "HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    code = (
        f"import kstat; r = kstat.hsic_test('{FORMULA}', kstat.datasets.load('penguins'), rng=1); "
        "print(kstat.__file__, r.pvalue)"
    )
    want = kstat.hsic_test(FORMULA, kstat.datasets.load("penguins"), rng=1).pvalue
    assert python(code, cwd=tmp_path, env=settings).split() == [
        str(copy / "__init__.py"),
        str(want),
    ]


def hsic():
    return kstat.hsic_test(FORMULA, kstat.datasets.load("penguins"), rng=1, n_resamples=99)


OUTLIVES_THE_MAIN_THREAD = f"""
import threading, kstat

def late():
    threading.main_thread().join()
    penguins = kstat.datasets.load("penguins")
    print(kstat.hsic_test("{FORMULA}", penguins, rng=1, n_resamples=99).pvalue)
    print(*kstat.runtime.parallel_map(abs, [-1, -2], ""))
    print(*kstat.runtime.joblib_map(pow, [(2, 3), (3, 2)], 2))

threading.Thread(target=late).start()
"""


def test_a_thread_that_outlives_the_main_one():
    assert python(OUTLIVES_THE_MAIN_THREAD).split() == [str(hsic().pvalue), "1", "2", "8", "9"]


@forks
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_any_back_end_of_joblib(backend):
    with joblib.parallel_config(backend=backend):
        assert list(joblib_map(pow, [(2, 3), (3, 2)], 2)) == [8, 9]


@forks
def test_a_fork_while_another_thread_computes_a_cached_property(monkeypatch):
    parent, inside, forked = os.getpid(), threading.Event(), threading.Event()

    def slow(self):
        if os.getpid() == parent:
            inside.set()
            forked.wait(60)
        return 7

    slow = cached_property(slow)
    owner = type("Owner", (), {"slow": slow})
    monkeypatch.setattr(kstat.runtime, "Owner", owner, raising=False)
    other = threading.Thread(target=working()(lambda: owner().slow))
    expected = hsic().pvalue
    other.start()
    inside.wait(60)
    child = get_context("fork").Process(
        target=lambda: sys.exit((owner().slow, hsic().pvalue) != (7, expected)), daemon=True
    )
    child.start()
    forked.set()
    other.join()
    child.join(60)
    assert child.exitcode == 0


def test_a_limit_that_blas_keeps_for_each_thread_is_set_on_each(monkeypatch):
    class ThreadLocalBlas(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = ThreadLocalBlas()
    monkeypatch.setattr(threads, "_libraries", lambda: [library])
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    with working():
        assert library.num_threads == 1
        assert set(parallel_map(lambda _: library.num_threads, range(6), "")) == {1}
    assert library.num_threads == 4


@pytest.mark.parametrize("fault", ["damaged", "full", "zipped", "no compiler"])
def test_loops_run_whatever_the_state_of_numbas_cache(fault, tmp_path, monkeypatch):
    source = "def double(x):\n    return 2 * x\n"
    if fault == "zipped":
        with ZipFile(tmp_path / "loops.zip", "w") as archive:
            archive.writestr("loops.py", source)
    else:
        (tmp_path / "loops.py").write_text(source)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path / "loops.zip" if fault == "zipped" else tmp_path)
    double = import_module("loops").double
    del sys.modules["loops"]
    if fault == "damaged":
        compiled(double)(1)
        [index] = tmp_path.rglob("*.nbi")
        index.write_bytes(index.read_bytes()[:40])
    elif fault == "full":
        monkeypatch.setattr(os, "replace", Mock(side_effect=OSError(errno.ENOSPC, "disk full")))
    elif fault == "no compiler":
        monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert compiled(double)(21) == 42


UNDER_A_LIMIT = """
import resource, numpy as np, psutil, kstat
x = np.random.default_rng(0).normal(size=10_000)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, -1))
try:
    kstat.equivalence("y ~ x", {"y": x, "x": x[::-1]}, n_jobs=1)
except kstat.KstatError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_address_space_is_seen():
    need, may_take = map(float, re.findall(r"([\d.]+) GB", python(UNDER_A_LIMIT)))
    assert may_take < 1 < need


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/job/step", "job", ["max", "current", "inactive_file"]),
        (
            "4:memory:/f3",
            "memory",
            ["limit_in_bytes", "usage_in_bytes", "total_inactive_file"],
        ),
    ],
)
def test_a_containers_limit_is_seen(line, folder, names, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / folder).mkdir()
    texts = {names[0]: "500000000", names[1]: "400000000", "stat": f"{names[2]} 150000000"}
    for name, text in texts.items():
        (tmp_path / folder / f"memory.{name}").write_text(text + "\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(0.19e9, "this", "")
    with pytest.raises(kstat.KstatError, match=r"need 0\.21 GB.*may take 0\.20 GB"):
        memory.require_memory(0.21e9, "this", "")
