"""Families of effects of z. Each call draws a new member, and gives its values on the rows of z."""

import numpy as np
from numpy.random import Generator


def directions(rng: Generator, z: np.ndarray, count: int) -> np.ndarray:
    """z along random unit vectors, one column each."""
    weights = rng.normal(size=(z.shape[1], count))
    return z @ (weights / np.linalg.norm(weights, axis=0))


# The learners were tuned on these families.


def conjunctions(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Six rules, each of three thresholds."""
    total = np.zeros(len(z))
    for sign in rng.choice([-1, 1], 6):
        columns = rng.permutation(z.shape[1])[:3]
        total += sign * np.all(z[:, columns] > rng.normal(-0.2, 0.4, 3), axis=1)
    return total


def tree(rng: Generator, z: np.ndarray, depth: int = 4) -> np.ndarray:
    if not depth:
        return np.full(len(z), rng.normal())
    is_above = z[:, rng.integers(z.shape[1])] > rng.normal(0, 0.5)
    return np.where(is_above, tree(rng, z, depth - 1), tree(rng, z, depth - 1))


def tanh_units(rng: Generator, z: np.ndarray) -> np.ndarray:
    return np.tanh(1.5 * directions(rng, z, 10) + rng.normal(size=10)) @ rng.normal(size=10)


def gaussian_field(rng: Generator, z: np.ndarray, length: float = 1.7) -> np.ndarray:
    """By random Fourier features."""
    angles = z @ rng.normal(0, 1 / length, (z.shape[1], 150))
    return np.cos(angles) @ rng.normal(size=150) + np.sin(angles) @ rng.normal(size=150)


def ridges(rng: Generator, z: np.ndarray) -> np.ndarray:
    angles = directions(rng, z, 3) * rng.uniform(1, 2.5, 3) + rng.uniform(0, 2 * np.pi, 3)
    return np.sin(angles).sum(axis=1)


def kinks(rng: Generator, z: np.ndarray) -> np.ndarray:
    return np.abs(directions(rng, z, 4) - rng.normal(0, 0.5, 4)) @ rng.choice([-1, 1], 4)


def half_spaces(rng: Generator, z: np.ndarray) -> np.ndarray:
    return (directions(rng, z, 3) > rng.normal(0, 0.5, 3)) @ rng.choice([-1.0, 1.0], 3)


def cells(rng: Generator, z: np.ndarray) -> np.ndarray:
    """A value for each cell of a Voronoi diagram."""
    centres = rng.normal(size=(6, z.shape[1]))
    return rng.normal(size=6)[np.square(z[:, None] - centres).sum(axis=2).argmin(axis=1)]


# These played no part in the design.


def two_layers(rng: Generator, z: np.ndarray) -> np.ndarray:
    """A network of rectified units."""
    first = np.maximum(directions(rng, z, 8) + rng.normal(0, 0.5, 8), 0)
    return np.maximum(directions(rng, first - first.mean(axis=0), 5), 0) @ rng.normal(size=5)


def hinge_products(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Five terms of the kind that MARS fits."""
    pairs = z[:, [rng.permutation(z.shape[1])[:2] for _ in range(5)]]
    hinges = np.maximum(rng.choice([-1, 1], (5, 2)) * pairs + rng.normal(0.3, 0.5, (5, 2)), 0)
    return hinges.prod(axis=2) @ rng.normal(size=5)


def ripples(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Damped rings round two points."""
    radii = np.linalg.norm(z[:, None] - rng.normal(size=(2, z.shape[1])), axis=2)
    return (np.cos(radii * rng.uniform(2, 4, 2)) / (1 + radii)).sum(axis=1)


def ratios(rng: Generator, z: np.ndarray) -> np.ndarray:
    return (directions(rng, z, 2) / (0.5 + directions(rng, z, 2) ** 2)).sum(axis=1)


def staircases(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Four steps along each column."""
    steps = z[:, :, None] > rng.normal(size=(z.shape[1], 4))
    return (steps * rng.normal(size=steps.shape[1:])).sum(axis=(1, 2))


def ellipsoids(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Jumps at the edges of two tilted ellipsoids, each of which holds a third of the rows."""
    sizes = [np.square(directions(rng, z, 3) - rng.normal(0, 0.5, 3)).sum(axis=1) for _ in "ab"]
    return sum(rng.choice([-1.0, 1.0]) * (size < np.quantile(size, 1 / 3)) for size in sizes)
