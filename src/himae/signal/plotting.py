"""A stretch of a recording, drawn with its beats."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from himae.errors import UsageError
from himae.signal.clocktime import time_at
from himae.signal.recording import Floats, Recording

_MARKS = {"normal": ("o", "tab:green"), "pvc": ("v", "tab:red"), "pac": ("^", "tab:orange")}
_OTHER_MARK = ("o", "tab:blue")


def plot_stretch(recording: Recording, start_s: float, end_s: float, beats: Any, ax: Axes | None) -> Axes:
    """Draw what `Recording.plot` describes."""
    if not max(start_s, 0) < min(end_s, recording.duration):
        raise UsageError(
            f"the recording lasts {recording.duration:g} s, and has nothing from {start_s:g} to {end_s:g} s: "
            "give a `start_s=` and a later `end_s=` within it"
        )
    beat_times, kinds = _times_and_kinds(beats, recording.name)
    times, samples = recording.between(start_s, end_s)
    if ax is None:
        _, ax = plt.subplots(figsize=(12, 3), layout="constrained")
    ax.plot(times, samples, color="0.2", linewidth=0.9)

    shown = (start_s <= beat_times) & (beat_times < end_s) & (len(times) > 0)
    for kind in np.unique(kinds[shown]):
        at = beat_times[shown & (kinds == kind)]
        marker, colour = _MARKS.get(kind, _OTHER_MARK)
        ax.plot(at, np.interp(at, times, samples), marker=marker, color=colour, linestyle="none", label=kind)
    if shown.any():
        ax.legend(loc="upper right", ncols=len(_MARKS))

    title = recording.name
    if recording.start:
        title += f", {time_at(recording.start, start_s).isoformat(sep=' ', timespec='seconds')}"
    ax.set_title(title, parse_math=False)
    ax.set_xlabel("Seconds from the start")
    ax.set_ylabel(recording.channel or "PPG", parse_math=False)
    ax.set_xlim(start_s, min(end_s, recording.duration))
    ax.yaxis.set_inverted(recording.polarity == "down")
    return ax


def _times_and_kinds(beats: Any, name: str) -> tuple[Floats, NDArray[np.str_]]:
    """Return the beats of one recording, from a pandas or polars table or from bare times."""
    columns = list(getattr(beats, "columns", ()))
    if not columns:
        times = np.asarray(() if beats is None else beats, dtype=np.float64)
        return times, np.full(len(times), "beat")
    if "time_s" not in columns:
        raise UsageError("`beats=` has no column time_s: give what himae.beats returns, or times in seconds")
    times = np.asarray(beats["time_s"], dtype=np.float64)
    kinds = np.array(list(beats["kind"]), dtype=str) if "kind" in columns else np.full(len(times), "beat")
    names = np.array(list(beats["recording"]) if "recording" in columns else [], dtype=str)
    if len(set(names)) <= 1:
        return times, kinds
    if name not in names:
        raise UsageError(f"`beats=` holds several recordings, and none is {name!r}: give the rows of one")
    return times[names == name], kinds[names == name]
