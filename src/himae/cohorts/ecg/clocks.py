"""Which clock each file of annotations is on, and its times on the recording's."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.columns import BEATS, ECG_OFFSET, annotation_columns
from himae.cohorts.ecg.alignment import Alignment, align
from himae.cohorts.ecg.files import AnnotationFile, read_annotations
from himae.cohorts.ecg.search import to_nearest
from himae.cohorts.manifest import Entry
from himae.cohorts.times import check_inside
from himae.errors import InputError
from himae.readers.sources import Source
from himae.signal.beats import find_upstrokes
from himae.signal.conditioning import Conditioning

NEAR_A_BEAT_S = 2.5  # farther from any beat, the ECG is taken to be missing
SAME_BEAT_S = 0.001


class Clocks:
    """The files that an entry's cells name, set against a recording of `duration` seconds."""

    def __init__(self, entry: Entry, source: Source, duration: float) -> None:
        self.entry = entry
        self.source = source
        self.duration = duration
        self.alignments: dict[str, Alignment] = {}
        self._files: dict[str, AnnotationFile] = {}

    def file(self, cell: str) -> AnnotationFile:
        """Read the file that a cell names, once."""
        if cell not in self._files:
            self._files[cell] = read_annotations(self.entry.file_named(cell))
        return self._files[cell]

    def on_recording(self, cell: str, label: str) -> tuple[NDArray, pl.DataFrame]:
        """Put a file's times on the recording's clock, and give the intervals that the file speaks for."""
        file = self.file(cell)
        times = file.times
        whole_list = cell if file.lists_all_beats(label) else self._beats_of_same_ecg(cell)
        if whole_list:
            alignment, all_beats = self.alignment(whole_list), self.file(whole_list)
            beats = alignment.to_recording(all_beats.times[all_beats.is_beat])
            covered = pl.DataFrame({"start_s": beats - NEAR_A_BEAT_S, "end_s": beats + NEAR_A_BEAT_S})
            return np.maximum.accumulate(alignment.to_recording(times)), covered

        offset = self._stated_offset(cell)
        if offset is None and file.is_wfdb and not self._is_named_alike(cell):
            raise InputError(
                f"it has too few beats to find its clock by: name the record's beats in a column {BEATS}, "
                f"or give the recording's time less the ECG's in a column {ECG_OFFSET}"
            )
        times = times + (offset or 0)
        if not offset or not ((times >= 0) & (times <= self.duration)).any():
            check_inside(times, self.duration, "a time")
        return times, pl.DataFrame({"start_s": [0.0], "end_s": [np.inf]})

    def _beats_of_same_ecg(self, cell: str) -> str | None:
        """Find, for a file of a few annotations, the file of `beats` that has the same clock."""
        intervals = self.entry.intervals
        if intervals is None or BEATS not in intervals:
            return None
        others = intervals[BEATS].drop_nulls().unique(maintain_order=True)
        return next((other for other in others if self._shares_clock(cell, other)), None)

    def _shares_clock(self, cell: str, beats_cell: str) -> bool:
        """Say whether a file is of the same WFDB record as a file of beats, or lists some of those beats."""
        file, beats = self.file(cell), self.file(beats_cell)
        if file.is_wfdb:
            record, other = (self.entry.file_named(name).with_suffix("") for name in (cell, beats_cell))
            return record == other
        if not beats.beats_are_many or not len(file.times):
            return False
        return bool((np.abs(to_nearest(file.times, beats.times)) <= SAME_BEAT_S).all())

    def _is_named_alike(self, cell: str) -> bool:
        path = self.entry.input.path
        return path is not None and self.entry.file_named(cell).stem == path.stem

    def _stated_offset(self, cell: str) -> float | None:
        """Give the manifest's offset for a file. Annotations of the PPG's own WFDB record have none."""
        assert self.entry.intervals is not None
        names_it = pl.any_horizontal(pl.col(annotation_columns(self.entry.intervals)) == cell)
        offsets = self.entry.intervals.filter(names_it)[ECG_OFFSET].drop_nulls().unique()
        if len(offsets) > 1:
            raise InputError(f"its rows give different values of {ECG_OFFSET}: give one")
        if len(offsets):
            return offsets.item()
        header = self.entry.file_named(cell).with_suffix(".hea").resolve()
        same_record = self.file(cell).is_wfdb and any(
            header == own.resolve() for own in self.entry.input.files
        )
        return 0.0 if same_record else None

    def alignment(self, cell: str) -> Alignment:
        """Find the clock of a file of beats, once."""
        if cell in self.alignments:
            return self.alignments[cell]
        file = self.file(cell)
        beats, offset = np.unique(file.times[file.is_beat]), self._stated_offset(cell)
        if offset is None and not file.beats_are_many:
            raise InputError(
                "it does not list a heart's beats, one after another and in seconds, so its clock cannot be "
                f"found. If it is right, give the recording's time less the ECG's in a column {ECG_OFFSET}"
            )
        alignment = align(beats, self._pulses, offset)
        times = alignment.to_recording(beats)
        if not ((times >= 0) & (times <= self.duration)).any():
            check_inside(times, self.duration, "a beat", slack=0)
        self.alignments[cell] = alignment
        return alignment

    @cached_property
    def _pulses(self) -> NDArray:
        """The times of the pulses, found by rule, so that no label depends on a model."""
        pulses = [np.empty(0)]
        usual = Conditioning()
        if self.source.recording is None or self.duration < usual.seconds:
            return pulses[0]
        for rows, windows in self.source.recut(usual).blocks():
            starts = rows["start_s"].to_numpy()[windows.ok]
            for start, window in zip(starts, windows.signal[windows.ok], strict=True):
                pulses.append(start + find_upstrokes(window)[0] / usual.rate)
        return np.concatenate(pulses)
