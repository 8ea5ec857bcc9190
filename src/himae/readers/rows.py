"""The samples and stamps in the rows of a table, and which rows are no samples at all."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.errors import InputError
from himae.readers.channels import listed
from himae.readers.columns import choose_columns
from himae.readers.devices import Device
from himae.readers.names import time_unit
from himae.readers.options import TIME_UNITS, ReadOptions
from himae.readers.stamps import Stamps, is_clock_text
from himae.readers.tables.cells import is_missing, numbers, stripped
from himae.readers.tables.table import Table, Type
from himae.signal.clock import Floats

NO_READING = np.inf
"""Marks a sample that the sensor itself says is missing. NaN marks an empty cell, which may be no sample."""

_AT_ONCE = 1 << 20
_SHOWN_PEOPLE = 8

Cells = Mapping[int, pl.Series]
Flags = NDArray[np.bool_]


class RowReader:
    """Settles from the head of a table what its columns mean, and then reads its rows a batch at a time."""

    def __init__(self, table: Table, device: Device, options: ReadOptions) -> None:
        self.columns = columns = choose_columns(table, device, options)
        self.stated_rate = columns.rate if device.rate is None else device.rate
        self.types = {i: self._type_of(table, i) for i in columns.positions}
        self.people: set[str] = set()
        """The ids of those whose samples were seen so far."""
        self.trailing_notes = 0
        """The last rows so far that hold no number."""
        self.stamps: Stamps | None = None
        head = dict(enumerate(table.head))
        if columns.time is not None:
            name = table.layout.names[columns.time]
            unit = TIME_UNITS.get(options.time_unit or "") or device.time_unit or unit_of(table, columns.time)
            rate = options.rate or self.stated_rate
            self.stamps = Stamps(self._clock_cells(head), name, unit, rate, options.zone)
        elif columns.counter is not None:
            self.stamps = Stamps(head[columns.counter], "", unit=1.0)

    def read(self, batch: list[pl.Series]) -> tuple[Floats, Floats | None]:
        """Return the samples of a batch, and the offsets of their stamps or counts if there are any."""
        cells = self._own_rows(dict(zip(self.types, batch, strict=True)))
        values = numbers(cells[self.columns.channel]).cast(pl.Float64)
        if len(values):
            self.trailing_notes = _count_trailing_nulls(values)
        samples = values.to_numpy()
        if self.columns.status is not None:
            failed = numbers(cells[self.columns.status]).to_numpy() == -1
            samples = np.where(failed, NO_READING, samples)
        if self.stamps is None:
            return samples, None

        clock_cells = self._clock_cells(cells).head(len(samples))
        offsets = self.stamps.offsets(clock_cells)
        if len(offsets) != len(samples):
            raise InputError("its time and its PPG differ in length: give one timestamp for each sample")
        if clock_cells.dtype == pl.String and np.isnan(offsets).any():
            is_note = np.isnan(offsets) & ~is_missing(clock_cells).to_numpy()  # words in place of the time
            return samples[~is_note], offsets[~is_note]
        return samples, offsets

    def check_people(self) -> None:
        """Refuse a table of several people, unless one of them was asked for."""
        wanted, people = self.columns.person_id, sorted(self.people)
        if wanted is None and len(people) > 1:
            shown = listed(people[:_SHOWN_PEOPLE]) + (", ..." if len(people) > _SHOWN_PEOPLE else "")
            raise InputError(
                f"holds the samples of {len(people):,} people ({shown}): "
                "save each as a file of their own, or choose one by id with `channel=`"
            )
        if wanted is not None and wanted not in people:
            raise InputError(
                f"has no channel or person {wanted!r}: with `channel=`, choose a column "
                f"such as {self.columns.label!r}, or an id such as {listed(people[:_SHOWN_PEOPLE])}"
            )

    def _type_of(self, table: Table, position: int) -> Type:
        if position == self.columns.person:
            return pl.String
        if position == self.columns.source or is_clock_text(table.head[position]):
            return table.head[position].dtype
        return table.hint(position)

    def _own_rows(self, cells: Cells) -> Cells:
        """Drop the rows of other sensors, of other people, and of events."""
        columns = self.columns
        keep = []
        if columns.source is not None:
            keep.append(stripped(cells[columns.source]) == columns.label)
        if columns.event is not None:
            keep.append(stripped(cells[columns.event]).is_null())
        if columns.person is not None:
            ids = cells[columns.person]
            with_samples = ids.filter(numbers(cells[columns.channel]).is_not_null())
            self.people.update(stripped(with_samples.unique()).drop_nulls())
            if columns.person_id is not None:
                keep.append(stripped(ids) == columns.person_id)
        if not keep:
            return cells
        own = pl.select(pl.all_horizontal(keep)).to_series()
        return {i: column.filter(own) for i, column in cells.items()}

    def _clock_cells(self, cells: Cells) -> pl.Series:
        columns = self.columns
        if columns.time is None:
            return cells[columns.counter or 0]
        if columns.date is None:
            return cells[columns.time]
        return stripped(cells[columns.date]) + " " + stripped(cells[columns.time])


def _count_trailing_nulls(values: pl.Series) -> int:
    """Count the rows below the last number, if they are few enough to be a footer."""
    if values[-1] is not None:
        return 0
    return values.tail(16).is_not_null().reverse().arg_max() or 0


def unit_of(table: Table, position: int) -> float | None:
    """Return the seconds in the unit that a time column's row of units, or else its name, gives."""
    units = table.layout.units
    return (time_unit(units[position]) if units else None) or time_unit(table.layout.names[position])


