"""What the summary keeps of one analysed recording: small enough to send from a worker, and to spool."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from himae.analysis.analysis import Analysis
from himae.cohorts.fingerprints import WHOLE, fingerprint_signal
from himae.errors import InputError
from himae.models.config import Config, Head
from himae.readers.sources import Source
from himae.report.person import Part, flag_column, score_column, shown_heads
from himae.report.waves import ECG_RATE, PPG_RATE, pack, packed_waves
from himae.signal.recording import Recording

DIGESTED_SAMPLES = 4096


@dataclass(frozen=True)
class Findings:
    """One person's share of one input."""

    person_id: str
    part: Part
    windows: pl.DataFrame
    """Those that hold samples: `start_s`, `status`, scores, flags, `heart_rate` and the waves."""
    beats: pl.DataFrame | None = None
    landmarks: pl.DataFrame | None = None
    """`digest` and `time_s` of points by which the same signal is found in another recording."""


def gives_heart_rate(config: Config) -> bool:
    """Say whether the model's tables have a heart rate."""
    return bool(config.pulse) or any(_is_heart_rate(head) for head in config.heads)


def findings_of(
    analysis: Analysis, person_id: str, config: Config, waves: bool, has_others: bool
) -> list[Findings]:
    """Reduce an analysis to findings for `person_id`, or for each person that a file of windows names.

    A page needs the `waves`. A person who `has_others` may have this signal in another recording too.
    """
    rows = analysis.windows.filter(pl.col("status") != "gap")
    windows = rows.select("start_s", pl.col("status").cast(pl.String), *_results(config, rows.columns))
    if analysis.recording is None:
        people = pl.lit(rows.get_column("person_id", default=None)).cast(pl.String).fill_null(person_id)
        return list(_precut_findings(analysis, windows.with_columns(person_id=people)))

    recording, given = analysis.recording, analysis.input
    ecg_channel = None
    if waves:
        windows, ecg_channel = _with_waves(windows, recording, analysis.source)
    stride = max(len(recording.samples) // DIGESTED_SAMPLES, 1)
    digest = _digest(recording.samples[::stride].tobytes())
    covariates = dict(given.covariates)
    part = Part(analysis.outcome, given.path, given.options, covariates, digest, recording.start, ecg_channel)
    landmarks = _landmarks(recording) if has_others else None
    return [Findings(person_id, part, windows, analysis.beats, landmarks)]


def _results(config: Config, columns: list[str]) -> Iterator[pl.Expr]:
    if gives_heart_rate(config):
        rate = pl.col("heart_rate") if "heart_rate" in columns else pl.lit(None)
        yield rate.cast(pl.Float32).alias("heart_rate")
    for head in shown_heads(config):
        if not _is_heart_rate(head):
            yield from (pl.nth(columns.index(name)).alias(score_column(name)) for name in head.outputs)
        if head.threshold is not None:
            yield pl.nth(columns.index(f"{head.name}_flag")).alias(flag_column(head.name))


def _is_heart_rate(head: Head) -> bool:
    return head.name == "heart_rate" and head.kind == "regression"


def _with_waves(
    windows: pl.DataFrame, recording: Recording, source: Source
) -> tuple[pl.DataFrame, str | None]:
    """Add the columns `ppg` and `ecg`, and name the ECG's lead."""
    start_s = windows["start_s"].to_numpy()
    seconds = source.conditioning.seconds
    ppg = packed_waves(recording, start_s, seconds, PPG_RATE, source.understood.polarity == "down")
    try:
        ecg = recording.ecg
    except InputError:  # too long to hold, or damaged: the PPG can still be reviewed
        ecg = None
    if ecg is None:
        return windows.with_columns(ppg=ppg, ecg=pl.lit(None, pl.Binary)), None
    return windows.with_columns(
        ppg=ppg, ecg=packed_waves(ecg, start_s, seconds, ECG_RATE)
    ), ecg.channel or "ECG"


def _landmarks(recording: Recording) -> pl.DataFrame:
    found = fingerprint_signal(recording.samples, recording.rate)
    positions = found["position"].replace(WHOLE, 0).to_numpy()
    time_s = np.interp(positions, recording.clock.positions, recording.clock.times)
    return found.select("digest", time_s=time_s, whole=pl.col("position") == WHOLE)


def _precut_findings(analysis: Analysis, windows: pl.DataFrame) -> Iterator[Findings]:
    """Split a file of windows by person. Its waves are always kept, since they tell a repeated window."""
    source, given = analysis.source, analysis.input
    step = max(round(source.conditioning.rate / PPG_RATE), 1)
    blocks = windows["start_s"].to_frame().iter_slices(source.block_size)
    waves = [pack(source.upright(block["start_s"].to_numpy()).signal[:, ::step]) for block in blocks]
    windows = windows.with_columns(
        ppg=pl.concat([pl.Series(dtype=pl.Binary), *waves]),
        ecg=pl.lit(None, pl.Binary),
    )
    for (person_id,), own in windows.group_by("person_id", maintain_order=True):
        digest = _digest(own["start_s"].to_numpy().tobytes() + own["ppg"][0])
        part = Part(analysis.outcome, given.path, given.options, dict(given.covariates), digest)
        yield Findings(person_id, part, own.drop("person_id"))


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
