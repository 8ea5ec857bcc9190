"""`himae.beats` beside NeuroKit2's `charlton`, and `Stream` beside `himae.screen`, on a simulated watch.

Needs `pip install neurokit2`. Times are the least CPU time of a few runs, so no side gains from more cores.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress

import neurokit2
import numpy as np

import himae

RATE = 25


def cpu_seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """Return the least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def watch(hours: float, motion: float, rate: float = RATE) -> himae.Recording:
    """Return a simulated hour, repeated."""
    hour = himae.simulate(3600, ["sinus", "pvc"], rate=rate, motion=motion).recording.samples
    return himae.Recording(np.resize(hour, round(3600 * hours * rate)), rate, polarity="up")


def charlton(recording: himae.Recording) -> None:
    """Clean a recording and find its peaks with NeuroKit2.

    It raises when one of its own windows begins on a peak, so it gets a minute at a time, and is spared the
    rest of such a minute.
    """
    rate = round(recording.rate)
    cleaned = neurokit2.ppg_clean(recording.samples, sampling_rate=rate)
    for minute in np.array_split(cleaned, max(len(cleaned) // (60 * rate), 1)):
        with suppress(ValueError):
            neurokit2.ppg_findpeaks(minute, sampling_rate=rate, method="charlton")


def in_packets(recording: himae.Recording, model: himae.Model) -> None:
    """Push a recording through a stream, a second at a time."""
    stream = himae.Stream(RATE, model, polarity="up")
    for packet in recording.samples.reshape(-1, RATE):
        stream.push(packet)
    stream.close()


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    hours = parser.parse_args().hours
    model = himae.load("screen")
    himae.beats(watch(0.01, 0), model)  # loads the engine

    print(f"| {hours:g} h | `himae.beats` | `charlton` | Share of its time |\n| --- | --- | --- | --- |")
    for rate, motion in ((RATE, 0.0), (64, 0.4)):
        recording = watch(hours, motion, rate)
        ours = cpu_seconds(lambda recording=recording: himae.beats(recording, model), repeats=1)
        theirs = cpu_seconds(lambda recording=recording: charlton(recording), repeats=1)
        print(f"| {rate} Hz, {motion:.0%} motion | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |")

    print("\n| 2 h | `Stream`, 1 s packets | `himae.screen` | Ratio |\n| --- | --- | --- | --- |")
    for motion in (0.0, 0.4):
        recording = watch(2, motion)
        live = cpu_seconds(lambda recording=recording: in_packets(recording, model), repeats=3)
        whole = cpu_seconds(lambda recording=recording: himae.screen(recording, model), repeats=3)
        print(f"| {motion:.0%} motion | {1000 * live:.0f} ms | {1000 * whole:.0f} ms | {live / whole:.1f} |")


if __name__ == "__main__":
    main()
