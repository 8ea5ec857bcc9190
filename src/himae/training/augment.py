"""Changes to conditioned windows that another sensor, wrist or breath could have made."""

import numpy as np
from numpy.typing import NDArray

from himae.signal.conditioning import Conditioning

KNOTS_HZ = (0, 0.5, 1, 2, 4, 8, 12)


def augment(
    windows: NDArray[np.float32], conditioning: Conditioning, rng: np.random.Generator, stretch: bool = True
) -> NDArray[np.float32]:
    """`stretch` slows some hearts a little, so it must be off where a label could be a rate."""
    count, length = windows.shape

    def sometimes(largest: float) -> NDArray:
        return rng.uniform(0, largest, (count, 1)) * (rng.random((count, 1)) < 0.5)

    def drift(knots_per_second: float) -> NDArray:
        knots = rng.normal(size=(count, round(knots_per_second * conditioning.seconds) + 2))
        return _interpolate(knots, np.linspace(0, knots.shape[1] - 1, length))

    if stretch:
        lost = sometimes(0.15) * (length - 1)
        windows = _interpolate(
            windows, lost * rng.random((count, 1)) + np.linspace(0, 1, length) * (length - 1 - lost)
        )

    # A smooth random gain and phase over frequency: the vendor's filter, and the tissue's.
    mirrored = np.fft.rfft(np.hstack([windows, windows[:, ::-1]]))
    hertz = np.arange(0, KNOTS_HZ[-1], 1 / (2 * conditioning.seconds))
    response = sometimes(0.35) * rng.normal(size=(count, 2 * len(KNOTS_HZ))).view(complex)
    mirrored[:, : len(hertz)] *= np.exp(
        _interpolate(response, np.interp(hertz, KNOTS_HZ, range(len(KNOTS_HZ))))
    )
    x = np.fft.irfft(mirrored)[:, :length]

    x += sometimes(0.25) * rng.choice((-1, 1), (count, 1)) * x * x
    x *= np.exp(sometimes(0.2) * drift(0.4))
    x += sometimes(0.3) * drift(0.8) + sometimes(0.05) * drift(20)
    return conditioning.apply(x)


def _interpolate(values: NDArray, positions: NDArray) -> NDArray:
    """Each row of `values` at its own row of `positions`, or at positions that all rows share."""
    left = np.minimum(positions.astype(int), values.shape[1] - 2)
    flat = left + np.arange(len(values))[:, None] * values.shape[1]
    before, after = values.take(flat), values.take(flat + 1)
    return before + (after - before) * (positions - left)
