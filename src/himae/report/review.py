"""What a reviewer is asked to judge, and which of the waveform the page has room for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.models.config import Config, Head
from himae.monitor.beats import finds_beats
from himae.report.cells import duration, head_title
from himae.report.person import SCORED, Person, flag_column, shown_heads

SPOT_CHECKS = 30  # unflagged windows for each head: verdicts on flags alone say nothing of what was missed
EDGE = 3  # windows on each side of an episode's onset and end, which are held before its body
BODY = 6  # windows of an episode's body that are held together
CONTEXT = 3  # windows on each side of an item, where there is room for more than one
WHOLE_BYTES = 1_000_000  # a waveform as small as this is held whole
WINDOW_BYTES, BEAT_BYTES, ITEM_BYTES = 64, 12, 20  # at most, in JSON, beside the waves
LAST = 1e9  # ranks after every item

BEAT_LETTERS = {"normal": "N", "pvc": "V", "pac": "S"}


@dataclass(frozen=True)
class Queue:
    """Items of one sort. Confirming one gives its windows' `label` the value `claim`."""

    kind: str
    """`episode`, `beat`, `window` or `check`."""
    label: str
    claim: int
    first: NDArray
    last: NDArray
    """Each item's first and last window."""
    detail: NDArray
    """A beat's milliseconds into its window, or else how many windows the item has in all."""

    def __len__(self) -> int:
        return len(self.first)

    @property
    def title(self) -> str:
        """What its items are called."""
        name = head_title(self.label)
        return f"{name} spot checks" if self.kind == "check" else f"{name} {self.kind}s"


@dataclass(frozen=True)
class Review:
    """The data of a page's review."""

    queues: list[dict[str, Any]]
    windows: dict[str, list]
    omissions: list[str]
    """What had to be left out, in words."""


def review_labels(config: Config) -> list[str]:
    """List the labels that verdicts can give."""
    binary = [head.name for head in shown_heads(config) if head.kind == "binary"]
    of_beats = ["pvc", "pac"] if finds_beats(config) else []
    return list(dict.fromkeys([*binary, *of_beats]))


def review(person: Person, heads: Sequence[Head], seconds: float, room: int) -> Review:
    """Choose the items and their waveform, in at most `room` bytes."""
    rng = np.random.default_rng(0)
    queues = [queue for queue in _queues(person, heads, rng) if len(queue)]
    costs = _costs(person, queues)
    ranks = _ranks(queues, len(costs), rng)
    if costs.sum() <= WHOLE_BYTES:
        ranks[:] = 0
    order = np.argsort(ranks, kind="stable")
    held = np.zeros(len(costs), bool)
    held[order[costs[order].cumsum() <= room]] = True
    held &= np.isfinite(ranks)

    kept = [_within(queue, held) for queue in queues]
    omissions = [
        note for whole, part in zip(queues, kept, strict=True) for note in _omissions(whole, part, seconds)
    ]
    return Review([_queue_data(queue) for queue in kept], _window_data(person, held), omissions)


def _queues(person: Person, heads: Sequence[Head], rng: np.random.Generator) -> Iterator[Queue]:
    """Yield episodes, flagged beats, any other flagged windows, and then the spot checks."""
    windows = person.windows
    asked: dict[str, NDArray] = {}  # for each label, the windows that an episode or a beat already covers
    if "episode" in windows.columns:
        episode = windows["episode"].to_numpy()
        asked["af"] = rows = np.flatnonzero(np.isfinite(episode))
        _, onsets, lengths = np.unique(episode[rows], return_index=True, return_counts=True)
        yield Queue("episode", "af", 1, rows[onsets], rows[onsets] + lengths - 1, lengths)
    if person.beats is not None:
        for kind in ("pvc", "pac"):
            beats = person.beats.filter("scored", kind=kind)
            asked[kind] = rows = beats["window"].to_numpy().astype(int)
            yield Queue("beat", kind, 1, rows, rows, np.rint(1000 * beats["offset_s"].to_numpy()).astype(int))

    checks = []
    for head in heads:
        if head.threshold is None:
            continue
        flags = windows[flag_column(head.name)].to_numpy()  # NaN where not scored
        flagged, unflagged = (
            np.setdiff1d(np.flatnonzero(flags == flag), asked.get(head.name, [])) for flag in (1, 0)
        )
        yield Queue("window", head.name, 1, flagged, flagged, np.ones_like(flagged))
        sample = np.sort(rng.permutation(unflagged)[:SPOT_CHECKS])
        checks.append(Queue("check", head.name, 0, sample, sample, np.ones_like(sample)))
    yield from checks


