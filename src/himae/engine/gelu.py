"""GELU as max(x, 0) - a Q(a) at a = |x|, with the normal distribution's tail Q fitted by a polynomial."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from himae.engine.targets import Precision

GELU_LOWEST = -0.1705  # just under the least value of GELU and of its fits


class TailFit(NamedTuple):
    """The tail up to `reach`, as a polynomial that is squared several times."""

    reach: float
    degree: int
    squarings: int
    evenness: int
    """1 spreads GELU's error evenly. 0 keeps it smallest near zero, where most activations lie."""


FITS: dict[Precision, TailFit] = {
    "fp32": TailFit(5.0, 5, 4, evenness=1),
    "int8": TailFit(3.5, 3, 2, evenness=0),
}


@cache
def coefficients(fit: TailFit) -> list[float]:
    """Return the polynomial, the highest power first, in numbers that float32 holds exactly."""
    power = 2**fit.squarings
    grid = np.linspace(0, fit.reach, 500)
    root = np.array([math.erfc(value / math.sqrt(2)) / 2 for value in grid]) ** (1 / power)
    sensitivity = (grid + 0.1) ** fit.evenness * root ** (power - 1) + 1e-6
    return np.polyfit(grid, root, fit.degree, w=sensitivity).astype(np.float32).tolist()


def tail(magnitude: Any, fit: TailFit) -> Any:
    """Return Q of an array or a Halide expression that lies between 0 and the fit's reach."""
    value, *lower = coefficients(fit)
    for coefficient in lower:
        value = value * magnitude + coefficient
    for _ in range(fit.squarings):
        value *= value
    return value
