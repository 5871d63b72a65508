"""Distance statistics beside the kernel statistics that equal them.

The functions of distances at the end use no kernel and no Gram matrix, so that each side checks
the other.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstat.arrays import Floats, Integers
from kstat.checks import require_positive
from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.formula import Block, ModelFrame
from kstat.grams.dense import DenseGrams, permuted_products
from kstat.hsic.methods import DCOV, EFFECT, ENERGY, HSIC, MMD
from kstat.hsic.pipeline import kernel_problem
from kstat.inference.calibrate import affordable_count
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, Seed
from kstat.inference.problem import Problem, association_of
from kstat.inference.result import data_name
from kstat.inference.scheme import with_cases_as_needed
from kstat.kernels.supplied import PositivePart
from kstat.masses import mean
from kstat.nulls.permutations import Permutations
from kstat.nulls.resampled import resampled_pvalue
from kstat.nulls.tables import cross_tables, random_tables, table_seconds
from kstat.render.figures import Axis, Dots, Figure, Layer, Line, Panel, Rule
from kstat.render.numbers import listing, number, p_clause, p_number
from kstat.render.text import omission_notes
from kstat.results import About, Table
from kstat.results.wording import noun
from kstat.runtime import cost, parallel_map, require_memory, spans

EXPONENTS = (0.25, 0.5, 1.0, 1.5, 2.0)
MOST_ROWS, MOST_CELLS = 20_000, 250_000
SHOWN_DRAWS = 1000


@entry_point
@documented(cite=("sejdinovic2013", "szekely2007", "szekely2013"))
def equivalence(
    formula: str,
    data: Any,
    exponent: float = 1.0,
    *,
    profile: Iterable[float] = EXPONENTS,
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Show that dCov² is 4·HSIC, and the energy distance 2·MMD², under the distance kernel.

    One side is computed from distances and the other from Gram matrices, by separate code. Both
    are then tested on the same permutations.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ x1 + x2"``, or ``"y ~ group"`` with one nominal variable on the right. A side
        may be ``dist(D)``, a precomputed semimetric, which must be of negative type.
    {shared}
    profile : sequence of float, default (0.25, 0.5, 1, 1.5, 2)
        Further exponents to try.

    Returns
    -------
    Table
        A row for ``exponent``, then one for each other exponent of the profile: the two statistics
        (``dCov2`` and ``4HSIC``, or ``energy`` and ``2MMD2``), ``difference``, ``p_distance``,
        ``p_kernel`` and ``effect``.

    Notes
    -----
    The distance ρ(x, x′) = ‖x − x′‖^q, for 0 < q ≤ 2, induces the kernel

        k(x, x′) = ½(ρ(x, 0) + ρ(x′, 0) − ρ(x, x′)).

    Double centring removes the first two terms, so HKH = −½·HDH for the Gram matrix K, the matrix
    of distances D and the centring matrix H. Hence (Sejdinovic et al. 2013)

        dCov² = tr(HD₁H·HD₂H)/n² = 4·HSIC,
        energy = 2·E ρ(Y₁, Y₂) − E ρ(Y₁, Y₁′) − E ρ(Y₂, Y₂′) = 2·MMD²,

    where D₁ and D₂ belong to the two sides, and Y₁, Y₁′ and Y₂, Y₂′ are drawn from the two groups.

    Examples
    --------
    >>> import kstat
    >>> data = {"x": [1, 2, 4, 3, 7, 5], "y": [2, 1, 5, 3, 4, 9]}
    >>> row = kstat.equivalence("y ~ x", data).tidy().iloc[0]
    >>> bool(abs(row["dCov2"] - row["4HSIC"]) < 1e-12 and row["p_distance"] == row["p_kernel"])
    True
    """
    call = Call.of(equivalence, locals()).with_options(exponent=exponent, kernel="distance")
    if exponent != 1:
        call = replace(call, changed={"exponent": exponent, **call.changed})
    others = [q for q in _exponents(profile) if q != exponent]
    routes = _Routes(call.with_options(scale=False, rank="full"), 1 + len(others))
    first, draws = routes.row(exponent)
    rows, notes = [first], [*routes.model.notes]
    for other in others:
        try:
            rows.append(routes.row(other)[0])
        except KstatError as error:
            notes.append(f"The profile leaves out the exponent {other:g}: {error}.")
    if routes.is_cut:
        notes.append("Fewer permutations were drawn to save time; set n_resamples for more.")
    return _table(routes, pd.DataFrame(rows), draws, notes)