def _costs(person: Person, queues: Sequence[Queue]) -> NDArray:
    """Give the bytes that each window would take on the page, with its beats and items."""
    count = len(person.windows)
    waves = person.windows.select(pl.sum_horizontal(pl.col("ppg", "ecg").bin.size())).to_series()
    costs = WINDOW_BYTES + waves.to_numpy() * 4 / 3  # in base 64
    if person.beats is not None:
        costs += BEAT_BYTES * np.bincount(person.beats["window"], minlength=count)
    for queue in queues:
        costs += ITEM_BYTES * np.bincount(queue.first, minlength=count)
    return costs


def _ranks(queues: Sequence[Queue], count: int, rng: np.random.Generator) -> NDArray:
    """Rank the windows: queues take turns, each in random order, so what is left out is a fair sample."""
    ranks = np.full(count, np.inf)

    def want(centres: NDArray, reach: int, places: NDArray) -> None:
        for shift in range(-reach, reach + 1):
            np.minimum.at(ranks, np.clip(centres + shift, 0, count - 1), places)

    for queue in queues:
        first, last = queue.first, queue.last
        places = rng.permutation(len(first)).astype(float)
        if queue.kind == "episode":
            want(first, EDGE, places)
            want(last, EDGE, places)
            body = np.concatenate([np.arange(one, end + 1) for one, end in zip(first, last, strict=True)])
            blocks, block = np.unique(body // BODY, return_inverse=True)
            want(body, 0, len(first) + rng.permutation(len(blocks)).astype(float)[block])
        else:
            want(first, 1, places)
            want(first, CONTEXT, LAST + places)
    return ranks


def _within(queue: Queue, held: NDArray[np.bool_]) -> Queue:
    """Keep the items that have a window on the page, and count their windows among those held."""
    before = np.r_[0, held.cumsum()]
    first, last = before[queue.first], before[queue.last + 1] - 1
    kept = last >= first
    return replace(queue, first=first[kept], last=last[kept], detail=queue.detail[kept])


def _omissions(whole: Queue, kept: Queue, seconds: float) -> Iterator[str]:
    if len(kept) < len(whole):
        yield f"It holds {len(kept):,} of the {len(whole):,} {whole.title}, chosen at random."
    whole_s, kept_s = (seconds * int(np.sum(queue.last - queue.first + 1)) for queue in (whole, kept))
    if whole.kind == "episode" and kept_s < whole_s:
        yield (
            f"It holds {duration(kept_s)} of the {duration(whole_s)} in {whole.title}, "
            "and a verdict covers only what is here."
        )


def _queue_data(queue: Queue) -> dict[str, Any]:
    return {
        "kind": queue.kind,
        "label": queue.label,
        "name": head_title(queue.label),
        "title": queue.title,
        "claim": queue.claim,
        "items": np.column_stack([queue.first, queue.last, queue.detail]).tolist(),
    }


def _window_data(person: Person, held: NDArray[np.bool_]) -> dict[str, list]:
    windows = person.windows.with_row_index("window").filter(held)
    columns = [
        pl.col("axis_s", "start_s").round(3),
        pl.col("part"),
        SCORED.cast(pl.Int8).alias("scored"),
        pl.col("ppg", "ecg").bin.encode("base64"),
    ]
    if person.beats is not None:
        marks = _marks(person.beats.join(windows.select("window"), "window", "semi", maintain_order="left"))
        windows = windows.join(marks, "window", "left", maintain_order="left")
        columns.append(pl.col("beats_text").fill_null("").alias("beats"))
    return windows.select(columns).to_dict(as_series=False)


def _marks(beats: pl.DataFrame) -> pl.DataFrame:
    """Write each window's beats as in `N420:810 V930 ?1900`: kind, milliseconds, and any interval."""
    letter = (
        pl.when("scored").then(pl.col("kind").cast(pl.String).replace(BEAT_LETTERS)).otherwise(pl.lit("?"))
    )
    interval = pl.format(":{}", pl.col("interval_ms").round().cast(pl.Int32)).fill_null("")
    offset_ms = (1000 * pl.col("offset_s")).round().cast(pl.Int32)
    marks = beats.select("window", beats_text=pl.concat_str(letter, offset_ms, interval))
    return marks.group_by("window").agg(pl.col("beats_text").str.join(" "))
