"""The binary files of particular recorders, each read by its own library, and MNE's recordings."""

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from himae.errors import InputError, naming_extras
from himae.readers.channels import choose_channel, choose_waveform
from himae.readers.names import monitor_polarity
from himae.readers.options import ANY_ECG, ReadOptions
from himae.readers.stamps import dated
from himae.readers.tables.files import damaged, plain_chunks, reading
from himae.signal.clock import Clock, Floats, check_length, check_rate
from himae.signal.clocktime import time_at
from himae.signal.recording import Recording
from himae.signal.timing import fit_timeline

_VITAL_WAVE = 1  # the type of a track
_VITAL_FLOATS = (1, 2)  # its formats that need no gain and offset
_VITAL_LARGEST = 4e9  # beyond this lie its marks for "no value"


def read_avro(path: Path, options: ReadOptions) -> Recording:
    """Read an Empatica EmbracePlus file. Unlike the E4's, its BVP is the light: systole is down."""
    import fastavro

    with reading("Avro"), path.open("rb") as file:
        sessions: list[Any] = list(fastavro.reader(file))
    try:
        parts = [session["rawData"]["bvp"] for session in sessions]
        starts = [float(part["timestampStart"]) / 1e6 for part in parts]
        rates = [float(part["samplingFrequency"]) for part in parts if part["values"]]
        packets = [np.asarray(part["values"], dtype=np.float64) for part in parts]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("is an Avro file with no rawData.bvp: give an EmbracePlus file, or CSV") from error
    choose_channel(["bvp"], options.channel)
    if not rates:
        raise InputError("holds no BVP samples: turn on raw PPG for this device, or leave the file out")
    samples, clock, start = _joined(starts, packets, float(f"{rates[0]:.7g}"))
    return options.recording(
        samples,
        clock.rate,
        channel="bvp",
        source="Empatica EmbracePlus",
        polarity="down",
        clock=clock,
        start=_at_offset(start, sessions[0].get("timezone")),
    )


def read_acq(path: Path, options: ReadOptions) -> Recording:
    """Read a file of Biopac's AcqKnowledge."""
    with naming_extras("lab"):
        import bioread

    with reading("AcqKnowledge"), _muted(logging.getLogger("bioread")):
        headers = bioread.read_headers(str(path))
    if headers is None:
        raise damaged("AcqKnowledge", "its header cannot be read")
    names = [channel.name for channel in headers.channels]
    rates = [channel.samples_per_second for channel in headers.channels]
    index = choose_waveform(names, rates, options.channel)
    check_length(max(channel.point_count for channel in headers.channels))
    with reading("AcqKnowledge"), _muted(logging.getLogger("bioread")):
        file = bioread.read(str(path), [index])
        samples = file.channels[index].data
    # Each segment opens with a marker. Later ones follow a pause of which the samples show nothing.
    segments = [marker for marker in file.event_markers or () if marker.type_code == "apnd"]
    from_the_start = len(segments) == 1 and segments[0].sample_index == 0
    start = segments[0].date_created_utc if from_the_start else None
    return options.recording(samples, rates[index], channel=names[index], source="AcqKnowledge", start=start)


def read_vital(path: Path, options: ReadOptions) -> Recording:
    """Read a file of VitalDB's Vital Recorder."""
    if not sum(map(len, plain_chunks(path))):  # this also holds it to the limit on packing
        raise InputError("the file is empty")
    tracks = _vital_file(path, header_only=True).trks
    waves = {name: track for name, track in tracks.items() if track.type == _VITAL_WAVE}
    names = list(waves)
    name = names[choose_waveform(names, [track.srate for track in waves.values()], options.channel)]
    file = _vital_file(path, track_names=[name])
    track = file.trks[name]
    packets = sorted(track.recs, key=lambda packet: packet["dt"])
    starts, values = [packet["dt"] for packet in packets], [packet["val"] for packet in packets]
    samples, clock, start = _joined(starts, values, float(track.srate))
    if track.fmt not in _VITAL_FLOATS:
        if len(packets) == 1:  # a packed file fills its holes with the last number that the format has
            limits = np.iinfo(values[0].dtype)
            samples[samples == (limits.min or limits.max)] = np.nan
        samples = samples * (track.gain or 1) + track.offset
    return options.recording(
        np.where(samples > _VITAL_LARGEST, np.nan, samples),
        clock.rate,
        channel=name,
        source="VitalDB",
        polarity=monitor_polarity(name),
        clock=clock,
        start=_at_offset(start, -60 * file.dgmt),
    )


def _vital_file(path: Path, **selection: Any) -> Any:
    with naming_extras("lab"):
        import vitaldb

    # The library fetches a name that looks like an address, which an absolute path never does.
    # It reports damage by printing.
    with reading("VitalDB"), redirect_stdout(io.StringIO()) as printed:
        file = vitaldb.VitalFile(str(path.absolute()), **selection)
    if printed.getvalue():
        raise damaged("VitalDB", printed.getvalue().strip()[:120])
    return file


def from_mne(raw: Any, options: ReadOptions) -> Recording:
    """Read an MNE `Raw`. Stretches that are annotated as bad are missing."""
    names = list(raw.ch_names)
    types = raw.get_channel_types()
    if options.channel == ANY_ECG and "ecg" in types:
        index = types.index("ecg")
    else:
        index = choose_channel(names, options.channel)
    check_length(raw.n_times)
    samples = raw.get_data(picks=[index], reject_by_annotation="NaN", verbose=False)[0]
    measured = raw.info["meas_date"]
    return options.recording(
        samples,
        float(raw.info["sfreq"]),
        channel=names[index],
        source="MNE",
        polarity=monitor_polarity(names[index]),
        start=measured and time_at(measured, raw.first_time),
    )


def _joined(
    starts: Sequence[float], packets: Sequence[ArrayLike], rate: float
) -> tuple[Floats, Clock, datetime | None]:
    """Join packets, each with the Unix time of its first sample, and keep the holes between them."""
    check_rate(rate)
    lengths = np.array([np.size(packet) for packet in packets], dtype=np.int64)
    check_length(lengths.sum())
    if lengths.sum() < 2:
        raise InputError("holds a header but no samples")
    origin = starts[int(np.argmax(lengths > 0))]
    samples = np.concatenate([np.asarray(packet, dtype=np.float64) for packet in packets])
    start = dated(origin, unit=1.0)
    if np.count_nonzero(lengths) == 1:
        return samples, Clock.steady(len(samples), rate), start
    lateness = np.asarray(starts) - origin - (np.cumsum(lengths) - lengths) / rate
    timeline = fit_timeline(np.arange(len(samples)) / rate + np.repeat(lateness, lengths))
    return timeline.fill(samples), timeline.clock, start


def _at_offset(start: datetime | None, seconds_east: object) -> datetime | None:
    if start is None or not isinstance(seconds_east, int) or abs(seconds_east) > 14 * 3600:
        return start
    return start.astimezone(timezone(timedelta(minutes=seconds_east // 60)))


@contextmanager
def _muted(logger: logging.Logger) -> Iterator[None]:
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
