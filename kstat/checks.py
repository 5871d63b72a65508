"""Checks of one option's value, whose messages say what is allowed and what was found."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from kstat.errors import KstatError

# The plain types come first, since the abstract one is slow to ask.
_REAL = (float, int, Real)


def is_among(value: object, words: Collection[str]) -> bool:
    """Whether a value of any type is one of these strings."""
    return isinstance(value, str) and value in words


def is_whole(value: object) -> bool:
    """Whether a value is an integer of any type. True and False are not."""
    return isinstance(value, (int, Integral)) and not isinstance(value, bool)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise unless the option is one of these strings."""
    if not is_among(value, choices):
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise KstatError(f"{name} must be one of {listed}; found {value!r}")


def require_flag(name: str, value: object) -> None:
    """Raise unless the option is True or False."""
    if not isinstance(value, (bool, np.bool_)):
        raise KstatError(f"{name} must be True or False; found {value!r}")


def require_whole(name: str, value: Any, least: int, most: int) -> None:
    """Raise unless the option is a whole number in this range."""
    if not (is_whole(value) and least <= value <= most):
        raise KstatError(f"{name} must be a whole number from {least} to {most:,}; found {value!r}")


def require_share(name: str, value: object) -> None:
    """Raise unless the option lies strictly between 0 and 1."""
    if not (isinstance(value, _REAL) and 0 < float(value) < 1):
        raise KstatError(f"{name} must be a number between 0 and 1; found {value!r}")


def require_positive(name: str, value: Any, at_most: float = math.inf) -> None:
    """Raise unless the option is a finite number above 0 and not above ``at_most``."""
    is_number = isinstance(value, _REAL) and not isinstance(value, bool)
    if not (is_number and 0 < value <= at_most and math.isfinite(value)):
        bound = "" if math.isinf(at_most) else f" and at most {at_most:g}"
        raise KstatError(f"{name} must be a number above 0{bound}; found {value!r}")


def require_number(
    name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> None:
    """Raise unless the option is a finite number in this range."""
    if not (isinstance(value, _REAL) and math.isfinite(value) and least <= float(value) <= most):
        ends = {"from": least, "to": most}
        span = "".join(f" {word} {end:g}" for word, end in ends.items() if math.isfinite(end))
        raise KstatError(f"{name} must be a finite number{span}; found {value!r}")