def stamped_samples(samples: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Return the rows that are samples, each with a stamp. Both arrays are compacted in place."""
    if len(times) > 100 and abs(times[-1] - times[-2]) > abs(times[-2] - times[0]) > 0:  # cut off, or a total
        times[-1] = np.nan
    if np.isfinite(times.sum() + samples.sum()):
        return samples, times
    stamped = np.isfinite(times)
    if not stamped.any():
        raise InputError("its time column holds no readable times: use ISO 8601 or Unix time")
    filled = ~np.isnan(samples)
    sparse = np.count_nonzero(stamped) < 0.9 * np.count_nonzero(filled | stamped)
    if sparse and (ruled := _ruled(times, stamped, filled)) is not None:
        return samples[ruled[0]], ruled[1]

    keep = filled.copy()
    if not has_foreign_rows(samples, times):
        keep |= stamped
        if sparse:  # only the first row of a packet has a stamp, so a run of empty rows is missing samples
            keep[1:-1] |= ~filled[:-2] | ~filled[2:]
            keep[_last(filled | stamped) + 1 :] = False
    keep[: stamped.argmax()] = False
    if np.count_nonzero(stamped) > 0.9 * np.count_nonzero(keep):  # then what follows the last is a footer
        keep[_last(stamped) + 1 :] = False
    return _compacted(samples, times, keep)


def has_foreign_rows(samples: Floats, times: Floats) -> bool:
    """Say whether the rows with an empty cell belong to another sensor, and are no missing samples."""
    rows = np.flatnonzero(~np.isnan(samples[:_AT_ONCE]))
    across_empty = np.diff(rows) > 1
    if 5 * np.count_nonzero(across_empty) > len(rows):  # no sensor loses so many
        return True
    # A missing sample takes up time, and another sensor's row does not.
    steps = np.diff(times[rows])
    across_empty &= np.isfinite(steps)
    if not across_empty.any():
        return False
    return bool(np.median(steps[across_empty]) < 1.5 * np.nanmedian(steps))


def carried_forward(times: Floats, last: float = np.nan) -> Floats:
    """Give each row without a stamp the one before it."""
    known = pl.Series(np.where(np.isfinite(times), times, np.nan), nan_to_null=True)
    return known.forward_fill().fill_null(last).to_numpy(writable=True)


def _last(flags: Flags) -> int:
    return len(flags) - 1 - int(flags[::-1].argmax())


def _ruled(times: Floats, stamped: Flags, filled: Flags) -> tuple[slice, Floats] | None:
    """Return the rows and their times, if a few stamps count the rows evenly, as VitalDB's do."""
    rows = np.flatnonzero(stamped)
    if len(rows) < 3:
        return None
    step = (times[rows[-1]] - times[rows[0]]) / (rows[-1] - rows[0])
    first_step = (times[rows[1]] - times[rows[0]]) / (rows[1] - rows[0])
    error = np.abs(times[rows] - times[rows[0]] - step * (rows - rows[0])).max()
    if not (error < step / 2 and abs(first_step - step) < 0.05 * step):
        return None
    end = max(rows[-1], _last(filled)) + 1
    return slice(rows[0], end), times[rows[0]] + step * np.arange(end - rows[0])


def _compacted(samples: Floats, times: Floats, keep: Flags) -> tuple[Floats, Floats]:
    end, last = 0, np.nan
    for start in range(0, len(keep), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        known = carried_forward(times[part], last)
        last = known[-1]
        count = int(np.count_nonzero(keep[part]))
        samples[end : end + count] = samples[part][keep[part]]
        times[end : end + count] = known[keep[part]]
        end += count
    return samples[:end], times[:end]
