"""A recording from a table of any format."""

from collections.abc import Callable

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.columns import Columns, choose_columns
from himae.readers.devices import recognise
from himae.readers.names import names_ppg, time_unit
from himae.readers.options import ReadOptions
from himae.readers.stamps import Stamps, is_clock_text
from himae.readers.tables.cells import normalise_name, numbers, stripped
from himae.readers.tables.layout import Table
from himae.readers.timing import Timeline, fit_timeline, restore_order
from himae.signal.recording import Clock, Floats, Recording, check_length, check_rate, check_span

_MANIFESTS = ({"path", "person_id"}, {"local_path", "global_idx"})
_FOOTER_ROWS = 16
_AT_ONCE = 1 << 20


def from_table(
    table: Table,
    options: ReadOptions,
    stated_rate: float | None = None,
    fit: Callable[[Floats], Timeline] = fit_timeline,
) -> Recording:
    _refuse_manifest(table)
    table, device = recognise(table)
    if all(cells.count() <= device.header_rows for cells in table.head):
        raise InputError("holds a header but no samples")
    columns = choose_columns(table, device, options.channel)
    rate = stated_rate or device.rate or columns.rate
    clock_at = columns.counter if columns.time is None else columns.time
    stamps = None if clock_at is None else Stamps(_clock_cells(table.head, columns), _unit(table, columns))
    samples, times = _load(table, columns, stamps)
    samples = samples[device.header_rows :]
    if np.isnan(samples[:1000]).all() and np.isnan(samples).all():
        raise InputError(f"the column {columns.label} holds no numbers")

    timeline = None
    if stamps and clock_at is not None:
        samples, times = _stamped(samples, times)
        if columns.time is None:
            timeline = _counted(times, rate or options.rate)
        elif len(times) > 1 and (times[0] != times[-1] or times.any()):
            stamps.to_seconds(times, table.layout.names[clock_at], options.rate or rate)
            times, samples = restore_order(times, samples)
            timeline = fit(times)
            rate = timeline.clock.rate
        del times  # before `fill` copies the samples
    return options.recording(
        timeline.fill(samples) if timeline else samples,
        rate,
        channel=columns.label,
        source=device.name,
        polarity=device.polarity if device.owns(columns.label) else None,
        clock=timeline.clock if timeline else None,
    )


def _refuse_manifest(table: Table) -> None:
    names = {normalise_name(name) for name in table.layout.names}
    if any(marks <= names for marks in _MANIFESTS) and not any(map(names_ppg, names)):
        raise InputError(
            "is a manifest, not a recording: give the files that it lists, or their folder. "
            "Manifests are for prepare, pretrain, train and study"
        )


def _unit(table: Table, columns: Columns) -> float | None:
    if columns.time is None:
        return 1.0
    units = table.layout.units or [""] * len(table.head)
    return time_unit(units[columns.time]) or time_unit(table.layout.names[columns.time])


def _clock_cells(cells: list[pl.Series] | dict[int, pl.Series], columns: Columns) -> pl.Series:
    if columns.time is None:
        return cells[columns.counter or 0]
    if columns.date is None:
        return cells[columns.time]
    return stripped(cells[columns.date]) + " " + stripped(cells[columns.time])


def _load(table: Table, columns: Columns, stamps: Stamps | None) -> tuple[Floats, Floats]:
    """The samples, and their offsets in time if there are stamps."""
    wanted = (columns.channel, columns.time, columns.date, columns.counter, columns.stream)
    types = {i: pl.String if is_clock_text(table.head[i]) else table.hint(i) for i in wanted if i is not None}
    samples, times = _Growing(), _Growing()
    footer = 0
    for batch in table.batches(types):
        cells = dict(zip(types, batch, strict=True))
        if columns.stream is not None:
            ours = stripped(cells[columns.stream]) == columns.label
            cells = {i: column.filter(ours) for i, column in cells.items()}
        values = numbers(cells[columns.channel]).cast(pl.Float64)
        samples.extend(values.to_numpy())
        footer = values.tail(_FOOTER_ROWS).is_not_null().reverse().arg_max() or 0
        if stamps:
            times.extend(stamps.offsets(_clock_cells(cells, columns).head(len(values))))
    if stamps and times.length != samples.length:
        raise InputError("its time and its PPG differ in length: give one timestamp for each sample")
    if not stamps:  # a few last rows without a number are notes, not missing samples
        samples.length -= footer
    return samples.finish(), times.finish()


class _Growing:
    """An array that grows in place, so that a week of samples is never held twice."""

    _STEP = 6 << 20

    def __init__(self) -> None:
        self._array, self.length = np.empty(self._STEP), 0

    def extend(self, values: Floats) -> None:
        start, self.length = self.length, self.length + len(values)
        check_length(self.length)
        if self.length > len(self._array):
            self._array.resize(self.length + self._STEP, refcheck=False)
        self._array[start : self.length] = values

    def finish(self) -> Floats:
        self._array.resize(self.length, refcheck=False)
        return self._array


def _stamped(samples: Floats, times: Floats) -> tuple[Floats, Floats]:
    """The rows that are samples, each with a stamp. Both arrays are compacted in place."""
    if len(times) > 100 and abs(times[-1] - times[-2]) > abs(times[-2] - times[0]) > 0:  # cut off, or a total
        times[-1] = np.nan
    if np.isfinite(times.sum() + samples.sum()):
        return samples, times
    stamped = np.isfinite(times)
    if not stamped.any():
        raise InputError("its time column holds no readable times: use ISO 8601 or Unix time")
    keep = ~np.isnan(samples)
    # Many lone empty cells are the rows of another sensor, and few are missing samples.
    if 5 * np.count_nonzero(keep[1:] & ~keep[:-1]) <= np.count_nonzero(keep):
        keep |= stamped
    keep[: stamped.argmax()] = False
    # Rows after the last stamp are a footer, unless only the first row of each packet has one.
    if np.count_nonzero(stamped) > 0.9 * np.count_nonzero(keep):
        keep[len(keep) - stamped[::-1].argmax() :] = False

    end, last = 0, np.nan
    for start in range(0, len(keep), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        filled = pl.Series(np.where(stamped[part], times[part], np.nan), nan_to_null=True).forward_fill()
        known = filled.fill_null(last).to_numpy()
        count, last = int(keep[part].sum()), known[-1]
        samples[end : end + count], times[end : end + count] = samples[part][keep[part]], known[keep[part]]
        end += count
    return samples[:end], times[:end]


def _counted(counts: Floats, rate: float | None) -> Timeline | None:
    """Samples that a counter skips are lost. It may start again at zero, as those of few bits do."""
    if rate is None or len(counts) < 2:
        return None
    check_rate(rate)
    check_span(np.ptp(counts) / rate)
    before = np.flatnonzero(np.diff(counts) != 1) + 1
    steps, cycle = counts[before] - counts[before - 1], int(np.ptp(counts)) + 1
    overflowed = (steps - 1) % cycle if cycle.bit_count() == 1 else 0
    skipped = np.where(steps > 0, steps - 1, overflowed).astype(np.int64)
    brief = skipped <= 8
    clock = Clock.steady(len(counts) + int(skipped[brief].sum()), rate)
    holes = (before + np.cumsum(skipped * brief))[~brief]
    return Timeline(clock.with_holes(holes, skipped[~brief] / rate), np.repeat(before[brief], skipped[brief]))
