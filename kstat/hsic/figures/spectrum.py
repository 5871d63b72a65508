"""The null spectrum of a kernel test whose own null has no limit law to show.

With φ and ψ the centred features of the two sides, the statistic is ‖Σᵢ φᵢ ⊗ ψᵢ‖²/n. In the limit
that is Σ λₖ χ²₁, where λ are the eigenvalues of the sum's covariance under the null.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, rows_by_code, stratum_means
from kstat.hsic.dhsic import JointHSIC
from kstat.hsic.figures.sample import Subsample
from kstat.kernels.block import KernelBlock
from kstat.render.figures import Figure
from kstat.results.null_figures import spectrum_figure
from kstat.results.plot_columns import some_rows

# The products of features that are kept, those of the largest variance.
_MOST_PRODUCTS = 96
_MOST_STRATA = 2000


def null_weights(data: Subsample) -> Floats:
    """The λ: for independent rows from each side's own covariances, and else from units' sums."""
    y, x = (side.features for side in data.sides)
    products = np.outer(y.var(axis=0), x.var(axis=0))
    if data.has_independent_rows and data.pair.strata is None:
        return products.ravel()
    order = np.argsort(-products, axis=None)[:_MOST_PRODUCTS]
    a, b = np.unravel_index(order, products.shape)
    if data.has_independent_rows:
        # Σₛ nₛ·cov(φ) ⊗ cov(ψ) over the strata, on those products.
        (left, sizes), (right, _) = (
            _moments(f[:, : k.max() + 1], data.strata) for f, k in ((y, a), (x, b))
        )
        joint = np.tensordot(left * sizes[:, None, None], right, (0, 0))
        return np.linalg.eigvalsh(joint[a[:, None], a, b[:, None], b]).clip(0)
    units, scores = _units(data), y[:, a] * x[:, b]
    sums = (stratum_means(scores, units) - scores.mean(axis=0)) * np.bincount(units)[:, None]
    return np.linalg.eigvalsh(sums.T @ sums).clip(0)


def _moments(features: Floats, strata: Integers) -> tuple[Floats, Integers]:
    """The covariance of centred features in each stratum, or in some of many; and their sizes."""
    members = rows_by_code(strata)
    parts = [features[members[at]] for at in some_rows(len(members), _MOST_STRATA)]
    return np.array([own.T @ own / len(own) for own in parts]), np.array([*map(len, parts)])


def _units(data: Subsample) -> Integers:
    """Clusters; about √n blocks of time; or the weighted rows, which the sample has repeated."""
    model, rows = data.model, data.rows
    if model.cluster is not None:
        return dense_codes(model.cluster.values[rows])
    if model.time is None:
        return dense_codes(rows)
    times = dense_codes(model.time.values[rows, 0])
    return times // int(np.sqrt(times.max() + 1))


def kernel_spectrum(data: Subsample) -> Figure | None:
    """A search has no limit law of its own, but each kernel that it tried has one."""
    subject = "the statistic at the most telling bandwidth" if data.scales else "the statistic"
    if data.pair.strata is not None:
        subject = f"the part of {subject} that the strata share"
    return spectrum_figure(null_weights(data), subject)


def joint_spectrum(blocks: Sequence[KernelBlock]) -> Figure | None:
    """The weights of dHSIC's limit law, from rows that a shuffle of each block makes null."""
    rng = np.random.default_rng(0)
    apart = [replace(b, points=b.points.take(rng.permutation(b.n))) for b in blocks]
    return spectrum_figure(np.linalg.eigvalsh(JointHSIC(apart).core).clip(0))
