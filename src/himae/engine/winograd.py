"""Winograd's convolution: m outputs of a k-tap filter from m + k - 1 multiplications in place of m k.

y = output @ ((filter @ taps) * (input @ x))
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TILE = 4
# By the number of points: 0, infinity, and these with either sign. Pairs keep the additions few, and the
# longer lists are those that amplify rounding errors least.
PAIRS = {6: (1, 2), 8: (1, 2, 0.5), 10: (0.42, 0.81, 1.24, 2.38), 12: (1, 0.36, 0.69, 1.45, 2.8)}


class Transforms(NamedTuple):
    input: NDArray[np.float64]
    filter: NDArray[np.float64]
    output: NDArray[np.float64]


@cache
def transforms(taps: int, tile: int = TILE) -> Transforms:
    size = taps + tile - 1
    points = [0, *(sign * point for point in PAIRS[size] for sign in (1, -1))]

    def powers(count: int) -> NDArray:
        """Evaluates a polynomial of `count` coefficients at the points and at infinity."""
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    inverse = np.linalg.inv(powers(size)).T
    scale = np.array([row[np.abs(row) > 1e-9][-1] for row in inverse])[:, None]  # moved to the filter's side
    return Transforms((inverse / scale).round(9), powers(taps) * scale, powers(tile).T)
