"""Measure level and power on simulated data, with the peers beside kstat.

    python -m benchmarks simulate                       list the panels
    python -m benchmarks simulate groups independence   run two of them
    python -m benchmarks simulate all --runs 400

Every method sees the same data sets. The exit status is 1 if kstat misses a panel's bound.
"""

import argparse
import zlib
from functools import partial
from importlib import import_module

import numpy as np
from scipy import stats

from benchmarks.console import exit_status, header, one_of, row
from benchmarks.panels import Method, Panel, Scenario

ALPHA = 0.05
BATCH = 20
MODULES = (
    "adaptive.panels",
    "adaptive.relations",
    "adaptive.faults",
    "hsic.panels",
    "hsic.designs",
    "hsic.dependence",
    "hsic.weights",
    "conditional.panels",
    "conditional.learned",
    "conditional.weighted",
    "classical.panels",
    "fit.panels",
    "series.panels",
    "variance.panels",
    "partitions.panels",
)
PANELS = {
    panel.name: panel for name in MODULES for panel in import_module(f"benchmarks.{name}").PANELS
}


def rejection_rates(
    scenario: Scenario, methods: dict[str, Method], runs: int, seed: list[int]
) -> list[float]:
    """The share of `runs` data sets on which each method rejects."""
    streams = np.random.default_rng(seed).spawn(runs)
    rejected = np.zeros(len(methods))
    for start in range(0, runs, BATCH):
        batch = streams[start : start + BATCH]
        problems = [scenario(stream) for stream in batch]
        seeds = [int(stream.integers(2**31)) for stream in batch]
        rejected += [np.sum(np.array(test(problems, seeds)) <= ALPHA) for test in methods.values()]
    return list(rejected / runs)


def holds(panel: Panel, rates: np.ndarray, runs: int) -> bool:
    """Whether kstat's rates meet the panel's bound; a level is allowed its simulation error."""
    if panel.level is not None:
        return bool(rates.max() <= stats.binom.ppf(0.998, runs, panel.level) / runs)
    return bool(rates.mean() >= panel.power)


def sentence_case(words: str) -> str:
    return words[0].upper() + words[1:]


def percents(rates: np.ndarray | list[float], runs: int) -> list[str]:
    """With a decimal only where the runs can resolve one."""
    return [f"{100 * rate:.{int(runs > 100)}f}" for rate in rates]


def run_panel(panel: Panel, args: argparse.Namespace) -> bool:
    """Print the panel's table in Markdown and say whether its bound holds."""
    peers = {} if args.no_peers else panel.peers
    names = [name for name in panel.scenarios if not args.only or name in args.only]
    if not names:
        return True
    peer_runs = args.peer_runs or args.runs
    fewer = f" ({peer_runs} for {', '.join(peers)})" if peers and peer_runs != args.runs else ""
    print(f"\n{sentence_case(panel.title)}. Percent rejected, of {args.runs} data sets{fewer}.")
    header("Scenario", *panel.methods, *peers)
    rows = []
    for name in names:
        seed = [args.seed, zlib.crc32(name.encode())]
        rates = partial(rejection_rates, panel.scenarios[name], seed=seed)
        rows.append(rates(panel.methods, args.runs) + (rates(peers, peer_runs) if peers else []))
        if not args.summary:
            words = panel.words.get(name, name.replace("_", " "))
            row(sentence_case(words), *percents(rows[-1], args.runs))
    means = percents(np.mean(rows, axis=0), args.runs * len(names))
    row(f"**Mean of {len(names)}**", *(f"**{mean}**" for mean in means))
    if args.summary:
        row("Lowest", *percents(np.min(rows, axis=0), args.runs))
        row("Highest", *percents(np.max(rows, axis=0), args.runs))
    partial_power = panel.level is None and len(names) < len(panel.scenarios)
    return partial_power or holds(panel, np.array(rows)[:, 0], args.runs)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("panels", nargs="*", metavar="PANEL", type=one_of([*PANELS, "all"]))
    parser.add_argument("--runs", type=int, default=400, help="data sets for each scenario")
    parser.add_argument("--peer-runs", type=int, help="run the peers on only the first so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="SCENARIO", help="run these scenarios alone")
    parser.add_argument("--no-peers", action="store_true", help="run kstat alone")
    parser.add_argument("--summary", action="store_true", help="give the mean and the range alone")


def run(args: argparse.Namespace) -> int:
    if not args.panels:
        print("\n".join(f"{name:28s}{panel.title}" for name, panel in PANELS.items()))
        return 0
    chosen = PANELS if "all" in args.panels else args.panels
    return exit_status([name for name in chosen if not run_panel(PANELS[name], args)])
