"""Packets: stretches of rows that are stamped at, or almost at, the same moment."""

import numpy as np

from himae.signal.clock import Floats, Indices


def typical_step(times: Floats) -> float:
    """Estimate the time from one sample to the next, in the unit of `times`; 0 if time never advances."""
    steps = np.diff(times)
    if len(steps) and are_even(steps):
        return float(steps.mean())
    starts = packet_starts(times)
    if len(starts) < 2:
        return 0.0
    steps = np.diff(times[starts]) / np.diff(starts)
    median = np.median(steps)
    usual = steps[np.abs(steps - median) <= 0.6 * abs(median)]  # a coarse clock ticks 2, 3, 2, 3 for 2.5
    return abs(float(usual.mean() if len(usual) else median))


def are_even(steps: Floats) -> bool:
    """Say whether every step is one sample period, give or take a little jitter."""
    return bool(steps.max() < 1.45 * steps.min())


def packet_starts(times: Floats) -> Indices:
    """Find the rows that open a packet."""
    steps = np.diff(times)
    if len(steps) == 0:
        return np.zeros(1, dtype=np.int64)
    low, usual, high = np.quantile(thinned(steps), [0.25, 0.5, 0.75])
    # The pace is measured over a lag that spans packets. Even steps need only a short one, since 150 such
    # rows may be a usable stretch between holes.
    lag = 75 if high - low < usual / 2 else 1024
    lag = min(lag, max(1, len(steps) // 2))
    if 64 < len(steps) < 4 * lag:  # most lags would span a lone hole, so it is cut down
        largest_step = 4 * np.sort(np.abs(steps))[-3]
        times = np.cumsum(np.append(0, np.minimum(steps, largest_step)))
    pace = np.median(thinned(times[lag:]) - thinned(times[:-lag])) / lag
    together = abs(pace) * (0.25 if usual < pace / 4 else 0.06)
    return np.flatnonzero(np.append(True, np.abs(steps) > together))


def stamped_rows(times: Floats, starts: Indices) -> Indices:
    """Return the first row of each packet, or the last if the stamps clearly fit those better."""
    if len(starts) < 6 or len(starts) == len(times):
        return starts
    steps = np.diff(times[starts])[1:-1]
    sizes = np.diff(starts)
    period = np.median(thinned(steps / sizes[1:-1]))
    usual_step = abs(np.median(thinned(steps)))

    def misfit(rows_per_step: Indices) -> float:
        return float(np.minimum(np.abs(steps - rows_per_step * period), usual_step).sum())

    if misfit(sizes[2:]) < 0.7 * misfit(sizes[1:-1]):
        return np.append(starts[1:], len(times)) - 1
    return starts


def thinned(values: Floats) -> Floats:
    """Take a few thousand of the values, in stretches, so that no packet length aliases."""
    if len(values) < 8192:
        return values
    stretches = values[: len(values) // 256 * 256].reshape(-1, 256)
    return stretches[:: len(values) // 4096].ravel()
