"""EDF, EDF+ and BDF."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from himae.errors import InputError
from himae.readers.channels import choose_waveform
from himae.readers.names import monitor_polarity
from himae.readers.options import ReadOptions
from himae.readers.tables.files import damaged, open_plain, plain_chunks, reading
from himae.signal.clock import Clock, Floats, check_length, check_rate, check_span
from himae.signal.recording import Recording

_BLOCK = 256  # bytes of the header, and as many again for each signal
_COUNTS_AT = 216  # bytes, for each signal, ahead of the field of samples per record


def read_edf(path: Path, options: ReadOptions) -> Recording:
    """Read an EDF or BDF file, which may be gzipped."""
    import edfio

    with open_plain(path) as file, reading("EDF"):
        header = file.read(_BLOCK)
        count = int(header[252:]) if header[252:].strip().isdigit() else 0
        header += file.read(_BLOCK * count)
    if count == 0 or len(header) < _BLOCK * (count + 1):
        raise InputError("its EDF header is broken, and does not give the number of signals: export it again")
    with reading("EDF"), path.open("rb") as file:
        is_packed = file.read(8) != header[:8]
    content = b"".join(plain_chunks(path)) if is_packed else path
    is_bdf = header.startswith(b"\xffBIOSEMI")
    with reading("EDF"):
        edf = (edfio.read_bdf if is_bdf else edfio.read_edf)(content, header_encoding="latin-1")
        records, record_s = edf.num_data_records, edf.data_record_duration
        labels = [signal.label for signal in edf.signals]
        rates = [float(signal.sampling_frequency) for signal in edf.signals]
        is_interrupted = edf.reserved.startswith(("EDF+D", "BDF+D"))
    if records < 1:
        raise InputError("holds a header but no samples")

    index = choose_waveform(labels, rates, options.channel)
    signal, rate = edf.signals[index], rates[index]
    check_rate(rate)
    per_record = signal.samples_per_data_record
    check_length(per_record * records)
    clock = Clock.steady(per_record * records, rate)
    if is_interrupted:
        pauses = np.diff(_record_onsets(content, header, records, 3 if is_bdf else 2)) - record_s
        check_span(float(np.abs(pauses).sum()))
        holes = np.flatnonzero(np.abs(pauses) > 0.5 / rate)
        clock = clock.with_holes((holes + 1) * per_record, np.maximum(pauses[holes], 0))
    with reading("EDF"):
        samples = signal.data
    return options.recording(
        samples,
        rate,
        channel=labels[index],
        source="EDF",
        polarity=monitor_polarity(labels[index]),
        clock=clock,
        start=_start(edf),
    )


def _start(edf: Any) -> datetime | None:
    """Return the local time of the first sample, unless the date is hidden or unreadable."""
    with suppress(InputError), reading("EDF"):
        return datetime.combine(edf.startdate, edf.starttime)
    return None


def _record_onsets(content: bytes | Path, header: bytes, records: int, sample_bytes: int) -> Floats:
    """Read the onset with which each record opens its first annotation signal. edfio does not publish it."""
    count = len(header) // _BLOCK - 1
    labels = np.frombuffer(header, "S16", count, _BLOCK)
    fields = np.frombuffer(header, "S8", count, _BLOCK + _COUNTS_AT * count)
    annotations = [i for i, label in enumerate(labels) if label[1:].startswith(b"DF Annotations")]
    if not annotations or not all(field.strip().isdigit() for field in fields):
        raise damaged("EDF+", "it is discontinuous, and does not say when each record begins")
    offsets = np.cumsum([0, *(sample_bytes * int(field) for field in fields)])
    data = np.frombuffer(content, np.uint8) if isinstance(content, bytes) else np.memmap(content, mode="r")
    data = data[len(header) :]
    records = min(records, len(data) // max(offsets[-1], 1))
    table = data[: records * offsets[-1]].reshape(records, offsets[-1])
    texts = table[:, offsets[annotations[0]] : offsets[annotations[0] + 1]]
    onsets = [re.match(rb"[-+]\d+(\.\d*)?", text.tobytes()) for text in texts]
    if not all(onsets):
        raise damaged("EDF+", "a record does not say when it begins")
    return np.array([float(onset[0]) for onset in onsets if onset])
