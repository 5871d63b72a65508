"""Measure kstat: python -m benchmarks NAME [options]. Each command has its own --help."""

import argparse
from importlib import import_module

# Each module has run(args), which returns the exit status, and may have add_arguments(parser).
COMMANDS = {
    "page": ("page", "write the manual's page of measurements"),
    "simulate": ("simulate", "level and power on panels of simulated problems"),
    "intervals": ("hsic.intervals", "coverage of the kernel tests' intervals"),
    "limit-law": ("hsic.limit", "the level of the default limit law on real tables"),
    "classical-intervals": ("classical.intervals", "coverage of the classical tests' intervals"),
    "classical-survey": ("classical.survey", "level and power with weights, clusters, covariates"),
    "contrast": ("contrast", "coverage of contrast's intervals and bands"),
    "change-intervals": ("series.intervals", "coverage of changepoint_test's interval"),
    "change-envelope": ("series.envelope", "changepoint_test beside the most powerful test"),
    "multiplicity": ("studies.multiplicity", "error rates of screen and pairwise"),
    "published": ("studies.published", "the published experiments, beside their printed figures"),
    "learning": ("learning.accuracy", "kdr, selection, sorting, graphs and text, on known answers"),
    "bayes": ("learning.bayes", "kernel_bayes beside rejection ABC"),
    "vegan": ("variance.vegan", "anova and dispersion_test beside vegan: values and speed"),
    "sweep": ("adaptive.sweep", "generated formulas on real tables"),
    "sentences": ("results.sentences", "the sentences of reports, checked on real tables"),
    "blocks": ("adaptive.blocks", "the level of permutations in blocks, on 50,000 rows"),
    "invariance": ("conditional.real_tables", "one conditional question, asked in several ways"),
    "speed": ("timing.speed", "time and memory beside other packages"),
    "classical-speed": ("timing.classical", "the classical tests beside SciPy, small and large"),
    "scaling": ("timing.scaling", "time and memory by rows and columns"),
    "interrupts": ("timing.interrupts", "how soon long calls stop at Ctrl-C"),
    "functions": ("timing.functions", "the time of every public function"),
    "reports": ("timing.reports", "the time and size of a report"),
    "weights": ("timing.weights", "the time of tests with weights or counts"),
    "cluster": ("partitions.cluster", "kernel_test on up to 100 million rows, by Dask"),
    "csv": ("timing.csv_files", "the command line's reading of a million rows of text"),
    "frozen": ("frozen", "save the results of seeded calls, or compare with those saved"),
}


def main():
    verbatim = argparse.RawDescriptionHelpFormatter
    listing = "\n".join(f"  {name:21}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"commands:\n{listing}",
        formatter_class=verbatim,
    )
    parser.add_argument("name", choices=COMMANDS, metavar="NAME", help="a command, from below")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="the command's own options")
    chosen = parser.parse_args()
    command = import_module(f"benchmarks.{COMMANDS[chosen.name][0]}")
    parser = argparse.ArgumentParser(
        f"{parser.prog} {chosen.name}", description=command.__doc__, formatter_class=verbatim
    )
    if hasattr(command, "add_arguments"):
        command.add_arguments(parser)
    return command.run(parser.parse_args(chosen.options))


if __name__ == "__main__":
    raise SystemExit(main())
