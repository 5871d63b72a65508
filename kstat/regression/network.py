"""A network of one hidden layer, which follows smooth interactions and oblique boundaries.

It proposes its tanh units and their derivatives in its weights. Least squares on those removes the
fit's error to first order, and on a large sample makes one Gauss-Newton step with all the rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from kstat.arrays import Floats
from kstat.regression.bases import Places
from kstat.regression.projection import cbind, combine, crossprod, unit_length
from kstat.regression.selection import Proposal, Task, forward_selection
from kstat.runtime import checkpoint

# All tuned on the panel conditional-learned.
UNITS = (2, 4, 7, 11, 16, 23, 32)
MOST_WEIGHTS, MOST_STEPS, DRAWS = 320, 12, 48
# The penalties on hidden weights, in variances of the noise, and on output weights.
DECAY, RIDGE = 0.3, 0.02
# With up to this many columns each has its square as an input; with more, their sum does.
MOST_SQUARED = 3


def network(task: Task, rival: float) -> Proposal:
    """Add units while they pay for the one residual, or until the ``rival`` is out of reach."""
    inputs, rng = _layer(task.inputs), np.random.default_rng(0)
    most = min(task.df_budget, MOST_WEIGHTS) // (inputs.shape[1] + 1)
    fit = _Network.of(task, inputs, np.empty((0, inputs.shape[1])))
    gain, best = 0.0, 0.0
    for stage, units in enumerate(sorted({min(units, most) for units in UNITS} - {0})):
        checkpoint()
        fit = _trained(
            task, inputs, np.concatenate([fit.weights, _new_units(task, inputs, fit, units, rng)])
        )
        count = fit.weights.size + len(fit.weights)
        gain = float(task.gain(1 - fit.error, count))
        rise, best = gain - best, max(best, gain)
        # The units that failed to pay are kept: they hold what is too faint to be seen.
        is_behind = gain + 4 * rise < rival and (stage > 1 or gain < rival / 10)
        if stage and (is_behind or (rise <= 0 and (stage > 1 or gain > rival or gain < 0))):
            break
    count = fit.weights.size + len(fit.weights)
    return Proposal(partial(_tangents, fit.weights), count, best)


def _layer(values: Floats) -> Floats:
    """A constant, the columns, and squares, with which a unit can enclose a region."""
    squared = (values**2 - 1) / 2
    if values.shape[1] > MOST_SQUARED:
        squared = squared.sum(axis=1) / np.sqrt(values.shape[1])
    return cbind([np.ones(len(values)), values, squared])


def _tangents(weights: Floats, places: Places) -> Floats:
    inputs = _layer(places.inputs)
    return _with_derivatives(np.tanh(combine(inputs, weights.T)), inputs)


def _with_derivatives(hidden: Floats, inputs: Floats) -> Floats:
    (n, units), width = hidden.shape, inputs.shape[1]
    out = np.empty((n, units * (width + 1)), order="F")
    out[:, :units] = hidden
    np.multiply((1 - hidden**2).T[:, None], inputs.T, out=out.T[units:].reshape(units, width, n))
    return out


@dataclass(frozen=True, eq=False)
class _Network:
    """Hidden weights, with the best output weights for them (variable projection)."""

    weights: Floats
    hidden: Floats
    outputs: Floats
    residual: Floats

    @classmethod
    def of(cls, task: Task, inputs: Floats, weights: Floats) -> "_Network":
        hidden, target = np.tanh(combine(inputs, weights.T)), task.residuals[:, 0]
        # What the span leaves of the units is needed only in their Gram matrix, and in one sum.
        centred, basis = task.span.centred(hidden), task.span.basis
        overlap = crossprod(centred, basis)
        gram = crossprod(centred) - overlap @ overlap.T + RIDGE * np.eye(len(weights))
        outputs = np.linalg.solve(gram, target @ centred)
        return cls(
            weights, hidden, outputs, target - centred @ outputs + basis @ (outputs @ overlap)
        )

    @property
    def error(self) -> float:
        return float(self.residual @ self.residual)

    def loss(self, noise: float) -> float:
        """The decay is logarithmic in a unit's weights, so that it may grow steep at a jump."""
        decay = DECAY * noise * 9 * np.log1p(np.vecdot(self.weights, self.weights) / 9).sum()
        return float(self.error + decay + RIDGE * self.outputs @ self.outputs)


def _new_units(
    task: Task, inputs: Floats, fit: _Network, units: int, rng: np.random.Generator
) -> Floats:
    """Of many random units, those that follow the residual best."""
    width = task.inputs.shape[1]
    drawn = rng.normal(size=(DRAWS, inputs.shape[1])) * rng.uniform(0.7, 2.5, (DRAWS, 1))
    drawn[:, 1:] /= np.sqrt(width)
    drawn[:, 1 + width :] *= rng.random((DRAWS, 1)) < 0.3
    drawn[:, 0] = rng.normal(size=DRAWS)
    task = replace(
        task, df_budget=units - len(fit.weights), residuals=unit_length(fit.residual[:, None])
    )
    taken = forward_selection(task, np.tanh(combine(inputs, drawn.T)), np.zeros(DRAWS))[0]
    return np.asarray(drawn[taken])


def _trained(task: Task, inputs: Floats, weights: Floats) -> _Network:
    """After some Levenberg-Marquardt steps."""
    fit, damping, units = _Network.of(task, inputs, weights), 10.0, len(weights)
    for _ in range(MOST_STEPS if units else 0):
        noise = fit.error / task.df_residual + 1e-300
        tangents = _with_derivatives(fit.hidden, inputs)
        task.span.centred(tangents, out=tangents)
        overlap = crossprod(tangents, task.span.basis)
        scales = np.concatenate([np.ones(units), np.repeat(fit.outputs, inputs.shape[1])])
        hessian = (crossprod(tangents) - overlap @ overlap.T) * np.outer(scales, scales)
        rates = DECAY * noise / (1 + np.vecdot(fit.weights, fit.weights) / 9)
        decays = np.concatenate([np.full(units, RIDGE), np.repeat(rates, inputs.shape[1])])
        slope = scales * (fit.residual @ tangents) - decays * np.append(fit.outputs, fit.weights)
        before = fit.loss(noise)
        for _ in range(5):
            damped = decays.copy()
            damped[units:] *= 1 + damping
            step = lapack.dposv(hessian + np.diag(damped), slope, lower=1)[1][units:]
            trial = _Network.of(task, inputs, fit.weights + step.reshape(fit.weights.shape))
            if trial.loss(noise) < before:
                fit, damping = trial, damping / 3
                break
            damping = 6 * damping + 1
        if before - fit.loss(noise) < noise * (1 + 0.02 * len(scales)):
            break
    return fit
