"""The simplest clock through points of sample position and time."""

import numpy as np

from himae.signal.clock import Clock, Floats, check_rate

_POINTS_PER_KNOT = 9


def fit_clock(
    positions: Floats, times: Floats, length: int, period: float, tolerance: float
) -> tuple[Clock, float]:
    """Fit a clock of `length` samples within `tolerance` seconds of the typical points.

    Also return the time of its first sample.
    """
    if len(positions) >= 4 * _POINTS_PER_KNOT:
        positions, times = _typical_points(positions, times, period)
    mean_position, mean_time = positions.mean(), times.mean()
    centred = positions - mean_position
    slope = period
    if len(times) > 1:
        slope = float(np.sum(centred * (times - mean_time)) / np.sum(centred**2))
    residual = times - mean_time - slope * centred
    if not (slope > 0 and np.abs(residual).max() <= tolerance):
        return _polyline(positions, times, length, tolerance)

    doubt_s = max(slope / 4, 3 * residual.std() * np.sqrt(12 / len(times)), np.ptp(residual))
    rate = _roundest(1 / slope, min(0.005, doubt_s / (length * slope)))
    check_rate(rate)
    return Clock.steady(length, rate), float(mean_time - mean_position / rate)


def _typical_points(positions: Floats, times: Floats, period: float) -> tuple[Floats, Floats]:
    """Keep, from each group of neighbours, the point whose lateness is the median."""
    groups = np.arange(len(positions) // _POINTS_PER_KNOT * _POINTS_PER_KNOT).reshape(-1, _POINTS_PER_KNOT)
    lateness = times - positions * period
    medians = groups[:, 0] + np.argsort(lateness[groups], axis=1)[:, _POINTS_PER_KNOT // 2]
    return positions[medians], times[medians]


def _roundest(rate: float, doubt: float) -> float:
    """Return the rate with the fewest decimals among those within the relative `doubt`."""
    rounded = (round(rate, decimals) for decimals in range(9))
    return next((candidate for candidate in rounded if abs(candidate - rate) <= doubt * rate), rate)


def _polyline(positions: Floats, times: Floats, length: int, tolerance: float) -> tuple[Clock, float]:
    """Fit a clock whose rate changes, and extend its first and last piece to the ends of the samples."""
    knots = _corners(positions, times, tolerance)
    positions = positions[knots]
    times = np.maximum.accumulate(times[knots])
    slopes = np.diff(times) / np.diff(positions)
    begin = times[0] - positions[0] * slopes[0]
    end = times[-1] + (length - positions[-1]) * slopes[-1]
    rate = float(f"{length / max(end - begin, 1e-9):.6g}")
    check_rate(rate)
    positions = np.concatenate([[0], positions[1:-1], [length]])
    times = np.concatenate([[begin], times[1:-1], [end]])
    return Clock(rate, positions, np.round(times - begin, 4)), float(begin)


def _corners(positions: Floats, times: Floats, tolerance: float) -> list[int]:
    """Find the points that a polyline needs to stay within `tolerance` of all (Douglas and Peucker)."""
    corners = [0]
    pending = [len(times) - 1]
    while pending:
        low, high = corners[-1], pending[-1]
        chord = np.interp(positions[low:high], positions[[low, high]], times[[low, high]])
        error = np.abs(times[low:high] - chord)
        if error.max() <= tolerance or high - low < 2:
            corners.append(pending.pop())
        else:
            margin = max(1, (high - low) // 16)  # bounds the depth, and so the time
            pending.append(low + margin + int(error[margin : len(error) - margin + 1].argmax()))
    return corners
