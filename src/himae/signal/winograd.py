"""Winograd's convolution: 4 outputs of a k-tap filter from k + 3 multiplications in place of 4 k.

y = output @ ((filter @ taps) * (input @ x))
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TILE = 4
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # small and in pairs, which keeps both rounding and additions few


class Transforms(NamedTuple):
    input: NDArray[np.float64]
    filter: NDArray[np.float64]
    output: NDArray[np.float64]


def transforms(taps: int) -> Transforms:
    size = taps + TILE - 1

    def powers(count: int) -> NDArray:
        """Evaluates a polynomial of `count` coefficients at the points and at infinity."""
        return np.vstack([np.vander(POINTS[: size - 1], count, increasing=True), np.eye(count)[-1]])

    inverse = np.linalg.inv(powers(size)).T
    scale = np.array([row[np.abs(row) > 1e-9][-1] for row in inverse])[:, None]  # moved to the filter's side
    return Transforms((inverse / scale).round(9), powers(taps) * scale, powers(TILE).T)
