"""A witness that is learnt from one half of the rows, to be tested on the other.

The conditional test's regression trees fit a function of the wider side to one of the narrower.
Given the training rows both are fixed, so their correlation on the rest has that design's own null
(Lopez-Paz and Oquab 2017). The halves are made of whole clusters, or are two stretches of time.
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from kstat.adaptive.functions import Functions, Repertoire
from kstat.adaptive.scan import Scan, Sweep
from kstat.arrays import Floats, Integers
from kstat.codes import by_first_row, centred, dense_codes
from kstat.errors import KstatError
from kstat.grams.centred import Strata
from kstat.inference.problem import Problem
from kstat.inference.scheme import ResamplingScheme, masses_of
from kstat.kernels.points import even_ranks
from kstat.kernels.scaling import standardised
from kstat.masses import holders, mass_of
from kstat.regression.bases import Places
from kstat.regression.canonical import MixedTable, canonical, row_key
from kstat.regression.projection import Projection
from kstat.regression.selection import Task, highest, screening_scores
from kstat.regression.trees import rules

# These trade power for time, and are tuned on the panel `relations`: the fewest rows in all, and
# the most rows, columns, rounds and rules of the trees.
FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS, ROUNDS, MOST_RULES = 300, 12_000, 12, 2, 40
# The stretch of a series between its halves, in multiples of its mean lag. Set by judgement; the
# panel `level-designs` checks the level.
GAP = 4
# A column whose fourth moment is above this, such as a rare level's indicator, is left to the scan.
MOST_KURTOSIS = 20
# Columns with less than this share of the leading one's importance go unnamed.
NAMED_SHARE = 0.25
# The trees cut normal scores at steps of this size, which sorts faster. Set by judgement.
GRAIN = 1 / 8


@dataclass(frozen=True, eq=False)
class Witness:
    """The ``scan`` of the one learnt pair of functions, on the ``rows`` that were held out."""

    scan: Scan
    rows: Integers


def learnt_witness(
    problem: Problem, sides: tuple[Repertoire, Repertoire], rng: np.random.Generator
) -> Witness | None:
    """None if the trees find nothing, or if half of the rows are too few to be tested."""
    scheme, side = problem.scheme, int(len(sides[1].terms) > len(sides[0].terms))
    wide, narrow = sides[side].terms, sides[1 - side].terms
    tables = canonical([MixedTable(np.asfortranarray(f.left, float)) for f in (wide, narrow)])
    training, rows, counts = _halves(scheme, row_key(tables), rng)
    if min(len(training), len(rows)) < 2:
        return None
    strata = None if scheme.codes is None else dense_codes(scheme.codes[training])
    inputs, targets = (centred(table.columns[training], strata) for table in tables)
    # Of several targets, the combination that the columns and their sizes follow best.
    overlap = targets.T @ np.hstack([inputs, standardised(np.abs(inputs))])
    combination = np.linalg.eigh(overlap @ overlap.T)[1][:, -1]
    target = standardised(targets @ combination)
    if not target.any():
        return None
    is_common = np.mean(np.square(np.square(inputs)), axis=0) < MOST_KURTOSIS
    scores = screening_scores(inputs, target, target) * is_common
    kept = np.sort(highest(scores, MOST_COLUMNS, decimals=6))
    chosen = np.round(tables[0].columns[:, kept] / GRAIN) * GRAIN
    held_target = tables[1].columns[rows] @ combination
    fit = _fitted(chosen, (training, target), (rows, held_target))
    if fit is None:
        return None
    values, importance = fit
    count = np.clip(np.sum(importance > NAMED_SHARE * importance.max()), 1, 3)
    named = np.argsort(-importance)[:count]
    # The canonical table has its own order of columns.
    places = np.abs(wide.left.T @ chosen[:, named].astype(np.float32)).argmax(axis=0)
    owners = np.unique(wide.owners[places])[None]
    codes = None if scheme.codes is None else dense_codes(scheme.codes[rows])
    model = problem.model.recounted(rows, counts)
    masses = masses_of(model)
    mass = mass_of(masses)
    own, other = (
        standardised(centred(function, codes, mass), mass=mass)[:, None].astype(np.float32)
        for function in (values, held_target)
    )
    if not (own.any() and other.any()):
        return None
    features = (other, own) if side else (own, other)
    try:
        held_out = ResamplingScheme.of(
            model, None if codes is None else Strata(codes, counts), lambda: features
        )
    except KstatError:
        return None
    functions = Functions("a rule on {}", own, owners, masses=masses)
    sweep = Sweep(functions, replace(functions, label="{}", left=other, owners=owners[:, :0]))
    return Witness(Scan([replace(sweep, side=side)], held_out), rows)


def _halves(
    scheme: ResamplingScheme, key: Floats, rng: np.random.Generator
) -> tuple[Integers, Integers, Integers | None]:
    """Training rows, in proportion to their mass; the held-out rows; and their counts, if any.

    The split is at random from the rows sorted by ``key``, so their own order plays no part.
    """
    order = np.argsort(key)[rng.permutation(scheme.n)]
    cases = np.ones(scheme.n, np.intp) if scheme.counts is None else scheme.counts[order]
    if scheme.sequence is not None:
        # A gap keeps the series' memory from carrying what was learnt into the test.
        middle, gap = scheme.n // 2, min(int(GAP * scheme.memory.lag), scheme.n // 4)
        places = np.argsort(scheme.sequence)[order]
        taken, left = cases * (places < middle - gap), cases * (places >= middle)
    elif scheme.are_rows_independent and scheme.counts is not None:
        taken = rng.binomial(cases, 0.5)
        left = cases - taken
    else:
        taken = cases * (by_first_row(scheme.independent_units()[order]) % 2 == 0)
        left = cases - taken
    mass = mass_of(scheme.masses)
    heights, size = taken if mass is None else taken * mass[order] / cases, int(taken.sum())
    training = order[holders(heights, even_ranks(size, MOST_ROWS), max(size, 1))]
    counts = None if scheme.counts is None else left[left > 0]
    return training, order[left > 0], counts


def _fitted(
    inputs: Floats, training: tuple[Integers, Floats], held_out: tuple[Integers, Floats]
) -> tuple[Floats, Floats] | None:
    """The rules' prediction for the held-out rows, and each column's importance in it.

    Each half is its rows and their target. A column's importance is the covariance with the
    held-out target that is lost if the column is shuffled, so rules learnt by chance have none.
    """
    (sample, target), (rows, truth) = training, held_out
    targets = centred(target)[:, None]
    known, unseen = Places(inputs[sample]), Places(inputs[rows])
    task = Task(known, Projection(len(sample)), targets, targets, MOST_RULES)
    *_, found = islice(rules(task.with_residuals(targets, targets)), ROUNDS)
    if not found.count:
        return None
    slopes = np.linalg.lstsq(centred(found.functions(known)), target)[0]
    values, importance = found.functions(unseen) @ slopes, np.zeros(inputs.shape[1])
    for column in np.flatnonzero(found.importance):
        # The rules read the inputs as they stand, and the rows are in random order.
        own = inputs[rows, column]
        unseen.inputs[:, column] = own[::-1]
        importance[column] = centred(truth) @ (values - found.functions(unseen) @ slopes)
        unseen.inputs[:, column] = own
    return values, importance
