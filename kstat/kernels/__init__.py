"""Kernels, for the ``kernel=`` option of the tests.

Each is also known by a name: see ``NAMES``. Kernels can be added, multiplied, and scaled by a
positive number.
"""

from kstat.kernels.base import Kernel
from kstat.kernels.delta import Delta, Hamming
from kstat.kernels.inner import Exponential, Linear, Polynomial
from kstat.kernels.radial import Distance, Gaussian, InverseMultiquadric, Laplace, Matern, Sinc
from kstat.kernels.supplied import Function
from kstat.kernels.text import BagOfWords, Spectrum

NAMES: dict[str, Kernel] = {
    "gaussian": Gaussian(),
    "laplace": Laplace(),
    "matern": Matern(),
    "inverse_multiquadric": InverseMultiquadric(),
    "sinc": Sinc(),
    "distance": Distance(),
    "delta": Delta(),
    "hamming": Hamming(),
    "linear": Linear(),
    "polynomial": Polynomial(),
    "exponential": Exponential(),
    "bag_of_words": BagOfWords(),
    "spectrum": Spectrum(),
}

__all__ = [
    "NAMES",
    "BagOfWords",
    "Delta",
    "Distance",
    "Exponential",
    "Function",
    "Gaussian",
    "Hamming",
    "InverseMultiquadric",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern",
    "Polynomial",
    "Sinc",
    "Spectrum",
]
