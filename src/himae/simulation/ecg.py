"""A schematic ECG lead for the same beats: each wave of a complex is a bell curve."""

import numpy as np
from numpy.typing import NDArray

from himae.simulation.rhythm import Beats

TRANSIT_S = 0.2  # from the R peak to the foot of the pulse
REACH_S = 0.5  # no wave lies further than this from its R peak

# Each wave's seconds after the R peak, width in seconds, and height in millivolts.
P_WAVE = [(-0.16, 0.022, 0.14)]
NARROW = [(-0.03, 0.008, -0.12), (0, 0.011, 1.1), (0.03, 0.01, -0.25), (0.24, 0.045, 0.28)]
WIDE = [(0, 0.035, 1.4), (0.08, 0.03, -0.5), (0.26, 0.06, -0.45)]
COMPLEXES = {"N": P_WAVE + NARROW, "S": P_WAVE + NARROW, "F": NARROW, "V": WIDE}


def render_ecg(beats: Beats, seconds: float, rate: float) -> NDArray[np.float64]:
    """Draw the lead, in millivolts."""
    length = round(seconds * rate)
    reach = round(REACH_S * rate)
    lead = np.zeros(length)
    for kind, waves in COMPLEXES.items():
        peaks = beats.times[beats.kinds == kind, None] - TRANSIT_S
        steps = np.rint(peaks * rate).astype(int) + np.arange(-reach, reach)
        since = steps / rate - peaks
        shapes = np.zeros(steps.shape)
        for delay, width, height in waves:
            shapes += height * np.exp(-0.5 * ((since - delay) / width) ** 2)
        inside = (steps >= 0) & (steps < length)
        lead += np.bincount(steps[inside], shapes[inside], length)
    return lead
