"""EDF, EDF+ and BDF."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from himae.errors import InputError
from himae.readers.names import choose_channel, monitor_polarity
from himae.readers.options import ReadOptions
from himae.signal.recording import MIN_RATE, Clock, Floats, Recording, check_length, check_rate, check_span


def read_edf(path: Path, options: ReadOptions) -> Recording:
    import edfio

    with path.open("rb") as file:
        start = file.read(256)
    if len(start) < 256 or not start[252:].strip().isdigit() or int(start[252:]) * 256 > path.stat().st_size:
        raise InputError("its EDF header is broken, and does not give the number of signals: export it again")
    edf = (edfio.read_bdf if start.startswith(b"\xffBIOSEMI") else edfio.read_edf)(
        path, header_encoding="latin-1"
    )
    if edf.num_data_records < 1:
        raise InputError("holds a header but no samples")

    # An oximeter's slow "Pulse" and "SpO2" are no candidates beside a waveform.
    fast = [signal for signal in edf.signals if signal.sampling_frequency >= MIN_RATE]
    signals = fast if fast and options.channel is None else edf.signals
    signal = signals[choose_channel([signal.label for signal in signals], options.channel)]
    rate, per_record = float(signal.sampling_frequency), signal.samples_per_data_record
    check_rate(rate)
    check_length(per_record * edf.num_data_records)

    clock = Clock.steady(per_record * edf.num_data_records, rate)
    if edf.reserved.startswith(("EDF+D", "BDF+D")):
        pauses = np.diff(_record_onsets(edf)) - edf.data_record_duration
        check_span(float(np.abs(pauses).sum()))
        holes = np.flatnonzero(np.abs(pauses) > 0.5 / rate)
        clock = clock.with_holes((holes + 1) * per_record, np.maximum(pauses[holes], 0))
    polarity = monitor_polarity(signal.label)
    return options.recording(
        signal.data, rate, channel=signal.label, source="EDF", polarity=polarity, clock=clock
    )


def _record_onsets(edf: Any) -> Floats:
    """Each record opens its first annotation signal with its onset, which edfio does not publish."""
    records = edf._timekeeping_signal.digital.reshape(edf.num_data_records, -1)
    return np.array([float(re.split(rb"[\x14\x15]", record.tobytes())[0]) for record in records])
