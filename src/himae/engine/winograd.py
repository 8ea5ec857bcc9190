"""Winograd's convolution: m outputs of a k-tap filter from m + k - 1 multiplications in place of m k."""

from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# By the number of points: 0, infinity, and these with either sign. Pairs keep the additions few, and the
# longer lists are those that amplify rounding errors least.
PAIRS = {6: (1, 2), 8: (1, 2, 0.5), 10: (0.42, 0.81, 1.24, 2.38), 12: (1, 0.36, 0.69, 1.45, 2.8)}


class Transforms(NamedTuple):
    """The matrices in y = output @ ((filter @ taps) * (input @ x))."""

    input: NDArray[np.float64]
    filter: NDArray[np.float64]
    output: NDArray[np.float64]


@cache
def transforms(taps: int, tile: int, whole_numbers: bool = False) -> Transforms:
    """Return the matrices that give `tile` outputs at once.

    With `whole_numbers`, the input and filter matrices hold integers, so int16 applies them exactly.
    """
    size = taps + tile - 1
    points = [0, *(sign * point for point in PAIRS[size] for sign in (1, -1))]

    def powers(coefficients: int) -> NDArray:
        """Return the matrix that evaluates a polynomial at the points and at infinity."""
        return np.vstack([np.vander(points, coefficients, increasing=True), np.eye(coefficients)[-1]])

    inverse = np.linalg.inv(powers(size)).T
    leading = np.array([row[np.abs(row) > 1e-9][-1] for row in inverse])[:, None]
    for_input = (inverse / leading).round(9)
    if not whole_numbers:
        return Transforms(for_input, powers(taps) * leading, powers(tile).T)
    input_factors = _common_denominators(for_input)
    filter_factors = _common_denominators(powers(taps))
    for_output = powers(tile) * leading / (input_factors * filter_factors)
    return Transforms(for_input * input_factors, powers(taps) * filter_factors, for_output.T)


def _common_denominators(matrix: NDArray) -> NDArray:
    """Return, as a column, the least factor that makes each row whole."""
    return np.array([[next(factor for factor in count(1) if not np.any(row * factor % 1))] for row in matrix])
