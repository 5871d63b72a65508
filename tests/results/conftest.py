import importlib.util
import os
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import chdtrc

from kstat.results import HTest, NullDistribution, Question


@dataclass
class ChiSquare:
    """Four degrees of freedom: four equal weights."""

    mean = 4.0
    sd = 8**0.5
    spectrum = np.ones(4)

    def sf(self, x):
        return chdtrc(4, np.maximum(x, 0))


@pytest.fixture(scope="session")
def make():
    """Build a result whose every number is known."""

    def build(**changes):
        draws = np.random.default_rng(0).chisquare(4, 9999)
        fields = {
            "statistic": 11.2,
            "statistic_name": "T",
            "pvalue": 0.0244,
            "method": "A test",
            "data_name": "y by g",
            "n": 120,
            "null": NullDistribution("permutation", draws, 0.0015, limit=ChiSquare),
            "question": Question("groups", ("y", "g")),
            "estimate": {"effect": 0.21},
            "interval": (0.12, 0.3),
        }
        return HTest(**fields | changes)

    return build


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None or importlib.util.find_spec("playwright") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs playwright, and chromium on PATH"
        )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