def _model_frame(call: Call) -> ModelFrame:
    model = call.model_frame()
    call.require_two_sides(model, "y ~ x", bar=False)
    model = with_cases_as_needed(model)
    if model.counts is not None:
        height, width = (int(_distinct(block).max()) + 1 for block in model.blocks)
        if height * width > MOST_CELLS and model.cases > MOST_ROWS:
            raise KstatError(
                f"equivalence permutes the table of one side's values by the other's, and is "
                f"limited to {MOST_CELLS:,} cells; found {height:,} by {width:,}. Round the "
                "values, or use dcov_test or energy_test"
            )
        if height * width > MOST_CELLS:
            model = model.recounted(np.repeat(np.arange(model.n), model.counts), None)
    if model.n > MOST_ROWS:
        raise KstatError(
            f"equivalence holds all distances, and is limited to {MOST_ROWS:,} rows; found "
            f"{model.n:,}. Take a sample, or use dcov_test or energy_test"
        )
    require_memory(7 * 8 * model.n**2, f"the distances of {model.n:,} rows", "take a sample")
    return model


def _distinct(block: Block) -> Integers:
    """Codes that are equal for equal rows. Those of a matrix all count as different."""
    rows = np.arange(len(block.variables[0].values))
    return dense_codes(*block.columns) if block.has_columns else rows


def _exponents(profile: Iterable[float]) -> list[float]:
    if isinstance(profile, str) or not isinstance(profile, Iterable):
        raise KstatError(f"profile must be a list of exponents; found {profile!r}")
    exponents = list(profile)
    for exponent in exponents:
        require_positive("each exponent of profile", exponent, at_most=2)
    return sorted(set(map(float, exponents)))


