"""A recording from a table of any format."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.devices import Device
from himae.readers.headers import recognise
from himae.readers.names import has, names_ppg
from himae.readers.nested import flattened
from himae.readers.options import ReadOptions
from himae.readers.rows import NO_READING, RowReader, stamped_samples, unit_of
from himae.readers.stamps import Stamps
from himae.readers.tables import normalise_name
from himae.readers.tables.table import Table
from himae.signal.clock import Clock, Floats, check_length, check_rate, check_span
from himae.signal.clocktime import seconds_between
from himae.signal.recording import Recording
from himae.signal.timing import BRIEF_SAMPLES, Timeline, fit_timeline
from himae.signal.timing.order import restore_order
from himae.signal.timing.survey import LARGEST_CORRECTION

_MANIFESTS = ({"path", "person_id"}, {"local_path", "global_idx"})


def from_table(table: Table, options: ReadOptions, stated_rate: float | None = None) -> Recording:
    """Read the PPG in a table. `stated_rate` is one that the file gives outside the table."""
    table, device = describe(table, options)
    if stated_rate is not None:
        device = replace(device, rate=stated_rate)
    return from_device_table(table, device, options)


def describe(table: Table, options: ReadOptions) -> tuple[Table, Device]:
    """Return the table with one named sample on each row, and the device that wrote it."""
    names = {normalise_name(name) for name in table.layout.names}
    if any(marks <= names for marks in _MANIFESTS) and not any(map(names_ppg, names)):
        raise InputError("is a manifest, not a recording: give one of the files that it lists")
    return recognise(flattened(table, options.channel))


def from_device_table(table: Table, device: Device, options: ReadOptions) -> Recording:
    """Read the PPG in a table whose device is known."""
    if all(cells.count() <= device.header_rows for cells in table.head):
        raise InputError("holds a header but no samples")
    reader = RowReader(table, device, options)
    columns = reader.columns
    samples, times = _load(table, reader, device.header_rows)
    rate, start, timeline = reader.stated_rate, device.start, None
    if reader.stamps:
        samples, times = stamped_samples(samples, times)
    if columns.status is not None:
        samples[samples == NO_READING] = np.nan

    if columns.counter is not None:
        timeline = _counted(times, rate or options.rate)
    elif reader.stamps and len(times) > 1 and (times[0] != times[-1] or times.any()):
        reader.stamps.to_seconds(times)
        times, samples = restore_order(times, samples)
        timeline = fit_timeline(times)
        rate = timeline.clock.rate
        start = reader.stamps.moment(timeline.origin) or _start_from_elsewhere(table, reader, times, start)
    elif reader.stamps:
        start = reader.stamps.moment() or start
    elif rate and (stride := _stride_of(samples)):
        samples, rate = samples[stride], rate / stride.step
    del times  # before `fill` copies the samples

    polarity = device.polarity if device.owns(columns.label) else None
    return options.recording(
        timeline.fill(samples) if timeline else samples,
        rate,
        channel=columns.label,
        source=device.name,
        polarity=polarity,
        clock=timeline.clock if timeline else None,
        start=start,
    )


def _load(table: Table, reader: RowReader, header_rows: int) -> tuple[Floats, Floats]:
    """Return the samples, and the offsets of their stamps if there are any."""
    samples, times = _Growing(), _Growing()
    for batch in table.batches(reader.types):
        new_samples, offsets = reader.read(batch)
        samples.extend(new_samples)
        if offsets is not None:
            times.extend(offsets)
    reader.check_people()
    if not reader.stamps:  # a few last rows without a number are notes, not missing samples
        samples.length -= reader.trailing_notes
    values = samples.finish()[header_rows:]
    if not np.isfinite(values[:1000]).any() and not np.isfinite(values).any():
        cause = "has the status -1, no reading, on every row" if NO_READING in values else "holds no numbers"
        raise InputError(f"the column {reader.columns.label} {cause}")
    return values, times.finish()[header_rows:]


def _stride_of(samples: Floats) -> slice | None:
    """Find the rows of a channel that is slower than its table, and fills only every so many."""
    if np.isfinite(samples[:2]).all():
        return None
    rows = np.flatnonzero(np.isfinite(samples))
    step = int(np.gcd.reduce(np.diff(rows)))
    return slice(rows[0] % step, None, step) if step > 1 else None


class _Growing:
    """An array that grows in place, so that a week of samples is never held twice."""

    _STEP = 6 << 20

    def __init__(self) -> None:
        self._array = np.empty(0)
        self.length = 0

    def extend(self, values: Floats) -> None:
        start = self.length
        self.length += len(values)
        check_length(self.length)
        if start == 0:  # a large first batch promises more
            self._array = np.empty(self.length + (self._STEP if self.length > 1 << 16 else 0))
        elif self.length > len(self._array):
            self._array.resize(self.length + self._STEP, refcheck=False)
        self._array[start : self.length] = values

    def finish(self) -> Floats:
        self._array.resize(self.length, refcheck=False)
        return self._array


def _start_from_elsewhere(
    table: Table, reader: RowReader, times: Floats, stated: datetime | None
) -> datetime | None:
    """Date a sensor's own timer by the header, or by another column that runs with it, such as a phone's."""
    if stated is None and not reader.columns.other_times:
        return None
    if (np.diff(times) < -LARGEST_CORRECTION).any():  # after a restart, nothing says how much time has passed
        return None
    for position in reader.columns.other_times:
        name = table.layout.names[position]
        cells = table.head[position].head(len(times))
        first, last = (_moment_in(cells[row:][:1], unit_of(table, position)) for row in (0, len(cells) - 1))
        if first is None or last is None or (first.tzinfo is None) != (last.tzinfo is None):
            continue
        span = seconds_between(first, last)
        own_span = times[len(cells) - 1] - times[0]
        runs_with_it = span > 0 and abs(span - own_span) < 15 + 0.1 * own_span
        if runs_with_it or (span == 0 and has(name, "start")):
            return first
    return stated


def _moment_in(cell: pl.Series, unit: float | None) -> datetime | None:
    """Read a single stamp as a date, if it is one."""
    try:
        stamps = Stamps(cell, "", unit)
    except InputError:
        return None
    stamps.offsets(cell)
    return stamps.moment()


def _counted(counts: Floats, rate: float | None) -> Timeline | None:
    """Take the samples that a counter skips as lost."""
    if rate is None or len(counts) < 2:
        return None
    check_rate(rate)
    check_span(np.ptp(counts) / rate)
    before = np.flatnonzero(np.diff(counts) != 1) + 1
    skipped = skipped_counts(counts[before] - counts[before - 1], int(np.ptp(counts)) + 1)
    check_span(float(skipped.sum(dtype=np.float64)) / rate)
    brief = skipped <= BRIEF_SAMPLES
    clock = Clock.steady(len(counts) + int(skipped[brief].sum()), rate)
    holes = (before + np.cumsum(skipped * brief))[~brief]
    lost = np.repeat(before[brief], skipped[brief])
    return Timeline(clock.with_holes(holes, skipped[~brief] / rate), lost=lost)


def skipped_counts(steps: Floats, cycle: int) -> np.ndarray:
    """Count the samples that each step of a counter skips. One of few bits starts again after `cycle`."""
    overflowed = (steps - 1) % cycle if cycle.bit_count() == 1 else 0
    return np.where(steps > 0, steps - 1, overflowed).astype(np.int64)
