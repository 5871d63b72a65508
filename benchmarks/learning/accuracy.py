"""Measure kdr, selection, sorting, causal graphs and text kernels on problems with a known answer.

    python -m benchmarks learning                   every part, in a few minutes
    python -m benchmarks learning kdr text          some of them
    python -m benchmarks learning graphs --peer     run causal-learn again (ten minutes or more)

Times are processor seconds with every library on one thread. The exit status is 1 if a bound is
missed.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import kstat
from benchmarks.console import exit_status, header, one_of, row
from benchmarks.learning import problems

PEER_RESULTS = Path(__file__).with_name("causal_learn_pc.json")
GRAPHS, SEEDS, NULL_RUNS = 12, 10, 200
MOST_FALSE = stats.binom.ppf(0.998, NULL_RUNS, 0.05) / NULL_RUNS


def timed(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args, n_jobs=1, **options), time.process_time() - start


def kdr(_: argparse.Namespace) -> bool:
    header("Link", "Dimension", "KDR, mean", "KDR, worst", "SIR, mean", "Seconds")
    worst = 0.0
    for name, (dim, _link) in problems.LINKS.items():
        runs = []
        for seed in range(SEEDS):
            x, y, basis = problems.regression(name, 100 + seed)
            found, seconds = timed(kstat.kdr, "y ~ x", {"y": y, "x": x}, dim=dim, rng=seed)
            both = (found.basis.to_numpy(), problems.sliced_inverse_regression(x, y, dim))
            runs.append([*(problems.subspace_error(each, basis) for each in both), seconds])
        ours, theirs, seconds = np.transpose(runs)
        row(name, dim, ours.mean(), ours.max(), theirs.mean(), np.median(seconds))
        worst = max(worst, ours.mean())
    x, y, basis = problems.regression("product", 0, n=20_000)
    found, seconds = timed(kstat.kdr, "y ~ x", {"y": y, "x": x}, dim=2, rng=0)
    row("product, 20,000 rows", 2, problems.subspace_error(found.basis, basis), "", "", seconds)
    return worst < 0.2


def selection(_: argparse.Namespace) -> bool:
    ways = [(d, c) for d in ("backward", "forward") for c in ("trace", "hsic")]
    header("Response", *map(", ".join, ways))
    shares = []
    for name in problems.RESPONSES:
        cases = [problems.selection(name, 100 + seed) for seed in range(SEEDS)]
        found = [
            [
                set(kstat.select_variables("y ~ .", frame, direction=d, criterion=c).selected)
                == true
                for frame, true in cases
            ]
            for d, c in ways
        ]
        row(name, *np.sum(found, axis=1))
        shares.append(np.mean(found[0]))
    header("Among 1,000 predictors and 150 rows", "Right ones found", "Wrong ones found")
    for name in ("additive", "spread"):
        cases = [problems.selection(name, 300 + seed, 150, 1000) for seed in range(SEEDS // 2)]
        chosen = [(set(kstat.select_variables("y ~ .", f).selected), true) for f, true in cases]
        row(name, *np.mean([[len(own & true), len(own - true)] for own, true in chosen], axis=0))
    noise = (problems.selection("nothing", 200 + seed)[0] for seed in range(NULL_RUNS))
    false = np.mean([bool(kstat.select_variables("y ~ .", frame).selected) for frame in noise])
    print(f"\nOn pure noise the default selects something in {false:.1%} of {NULL_RUNS} runs.")
    return bool(np.mean(shares) > 0.8 and false <= MOST_FALSE)


def sorting(_: argparse.Namespace) -> bool:
    header("Points", "Plain, mean", "Plain, worst", "Convex, mean", "Convex, worst")
    holds = True
    for width, noise in ((2, 0), (5, 0), (2, 0.02), (5, 0.1)):
        shares = []
        for seed in range(SEEDS):
            rng = np.random.default_rng([4, seed])
            y, order = rng.standard_normal((100, width)), rng.permutation(100)
            x = y[order] @ stats.ortho_group.rvs(width, random_state=rng)
            x += noise * rng.standard_normal(x.shape)
            found = (kstat.kernel_sort(x, y, method=m, rng=seed) for m in ("plain", "convex"))
            shares.append([np.mean(each.order == order) for each in found])
        plain, convex = np.transpose(shares)
        row(
            f"{width} columns, noise {noise}",
            plain.mean(),
            plain.min(),
            convex.mean(),
            convex.min(),
        )
        holds &= min(plain.mean(), convex.mean()) > 0.9
    header("Layout of 570 items", "Seconds, worst of 3")
    for width in (3, 300):
        items = np.random.default_rng(width).uniform(size=(3, 570, width))
        seconds = max(timed(kstat.kernel_sort, x, grid=(19, 30), rng=0)[1] for x in items)
        row(f"{width} columns", seconds)
        holds &= seconds < 10
    return holds


def causal_graphs(args: argparse.Namespace) -> bool:
    cases = [problems.random_graph(seed) for seed in range(GRAPHS)]
    if args.peer:
        answers = [json.dumps(problems.causal_learn_pc(frame)) for frame, _ in cases]
        PEER_RESULTS.write_text("[\n" + ",\n".join(answers) + "\n]\n")
    header(
        "Variables", "kstat, wrong", "causal-learn, wrong", "kstat, s", "causal-learn, s", "Ratio"
    )
    kstat.causal_graph("~ .", cases[0][0][:100])  # Compiles the loops.
    rows = []
    for (frame, arrows), peer in zip(cases, json.loads(PEER_RESULTS.read_text()), strict=True):
        graph, seconds = timed(kstat.causal_graph, "~ .", frame)
        ours = [tuple(map(frame.columns.get_loc, edge)) for edge in graph.to_networkx().edges]
        wrong = [problems.wrong_edges(marks, arrows) for marks in (ours, peer["marks"])]
        rows.append([*wrong, seconds, peer["seconds"]])
        row(len(arrows), *rows[-1], peer["seconds"] / seconds)
    ours, theirs, seconds, peer_seconds = np.mean(rows, axis=0)
    row("mean", ours, theirs, seconds, peer_seconds, peer_seconds / seconds)
    return bool(ours <= theirs and peer_seconds >= 10 * seconds)


def text(_: argparse.Namespace) -> bool:
    header("Language", "Kernel", "Translations", "Shuffled")
    holds = True
    for language in ("de", "ru", "ja", "zh_CN"):
        pairs, rng = problems.translations(language), np.random.default_rng(6)
        for kernel in ("spectrum", "bag_of_words"):
            rates = []
            for runs, arrange in ((2 * SEEDS, np.asarray), (NULL_RUNS, rng.permutation)):
                samples = (rng.choice(pairs, 50, replace=False).T for _ in range(runs))
                frames = ({"a": english, "b": arrange(other)} for english, other in samples)
                options = {"kernel": kernel, "n_resamples": 999, "rng": rng}
                tests = (kstat.hsic_test("text(a) ~ text(b)", data, **options) for data in frames)
                rates.append(np.mean([test.pvalue <= 0.05 for test in tests]))
            row(language, kernel, *(f"{rate:.1%}" for rate in rates))
            holds &= rates[0] > 0.9 and rates[1] <= MOST_FALSE
    return holds


PARTS = {
    "kdr": kdr,
    "selection": selection,
    "sorting": sorting,
    "graphs": causal_graphs,
    "text": text,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", type=one_of(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--peer", action="store_true", help="replace causal-learn's stored results")


def run(args: argparse.Namespace) -> int:
    with threadpool_limits(1):
        return exit_status([name for name in args.parts or PARTS if not PARTS[name](args)])
