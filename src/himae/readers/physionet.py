"""WFDB records, as on PhysioNet."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from himae.errors import InputError
from himae.readers.channels import choose_channel
from himae.readers.names import monitor_polarity
from himae.readers.options import ReadOptions
from himae.readers.tables.files import reading
from himae.signal.clock import Clock, Floats, check_length, check_rate
from himae.signal.recording import Recording

_BITS = {"8": 8, "80": 8, "212": 12, "310": 10, "311": 10, "24": 24, "32": 32, "508": 8, "524": 24}
_COMPRESSED = ("508", "516", "524")


class _Segment(NamedTuple):
    path: Path
    header: Any
    """None for a stretch with no signals."""
    frames: int | None

    @property
    def names(self) -> list[str]:
        signals = self.header.signals if self.header else ()
        return [signal.name or f"signal {i + 1}" for i, signal in enumerate(signals)]


def read_wfdb(path: Path, options: ReadOptions) -> Recording:
    """Read a record by its header."""
    import wfdb

    path = path.absolute()  # the library would take some relative names for addresses
    header = _read_header(path)
    if isinstance(header, wfdb.MultiSegmentHeader):
        segments = [_listed_segment(path, entry) for entry in header.segments]
        names = list(dict.fromkeys(name for segment in segments for name in segment.names))
    else:
        segments = [_Segment(path, header, header.n_frames)]
        names = segments[0].names
    name = names[choose_channel(names, options.channel)]
    samples, clock = _join(segments, name, float(header.fs))
    return options.recording(
        samples,
        clock.rate,
        channel=name,
        source="WFDB",
        polarity=monitor_polarity(name),
        clock=clock,
        start=header.base_datetime,
    )


def _listed_segment(record: Path, entry: Any) -> _Segment:
    import wfdb

    path = record.parent / f"{entry.name}.hea"
    header = None if entry.name == "~" else _read_header(path)
    if isinstance(header, wfdb.MultiSegmentHeader):
        raise InputError(f"its segment {entry.name} has segments itself: give that segment's header instead")
    return _Segment(path, header, entry.n_frames)


def _read_header(path: Path) -> Any:
    import wfdb

    _size_of(path)
    with reading("WFDB"):
        return wfdb.read_header(path)


def _size_of(part: Path) -> int:
    with reading("WFDB"):
        if not part.is_file():
            raise InputError(f"{part.name} is missing: keep all files of a WFDB record in one folder")
        return part.stat().st_size


def _join(segments: list[_Segment], name: str, frame_rate: float) -> tuple[Floats, Clock]:
    """Lay the segments that hold the signal end to end; the others are holes in the clock."""
    holding = [segment for segment in segments if segment.frames != 0 and name in segment.names]
    signals = [segment.header.signals[segment.names.index(name)] for segment in holding]
    per_frame = {signal.samples_per_frame or 1 for signal in signals}
    if len(per_frame) > 1:
        raise InputError(f"the rate of {name} differs between segments: give each segment's header instead")
    if not per_frame:
        raise InputError(f"holds a header but no samples of {name}")
    rate = frame_rate * max(per_frame)
    check_rate(rate)
    check_length(sum(segment.frames or 0 for segment in holding) * max(per_frame))

    pieces: list[Floats] = []
    holes: dict[int, float] = {}
    length = 0
    for segment in segments:
        if segment.frames != 0 and name in segment.names:
            pieces.append(_read_signal(segment, segment.names.index(name)))
            length += len(pieces[-1])
        elif segment.frames:
            holes[length] = holes.get(length, 0) + segment.frames / frame_rate
    samples = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return samples, Clock.steady(length, rate).with_holes(list(holes), list(holes.values()))


def _read_signal(segment: _Segment, index: int) -> Floats:
    import wfdb

    header = segment.header
    signal = header.signals[index]
    bits = _BITS.get(signal.format, 16)
    size = _size_of(segment.path.parent / signal.file_name)
    in_same_file = [other for other in header.signals if other.file_name == signal.file_name]
    frame_bits = sum(other.samples_per_frame or 1 for other in in_same_file) * bits
    declared = (header.n_frames or 0) * frame_bits // 8
    if signal.format not in _COMPRESSED and (size < declared or size == 0):
        raise InputError(f"{signal.file_name} is shorter than its header says: copy the record again")
    check_length((signal.skew or 0) + (header.n_frames or 8 * size // frame_bits))
    with reading("WFDB"):
        values = wfdb.read_record(segment.path, layout="expanded", channels=[index]).signals.values[0]
    samples = np.require(values, np.float64, "W")
    storable = 16 if signal.format == "8" else bits  # that format holds differences
    resolution = min(signal.adc_res or storable, storable)
    _unwrap_range(samples, 2**resolution / abs(signal.adc_gain or 200))
    return samples


def _unwrap_range(samples: Floats, span: float) -> None:
    """Undo, in place, the leaps of a signal that overflowed its range and came in at the other end."""
    known = ~np.isnan(samples)
    values = samples if known.all() else samples[known]
    if len(values) == 0 or np.ptp(values) < 0.9 * span:
        return
    steps = np.diff(values) / span
    overflows = np.abs(steps) > 0.75
    # Noise that fills the range leaps by any amount, while an overflow leaps by nearly all of it.
    middling = np.abs(np.abs(steps) - 0.5) < 0.25
    if np.count_nonzero(overflows) > 4 * np.count_nonzero(middling):
        samples[np.flatnonzero(known)[1:]] -= span * np.cumsum(np.sign(steps) * overflows)
