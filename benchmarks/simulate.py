"""Measure level and power on simulated data, with the peers beside kstat.

    python benchmarks/simulate.py                       list the panels
    python benchmarks/simulate.py groups independence   run two of them
    python benchmarks/simulate.py all --runs 400

Every method sees the same data sets. The exit status is 1 if kstat misses a panel's bound.
"""

import argparse
import sys
import zlib
from functools import partial

import numpy as np
from panels import Method, Panel, Scenario, load_panels
from scipy import stats

ALPHA = 0.05
BATCH = 20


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
        rejected += [np.sum(np.array(run(problems, seeds)) <= ALPHA) for run in methods.values()]
    return list(rejected / runs)


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label:28s} | " + " | ".join(f"{cell:>12s}" for cell in cells) + " |", flush=True)


def holds(panel: Panel, rates: np.ndarray, runs: int) -> bool:
    """Whether kstat's rates meet the panel's bound; a level is allowed its simulation error."""
    if panel.level is not None:
        return bool(rates.max() <= stats.binom.ppf(0.998, runs, panel.level) / runs)
    return bool(rates.mean() >= panel.power)


def run_panel(panel: Panel, args: argparse.Namespace) -> bool:
    """Print the panel's table in Markdown and say whether its bound holds."""
    peers = {} if args.no_peers else panel.peers
    methods = panel.methods | peers
    names = [name for name in panel.scenarios if not args.only or name in args.only]
    if not names:
        return True
    print(f"\n{panel.name}: {panel.title}; {args.runs} data sets each, rejections at {ALPHA:.0%}\n")
    print_row("Scenario", list(methods))
    print_row("---", ["---:"] * len(methods))
    rows = []
    for name in names:
        seed = [args.seed, zlib.crc32(name.encode())]
        rates = partial(rejection_rates, panel.scenarios[name], seed=seed)
        rows.append(rates(panel.methods, args.runs))
        if peers:
            rows[-1] += rates(peers, args.peer_runs or args.runs)
        print_row(name, [f"{rate:.3f}" for rate in rows[-1]])
    print_row("mean", [f"{rate:.3f}" for rate in np.mean(rows, axis=0)])
    partial_power = panel.level is None and len(names) < len(panel.scenarios)
    return partial_power or holds(panel, np.array(rows)[:, 0], args.runs)


def main() -> int:
    panels = load_panels()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("panels", nargs="*", metavar="PANEL")
    parser.add_argument("--runs", type=int, default=400, help="data sets for each scenario")
    parser.add_argument("--peer-runs", type=int, help="run the peers on only the first so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="SCENARIO", help="run these scenarios alone")
    parser.add_argument("--no-peers", action="store_true", help="run kstat alone")
    args = parser.parse_args()
    if unknown := set(args.panels) - {*panels, "all"}:
        parser.error(f"no panel named {', '.join(sorted(unknown))}; choose from {list(panels)}")
    if not args.panels:
        print("\n".join(f"{name:28s}{panel.title}" for name, panel in panels.items()))
        return 0
    chosen = list(panels) if "all" in args.panels else args.panels
    missed = [name for name in chosen if not run_panel(panels[name], args)]
    print(f"\nmissed: {', '.join(missed)}" if missed else "\nevery bound holds")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