@dataclass(frozen=True, eq=False)
class _Tables:
    """The cases by the distinct rows of y and of x: as observed, and then as permuted.

    ``rows`` has, for each side, a row of the data for each of its distinct ones.
    """

    rows: list[Integers]
    tables: Integers

    @classmethod
    def of(cls, call: Call, model: ModelFrame, exponents: int) -> "_Tables":
        y, x = map(_distinct, model.blocks)
        [table] = cross_tables(y, x, model.counts)
        each = cost.seconds(multiply_adds=2 * exponents * table.size * sum(table.shape))
        draws, _ = affordable_count(lambda k: k * each + table_seconds(table.size, k), call.options)
        require_memory(16 * draws * table.size, f"{draws:,} tables", "lower n_resamples")
        tables = np.concatenate([table[None], random_tables(table, draws, call.generator())])
        return cls([np.unique(codes, return_index=True)[1] for codes in (y, x)], tables)

    def products(self, *matrices: Floats) -> Floats:
        """Σ a_ij·b_ij over the pairs of cases, which is ⟨AT, TB⟩ for each table T."""
        a, b = (m[np.ix_(rows, rows)] for m, rows in zip(matrices, self.rows, strict=True))

        def products(batch: slice) -> Floats:
            tables = self.tables[batch].astype(float)
            return np.asarray(np.einsum("kij,kij->k", a @ tables, tables @ b))

        batches = spans(len(self.tables), MOST_CELLS // self.tables[0].size)
        return np.concatenate(list(parallel_map(products, batches, "Tables")))


class _Routes:
    """The two computations on one model frame, with the permutations that all exponents share."""

    def __init__(self, call: Call, exponents: int) -> None:
        self.call = call
        self.model = model = _model_frame(call)
        right = model.blocks[1]
        self.groups = len(right.variables) == 1 and right.is_nominal
        self.columns = ("energy", "2MMD2") if self.groups else ("dCov2", "4HSIC")
        self.distances = [_distances(block) for block in model.blocks[: 1 if self.groups else 2]]
        problem = self._problem(call.options.exponent)
        self.pairings: Permutations | _Tables
        if model.counts is not None:
            self.pairings = _Tables.of(call, model, exponents)
            draws = len(self.pairings.tables) - 1
            self.how = problem.scheme.describe_tables(draws)
            self.is_cut = draws < call.options.n_resamples
            return
        # The two routes together spend about 9 multiply-adds on a pair of rows in a permutation.
        each = cost.seconds(multiply_adds=9 * exponents * model.n**2 / 2)
        draws, _ = affordable_count(lambda draws: draws * each, call.options)
        self.pairings = problem.scheme.permutations(draws, call.generator(), problem.row_classes())
        self.how = problem.scheme.describe(self.pairings)
        self.is_cut = draws < call.options.n_resamples and not self.pairings.exhaustive

    @property
    def floor(self) -> float | None:
        """The least p-value that the draws allow, unless they are all the permutations."""
        if isinstance(self.pairings, _Tables):
            return 1 / len(self.pairings.tables)
        return None if self.pairings.exhaustive else 1 / len(self.pairings)

    def row(self, exponent: float) -> tuple[dict[str, float], tuple[Floats, Floats]]:
        """A row of the table, and some of the permuted values behind it."""
        by_kernel, effect = self._by_kernel(exponent)
        by_distance = self._by_distance(exponent)
        row = {
            "exponent": float(exponent),
            self.columns[0]: by_distance[0],
            self.columns[1]: by_kernel[0],
            "difference": by_distance[0] - by_kernel[0],
            "p_distance": resampled_pvalue(by_distance),
            "p_kernel": resampled_pvalue(by_kernel),
            "effect": effect,
        }
        return row, (by_distance[:SHOWN_DRAWS], by_kernel[:SHOWN_DRAWS])

    def _problem(self, exponent: float) -> Problem:
        call = self.call.with_options(exponent=exponent)
        problem = kernel_problem(MMD if self.groups else HSIC, call, self.model)
        for side in (problem.pair.y, problem.pair.x):
            if isinstance(side.kernel, PositivePart):
                raise KstatError(
                    f"{side.name} to the power {exponent:g} is not of negative type, so it gives "
                    "no kernel; a smaller exponent may be"
                )
        return problem

    def _by_kernel(self, exponent: float) -> tuple[Floats, float]:
        problem = self._problem(exponent)
        grams = problem.varying(problem.pair.held_grams())
        association = association_of(problem, grams)
        if isinstance(self.pairings, _Tables):
            assert isinstance(grams, DenseGrams)
            products = self.pairings.products(grams.a, grams.b)
        else:
            products = grams.permuted(self.pairings)
        pairs = float(self.model.cases) ** 2
        hsic, sizes = products / pairs, association.sizes
        if sizes is None:
            return 4 * hsic, association.effect
        between_two = pairs / sizes.prod(dtype=float) if len(sizes) == 2 else 1
        return 2 * between_two * hsic, association.effect

    def _by_distance(self, exponent: float) -> Floats:
        mass = self.model.mass
        sides = [_centred_distances(side, exponent, mass) for side in self.distances]
        if self.groups:
            sides.append(_energy_weights(self.model.blocks[1].variables[0].values, mass))
        if isinstance(self.pairings, _Tables):
            return self.pairings.products(*sides) / float(self.model.cases) ** 2
        return permuted_products(sides[0], sides[1], self.pairings) / sides[0].size


def _table(
    routes: _Routes, frame: pd.DataFrame, draws: tuple[Floats, ...], notes: list[str]
) -> Table:
    model, first = routes.model, frame.iloc[0]
    words = ("energy distance", "2·MMD²") if routes.groups else ("dCov²", "4·HSIC")
    by_distance, by_kernel = (number(first[name], 7) for name in routes.columns)
    notes += omission_notes(model.n_dropped, noun(model))
    if len(frame) > 1:
        notes.append("The profile is exploratory: its p-values are not adjusted for choosing one.")
    pvalues = [
        p_clause(first[name], first[name] == routes.floor) for name in ("p_distance", "p_kernel")
    ]
    tests = (ENERGY, MMD) if routes.groups else (DCOV, HSIC)
    return Table(
        title=f"The {words[0]} and the {words[1]} of {data_name(model, routes.groups)}",
        frame=frame,
        summary=(
            f"At the exponent {first['exponent']:g}, the distances give {words[0]} = {by_distance} "
            f"and the kernel gives {words[1]} = {by_kernel}; the two differ by "
            f"{number(abs(first['difference']), 2)}. On the same permutations they give "
            f"{listing(pvalues)} "
            f"({routes.how}, n = {model.cases:,})."
        ),
        facts=((words[0], by_distance, "from distances"), (words[1], by_kernel, "from the kernel")),
        notes=tuple(notes),
        figures={
            "profile": partial(_profile_figure, frame, routes.groups, routes.floor),
            "draws": partial(_draws_figure, draws, words),
        },
        about=About(
            f"The {words[0]} was computed from the distances between rows, to the power q. "
            f"Separately, {words[1]} was computed under the kernel ½(‖x‖^q + ‖y‖^q − ‖x − y‖^q) "
            "that these distances induce. Both were tested on the same permutations." + EFFECT,
            (
                "sejdinovic2013",
                *(reference for test in tests for reference in test.about.references),
            ),
        ),
        call=routes.call.text(),
        seed=routes.call.seed,
    )


def _profile_figure(frame: pd.DataFrame, groups: bool, floor: float | None) -> Figure | None:
    if len(frame) < 2:
        return None
    frame = frame.sort_values("exponent")
    q, axis, best = frame["exponent"], Axis("exponent"), frame.iloc[frame["effect"].argmax()]
    peak = f"The effect peaks at {number(best['effect'], 2)}, at the exponent {best['exponent']:g}."
    peak = peak if best["effect"] else "The effect is 0 at every exponent."
    pvalues: list[Layer] = [
        Rule(y=0.05, label="0.05"),
        Line(q, frame["p_kernel"], label="kernel", color=0),
        Dots(q, frame["p_distance"], label="distances", color=1),
    ]
    effects: list[Layer] = [Line(q, frame["effect"]), Dots(q, frame["effect"])]
    seen = "means" if groups else "linear correlation"
    caption = (
        f"The effect is a correlation of the two sides' distances, from 0 to 1. {peak} Small "
        f"exponents weigh fine structure, and 2 sees only {seen}."
    )
    if floor and (frame["p_kernel"] == floor).any():
        pvalues.append(Rule(y=floor, label="floor", dashed=False))
        caption += f" No p-value can go below {p_number(floor)}, the floor for these permutations."
    return Figure(
        "The profile over exponents",
        caption,
        [Panel(pvalues, axis, Axis("p-value", log=True)), Panel(effects, axis, Axis("effect"))],
    )


def _draws_figure(draws: tuple[Floats, ...], words: tuple[str, str]) -> Figure:
    x, y = draws
    ends = [x.min(), x.max()]
    layers: list[Layer] = [
        Line(ends, ends, color="muted", dashed=True),
        Dots(x[1:], y[1:], label="permuted"),
        Dots(x[:1], y[:1], label="observed", color="accent"),
    ]
    return Figure(
        "The two routes, permutation by permutation",
        f"Over these {len(x):,} pairings of the rows the two differ by at most "
        f"{number(np.abs(x - y).max(), 2)}.",
        [Panel(layers, Axis(f"{words[0]}, from distances"), Axis(f"{words[1]}, from the kernel"))],
    )


def _distances(block: Block) -> Floats:
    """Euclidean distances between rows, in which unequal levels are 1 apart; or those supplied."""
    from scipy.spatial.distance import pdist, squareform

    if [variable.kind for variable in block.variables] == ["dist"]:
        return block.variables[0].values
    if not block.has_columns:
        raise KstatError(
            f"{block.name} has no distance between rows; equivalence takes numbers and levels, "
            "or one dist(D) alone on a side"
        )
    squares = [pdist(v.values, "sqeuclidean") for v in block.variables if v.kind != "nominal"]
    squares += [pdist(v.values[:, None], "hamming") for v in block.variables if v.kind == "nominal"]
    return np.asarray(squareform(np.sqrt(np.sum(squares, axis=0))))


def _centred_distances(distances: Floats, exponent: float, mass: Floats | None) -> Floats:
    """a_ij - ā_i - ā_j + ā, for a = distance^exponent."""
    powers = distances**exponent
    means = mean(powers.T, mass)
    powers -= means
    powers -= (means - mean(means, mass))[:, None]
    return powers


def _energy_weights(groups: Integers, mass: Floats | None) -> Floats:
    """The W for which the mean of W·distance is the energy distance between the groups.

    For two groups that is 2·mean between - mean within one - mean within the other. For more it is
    the sum of this over pairs of groups, each weighted by the product of their shares of the rows.
    """
    sizes = np.bincount(groups, mass)
    shares = sizes / sizes.sum()
    weights = 1 - np.diag(1 / shares)
    if len(shares) == 2:
        weights /= shares.prod()
    return np.asarray(weights[np.ix_(groups, groups)])
