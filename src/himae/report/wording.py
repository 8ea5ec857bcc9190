"""The report's figures and notes, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from himae.errors import as_flags
from himae.report.cells import NOTHING, Row, counted, duration, head_title, printable
from himae.report.person import Part, Person

FIGURES = {
    "hours": "Recorded",
    "coverage": "Scored",
    "heart_rate_resting": "Resting heart rate",
    "heart_rate_night": "Night heart rate",
    "af_burden": "AF burden",
    "af_episodes": "AF episodes",
    "pvc_burden": "PVC burden",
    "rmssd_ms": "RMSSD",
}
REASONS = {
    "gap": "missing samples",
    "flat": "a flat signal",
    "clipped": "a clipped signal",
    "noisy": "motion or no clear pulse",
}


class Tile(NamedTuple):
    """A headline figure."""

    title: str
    value: str
    detail: str


def heading(person: Person) -> str:
    """Give a page's heading: the person's id or, where a file stands for them, its name without folders."""
    first = person.parts[0]
    return printable(
        first.path.name if first.path and first.outcome.name == person.person_id else person.person_id
    )


def title(name: str) -> str:
    """Give the heading of a column of the summary."""
    head, _, measure = name.rpartition("_")
    return FIGURES.get(name) or f"{head_title(head)}, {measure}"


def value(figures: Row, name: str) -> str:
    """Write a figure with its unit."""
    number = figures[name]
    if number is None:
        return NOTHING
    if name.endswith("hours"):
        return duration(3600 * number)
    if name.endswith(("coverage", "_burden", "_flagged")):
        return "<0.1%" if 0 < number < 0.0005 else f"{number:.1%}".replace(".0%", "%")
    if name.endswith("_mean"):
        return f"{number:.4g}"
    if name.startswith("heart_rate"):
        return f"{number:.0f} bpm"
    return f"{number:.0f} ms" if name.endswith("_ms") else f"{number:,}"


def columns(rows: Sequence[Row]) -> list[str]:
    """Choose a table's figures: the usual ones that any row has, and each other head's."""
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    of_heads = [name for name in names if name.endswith(("_flagged", "_mean"))]
    superseded = [name.replace("_burden", "_flagged") for name in names if name.endswith("_burden")]
    return [name for name in FIGURES if name in names] + [name for name in of_heads if name not in superseded]


def tiles(figures: Row) -> Iterator[Tile]:
    """Yield a person's headline figures."""
    worn = "" if figures["wear_hours"] is None else f"worn for {value(figures, 'wear_hours')}"
    yield Tile("Recorded", value(figures, "hours"), worn)
    yield Tile("Scored", value(figures, "coverage"), value(figures, "scored_hours"))
    details = {
        "heart_rate_resting": ("heart_rate_median", "median {}"),
        "af_burden": ("af_hours", f"{counted(figures.get('af_episodes') or 0, 'episode')}, {{}}"),
        "pvc_burden": ("beats", "of {} beats"),
        "rmssd_ms": ("sdnn_ms", "SDNN {}"),
    }
    if figures.get("af_episodes") == 0:
        details["af_burden"] = ("af_episodes", "no episode")
    for name, (detail, template) in details.items():
        if name not in figures or figures["wear_hours"] is None:  # pre-cut windows have none of these
            continue
        known = figures[detail] is not None and (figures[name] is not None or name == "heart_rate_resting")
        text = template.format(value(figures, detail)) if known else "too little signal"
        yield Tile(title(name), value(figures, name), text)
    for name in columns([figures]):
        if name not in FIGURES:
            yield Tile(title(name), value(figures, name), "of the scored windows")


def cohort_tiles(people: pl.DataFrame) -> Iterator[Tile]:
    """Yield a cohort's headline figures."""
    totals = people.select(pl.sum("recordings", "hours", "scored_hours")).row(0, named=True)
    totals["coverage"] = totals["scored_hours"] / totals["hours"] if totals["hours"] else None
    yield Tile("People", f"{len(people):,}", counted(totals["recordings"], "recording"))
    yield Tile("Recorded", value(totals, "hours"), "")
    yield Tile("Scored", value(totals, "coverage"), value(totals, "scored_hours"))
    episodes = people.get_column("af_episodes", default=pl.Series()).drop_nulls()
    if len(episodes):
        yield Tile(
            "With AF episodes", f"{(episodes > 0).sum():,}", f"of {len(episodes):,} with enough signal"
        )


def clock_note(parts: Sequence[Part]) -> str:
    """Say how to read the page's times."""
    clocked = [part for part in parts if part.start]
    if not clocked:
        return "No clock time is known, so times count from the start."
    if not all(part.knows_local_time for part in clocked):
        return "Times and days are in UTC. Give --timezone for local ones, and for the night heart rate."
    zones = sorted({part.zone_name or "the files' own local time" for part in clocked})
    return f"Times are in {' and '.join(zones)}."


def reading(part: Part) -> str:
    """Say how a recording was read, and why any windows have no score."""
    counts = Counter(part.outcome.windows)
    reasons = [f"{counts[status]:,} for {reason}" for status, reason in REASONS.items() if counts[status]]
    scored = f"{counts['ok']:,} of {counted(counts.total(), 'window')} scored"
    unscored = f" Not scored: {'; '.join(reasons)}." if reasons else ""
    return f"{message(part.outcome.reading)}. {scored}.{unscored}"


def message(text: str) -> str:
    """Write the library's words as the command line would."""
    return printable(as_flags(text))


def when(row: Row) -> str:
    """Write when an episode began. Elapsed time never looks like a time of day."""
    if row["time"]:
        return row["time"][: len("2000-01-01T00:00:00")].replace("T", " ")
    return f"{duration(row['start_s'])} from the start"


def course_names(person: Person) -> dict[int, str]:
    """Name each course that the timeline can show."""
    firsts = person.windows.filter(pl.col("course").is_first_distinct())["course", "part"]
    names = {}
    for course, part in firsts.rows():
        first = person.parts[part]
        names[course] = "Recordings with a clock" if first.start else first.outcome.name
    return names
