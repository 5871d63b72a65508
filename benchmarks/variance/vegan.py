"""Set anova and dispersion_test beside vegan's adonis2 and betadisper.

python -m benchmarks vegan values       on dune and mite, which are read from R's vegan
python -m benchmarks vegan speed        processor seconds on one thread, given the distances
"""

import argparse
import json
import subprocess
import time

import numpy as np
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

import kstat
from benchmarks.console import exit_status, header, one_of, row

VALUES = """
data(dune, dune.env, mite, mite.env)
one <- function(name, species, sites, right, by, group) {
  D <- vegdist(species)
  table <- head(adonis2(as.formula(paste("D ~", right)), sites, by = by), -2)
  spread <- betadisper(D, sites[[group]], type = "centroid")
  list(name = name, right = right, by = by, group = group, D = c(D), sites = as.list(sites),
       term = I(rownames(table)), r2 = I(table$R2), statistic = I(table$F), p = I(table[[5]]),
       distances = as.list(tapply(spread$distances, sites[[group]], mean)))
}
list(one("dune", dune, dune.env, "Management * A1", "terms", "Management"),
     one("dune", dune, dune.env, "Management + A1 + Moisture", "margin", "Use"),
     one("mite", mite, mite.env, "WatrCont + Shrub * Topo", "terms", "Shrub"),
     one("mite", mite, mite.env, "SubsDens + WatrCont + Substrate + Topo", "margin", "Substrate"))
"""
SPEED = """
input <- fromJSON(file("stdin")); D <- vegdist(input$species); sites <- as.data.frame(input$sites)
formula <- as.formula(input$formula)
sum(system.time(adonis2(formula, sites, permutations = input$draws, by = "terms"))[1:2])
"""
# The rows, the terms, and the permutations that adonis2 is given; 999 on 2,000 rows take minutes.
TIMED = ((2000, "a", 49), (200, "a", 999), (200, "a * b + x", 999))


def in_r(script, given=None):
    whole = "suppressMessages({library(vegan); library(jsonlite)}); set.seed(1)\n"
    whole += f"cat(toJSON({{{script}}}, auto_unbox = TRUE, digits = NA))"
    done = subprocess.run(
        ["Rscript", "-e", whole], input=json.dumps(given), stdout=subprocess.PIPE, text=True
    )
    done.check_returncode()
    return json.loads(done.stdout)


def values():
    header("Data", "By", "Term", "F", "adonis2's F", "p", "Permuted F", "adonis2's p", labels=3)
    gaps = []
    for case in in_r(VALUES):
        data, formula = {**case["sites"], "D": np.array(case["D"])}, f"dist(D) ~ {case['right']}"
        own, pooled = (
            kstat.anova(formula, data, by=case["by"], null=null, rng=1).tidy().set_index("term")
            for null in ("auto", "permutation")
        )
        for term, f, p in zip(case["term"], case["statistic"], case["p"], strict=True):
            found = own.statistic[term], f, own.p_value[term], pooled.p_value[term], p
            row(case["name"], case["by"], term, *map(float, found), digits=4)
        gaps += [abs(own.loc[case["term"], k] / case[k] - 1).max() for k in ("r2", "statistic")]
        estimate = kstat.dispersion_test(f"dist(D) ~ {case['group']}", data, rng=1).estimate
        gaps += [abs(estimate[level] - mean) for level, mean in case["distances"].items()]
    print(f"\nThe largest gap in R², F or a mean distance is {max(gaps):.0e}.")
    return max(gaps) < 1e-8


def speed():
    header("Rows", "Terms", "adonis2's draws", "adonis2", "anova", "Times as fast", labels=2)
    rng, holds = np.random.default_rng(0), True
    for n, right, count in TIMED:
        a, b, x = rng.integers(3, size=n), rng.integers(2, size=n), rng.normal(size=n)
        # Every term is active, so that anova takes all of its nulls.
        logs = np.column_stack([a, b, x, a * b]) @ rng.normal(0, 0.2, (4, 30))
        species = rng.poisson(np.exp(1 + logs))
        sites = {"a": a.astype(str).tolist(), "b": b.astype(str).tolist(), "x": x.tolist()}
        given = {"species": species.tolist(), "sites": sites}
        theirs = in_r(SPEED, {**given, "formula": f"D ~ {right}", "draws": count})
        data, own = {**sites, "D": pdist(species, "braycurtis")}, []
        for _ in range(2 if n > 200 else 5):
            start = time.process_time()
            kstat.anova(f"dist(D) ~ {right}", data, by="terms", n_jobs=1)
            own.append(time.process_time() - start)
        ratio = theirs * 1000 / (count + 1) / min(own)
        row(n, f"`{right}`", count, float(theirs), min(own), round(ratio), digits=3)
        holds &= ratio >= 10
    return holds


PARTS = {"values": values, "speed": speed}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", type=one_of(PARTS), help=f"any of {', '.join(PARTS)}")


def run(args: argparse.Namespace) -> int:
    with threadpool_limits(1):
        return exit_status([name for name in args.parts or PARTS if not PARTS[name]()])
