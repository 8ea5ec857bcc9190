"""Delimited text that is still arriving."""

from functools import partial
from io import BytesIO

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.options import ReadOptions
from himae.readers.rows import NO_READING, RowReader, carried_forward, has_foreign_rows
from himae.readers.tables.text import TextTable, open_text
from himae.readers.tabular import describe, from_device_table, skipped_counts
from himae.signal.clock import Floats
from himae.signal.timing.live import Timekeeper

Packet = tuple[Floats, Floats | None]
"""Samples, with NaN for missing ones, and their seconds since the first if the text has stamps."""


class TextParser:
    """Settles the layout, the columns and the unit of time from the first lines, and then parses more.

    `recording` is those first lines read as a file would be, and `first` is their packet.
    """

    def __init__(self, head: bytes, options: ReadOptions) -> None:
        table, device = describe(open_text(partial(BytesIO, head)), options)
        if not isinstance(table, TextTable):
            raise InputError("a stream needs one sample on each line")
        self.recording = from_device_table(table, device, options)
        self._table = table
        self._reader = RowReader(table, device, options)
        self._timekeeper = Timekeeper()
        self._last_stamp = np.nan
        self._highest_count = self._lowest_count = 0.0
        self._position = -1.0

        batch = [pl.concat(parts) for parts in zip(*table.batches(self._reader.types), strict=True)]
        samples, offsets = self._reader.read([cells[device.header_rows :] for cells in batch])
        self._has_foreign_rows = offsets is not None and has_foreign_rows(samples, offsets)
        # A time column that stands still, or has two stamps ahead of all its rows, times nothing.
        self._is_timed = offsets is not None and len(np.unique(offsets[np.isfinite(offsets)])) > 2
        self.first = self._packet(samples, offsets)

    def parse(self, lines: bytes) -> Packet:
        """Parse the next whole lines."""
        batch = self._table.parse(lines.replace(b"\0", b""), self._reader.types)
        return self._packet(*self._reader.read(batch))

    def finish(self) -> Packet:
        """Return the last samples, which were waiting for later stamps."""
        return self._timekeeper.finish() if self._is_timed else (np.empty(0), None)

    def _packet(self, samples: Floats, offsets: Floats | None) -> Packet:
        self._reader.check_people()
        empty = np.isnan(samples)
        samples = np.where(samples == NO_READING, np.nan, samples)
        if offsets is None or not self._is_timed or not self._reader.stamps:
            return samples, None
        keep = ~empty if self._has_foreign_rows else ~empty | np.isfinite(offsets)
        previous = self._last_stamp
        offsets = carried_forward(offsets, previous)
        keep &= ~np.isnan(offsets)
        samples, offsets = samples[keep], offsets[keep]
        if len(offsets) == 0:
            return samples, offsets
        self._last_stamp = offsets[-1]
        if self._reader.columns.counter is not None:
            return samples, self._counted(offsets, previous) / self.recording.rate
        self._reader.stamps.to_seconds(offsets)
        return self._timekeeper.push(samples, offsets)

    def _counted(self, counts: Floats, previous: float) -> Floats:
        """Turn the values of a counter, which may skip and start again, into the positions of samples."""
        self._highest_count = max(self._highest_count, counts.max())
        self._lowest_count = min(self._lowest_count, counts.min())
        steps = np.diff(counts, prepend=counts[0] - 1 if np.isnan(previous) else previous)
        skipped = skipped_counts(steps, int(self._highest_count - self._lowest_count) + 1)
        positions = self._position + np.cumsum(1 + skipped)
        self._position = positions[-1]
        return positions
