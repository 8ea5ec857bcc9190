"""WFDB records, as on PhysioNet."""

from pathlib import Path
from typing import Any

import numpy as np

from himae.errors import InputError
from himae.readers.names import choose_channel, monitor_polarity
from himae.readers.options import ReadOptions
from himae.signal.recording import Clock, Floats, Recording, check_length, check_rate

_BITS = {"80": 8, "212": 12, "310": 10, "311": 10, "24": 24, "32": 32, "508": 8, "524": 24}
_COMPRESSED = ("508", "516", "524")


def read_wfdb(path: Path, options: ReadOptions) -> Recording:
    import wfdb

    path = path.absolute()  # the library would take some relative names for addresses
    try:
        header = wfdb.read_header(path)
        parts = [(path, header, header.n_frames)]
        if isinstance(header, wfdb.MultiSegmentHeader):
            files = [(path.with_name(f"{part.name}.hea"), part) for part in header.segments]
            parts = [
                (f, None if part.name == "~" else wfdb.read_header(f), part.n_frames) for f, part in files
            ]
        names = _names(parts[0][1]) if len(parts) == 1 else _all_names(parts)
        name = names[choose_channel(names, options.channel)]
        samples, clock = _join(parts, name, float(header.fs))
    except FileNotFoundError as error:
        lost = Path(error.filename).name if error.filename else "a signal file"
        raise InputError(f"{lost} is missing: keep all files of a WFDB record in one folder") from error
    polarity = monitor_polarity(name)
    return options.recording(samples, clock.rate, channel=name, source="WFDB", polarity=polarity, clock=clock)


def unwrap_range(samples: Floats, span: float) -> None:
    """Undoes, in place, the leaps of a signal that overflowed its range and came in at the other end."""
    known = ~np.isnan(samples)
    values = samples if known.all() else samples[known]
    if len(values) == 0 or np.ptp(values) < 0.9 * span:
        return
    steps = np.diff(values) / span
    turns = np.cumsum(np.where(np.abs(steps) > 0.75, -np.sign(steps), 0))
    # Noise that fills the range leaps by any amount, while an overflow leaps by nearly all of it.
    if np.count_nonzero(np.abs(steps) > 0.75) > 4 * np.count_nonzero(np.abs(np.abs(steps) - 0.5) < 0.25):
        samples[np.flatnonzero(known)[1:]] += turns * span


def _names(header: Any) -> list[str]:
    return [signal.name or f"signal {i + 1}" for i, signal in enumerate(header.signals)] if header else []


def _all_names(parts: list[Any]) -> list[str]:
    return list(dict.fromkeys(name for _, header, _ in parts for name in _names(header)))


def _join(parts: list[Any], name: str, frame_rate: float) -> tuple[Floats, Clock]:
    """The segments that hold the signal, end to end; the others are holes in the clock."""
    held = [
        (header.signals[_names(header).index(name)], n) for _, header, n in parts if name in _names(header)
    ]
    per_frame = {signal.samples_per_frame or 1 for signal, frames in held if frames != 0}
    if len(per_frame) > 1:
        raise InputError(f"the rate of {name} differs between segments: give each segment's header instead")
    if not per_frame:
        raise InputError(f"holds a header but no samples of {name}")
    rate = frame_rate * max(per_frame)
    check_rate(rate)
    check_length(sum(frames or 0 for _, frames in held) * max(per_frame))

    pieces: list[Floats] = []
    holes: dict[int, float] = {}
    length = 0
    for path, header, frames in parts:
        if frames != 0 and name in _names(header):
            pieces.append(_segment(path, header, _names(header).index(name)))
            length += len(pieces[-1])
        elif frames:
            holes[length] = holes.get(length, 0) + frames / frame_rate
    samples = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return samples, Clock.steady(length, rate).with_holes(list(holes), list(holes.values()))


def _segment(path: Path, header: Any, index: int) -> Floats:
    import wfdb

    signal = header.signals[index]
    bits, size = _BITS.get(signal.format, 16), (path.parent / signal.file_name).stat().st_size
    per_frame = sum(
        other.samples_per_frame or 1 for other in header.signals if other.file_name == signal.file_name
    )
    declared = (header.n_frames or 0) * per_frame * min(bits, 8 if signal.format == "8" else 32) // 8
    if signal.format not in _COMPRESSED and (size < declared or size == 0):
        raise InputError(f"{signal.file_name} is shorter than its header says: copy the record again")
    check_length((signal.skew or 0) + (header.n_frames or size // per_frame * 8 // bits))
    record = wfdb.read_record(path, layout="expanded", channels=[index])
    samples = np.require(record.signals.values[0], np.float64, "W")
    unwrap_range(samples, 2 ** min(signal.adc_res or bits, bits) / abs(signal.adc_gain or 200))
    return samples
