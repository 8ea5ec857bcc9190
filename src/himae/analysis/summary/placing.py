"""Where each of a person's recordings lies on their one axis of time.

Clocks place the recordings that have one. One without a clock is placed by any signal that it shares with
another, as a copy or an excerpt does. Recordings that are placed against one another form a course.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import polars as pl

from himae.analysis.summary.findings import Findings
from himae.signal.clocktime import seconds_between, time_at

DAY_S = 86400
SEGMENT_S = 300  # the axis meets the wall clock at multiples of this
FEWEST_LANDMARKS = 2  # that must agree on an offset


class Place(NamedTuple):
    """A recording's place."""

    course: int
    origin_s: float
    """Where the course's first recording begins on the axis."""
    offset_s: float
    """How much later this one begins."""
    start: datetime | None
    """By its own clock, or by that of a recording that holds the same signal."""


@dataclass
class _Course:
    offsets: dict[int, float]
    """Seconds from the course's reference to the start of each recording, by the recording's number."""
    reference: datetime | None = None


def place(recordings: Sequence[Findings]) -> list[Place]:
    """Give each recording's place. Courses lie over a day apart, so that nothing spans two of them."""
    places: dict[int, Place] = {}
    end_s: float = -DAY_S
    for number, course in enumerate(_courses(recordings)):
        earliest = min(course.offsets.values())
        origin_s = (end_s // DAY_S + 2) * DAY_S
        if course.reference:
            first = time_at(course.reference, earliest)
            origin_s += (60 * first.minute + first.second + first.microsecond / 1e6) % SEGMENT_S
        for i, offset in course.offsets.items():
            start = recordings[i].part.start
            if start is None and course.reference:
                start = time_at(course.reference, offset)
            places[i] = Place(number, origin_s, offset - earliest, start)
            last_s = max(recordings[i].windows["start_s"].tail(1), default=0)
            end_s = max(end_s, origin_s + offset - earliest + last_s)
    return [places[i] for i in range(len(recordings))]


def _courses(recordings: Sequence[Findings]) -> list[_Course]:
    starts = {i: one.part.start for i, one in enumerate(recordings) if one.part.start}
    links = _links(recordings) if len(starts) < len(recordings) else {}
    unplaced = set(range(len(recordings))) - set(starts)

    def grown(course: _Course) -> _Course:
        reached = list(course.offsets)
        for i in reached:
            for other, later_s in links.get(i, ()):
                if other in unplaced:
                    unplaced.remove(other)
                    course.offsets[other] = course.offsets[i] + later_s
                    reached.append(other)
        return course

    courses = []
    if starts:
        reference = min(starts.values())
        offsets = {i: seconds_between(reference, start) for i, start in starts.items()}
        courses.append(grown(_Course(offsets, reference)))
    while unplaced:
        first = min(unplaced)
        unplaced.remove(first)
        courses.append(grown(_Course({first: 0})))
    return courses


def _links(recordings: Sequence[Findings]) -> dict[int, list[tuple[int, float]]]:
    """For each recording, list those that hold some of its signal, and how much later each begins."""
    links = defaultdict(list)
    first_with: dict[str, int] = {}
    for i, one in enumerate(recordings):
        original = first_with.setdefault(one.part.digest, i)
        if original != i and one.part.consecutive:
            links[original].append((i, 0.0))
            links[i].append((original, 0.0))

    tables = [
        one.landmarks.with_columns(i=i) for i, one in enumerate(recordings) if one.landmarks is not None
    ]
    if len(tables) < 2:
        return links
    repeated = pl.concat(tables).filter(pl.col("i").n_unique().over("digest") > 1)
    pairs = repeated.join(repeated, "digest", suffix="_other").filter(pl.col("i") != pl.col("i_other"))
    pairs = pairs.with_columns(later_s=pl.col("time_s") - pl.col("time_s_other"))
    agreeing = ((pl.col("later_s") - pl.median("later_s")).abs() < 1).sum()
    offsets = pairs.group_by("i", "i_other").agg(
        pl.median("later_s"), certain=pl.col("whole").any() | (agreeing >= FEWEST_LANDMARKS)
    )
    for i, other, later_s in offsets.filter("certain").drop("certain").sort("i", "i_other").rows():
        links[i].append((other, later_s))
    return links
