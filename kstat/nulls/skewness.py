"""What skewness adds to the variance that a sum of scores should be judged by.

The scores of a skewed law are least spread in the samples that miss its long tail, and those are
the samples whose sum lies far from 0. Random signs and the F law both overlook this. The estimated
variance V of a sum S has the slope μ₃/μ₂ on S, for the scores' moments μ (Johnson 1978), so with S
at 0 it would have been V - S·μ₃/μ₂. That is used where it is the larger.
"""

import numpy as np

from kstat.arrays import Floats


def missed_variance(squares: Floats, cubes: Floats) -> float:
    """max(0, -S·μ₃/μ₂), from the squares and cubes of the centred scores' products with S."""
    return max(0.0, -float(np.sum(cubes) / (np.sum(squares) or 1)))
