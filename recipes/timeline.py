"""Measure heart rate, beats, AF episodes and PVC burden beside NeuroKit2, as Markdown tables.

    python recipes/timeline.py           the people that the monitor's settings were tuned on
    python recipes/timeline.py --test    people that no choice has seen

Needs `pip install neurokit2`, and the public recordings in HIMAE_DATA.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

import neurokit2
import numpy as np
import polars as pl
import timeline_errors as errors
import timeline_sets as sets
from timeline_sets import Case

import himae

PEERS = ("charlton", "elgendi")


@dataclass(frozen=True)
class Result:
    """A case, and the tables that himae makes of it."""

    case: Case
    model: himae.Model

    @cached_property
    def windows(self) -> pl.DataFrame:
        """The table of `himae.screen`."""
        return himae.screen(self.case.recording, self.model)

    @cached_property
    def beats(self) -> pl.DataFrame:
        """The table of `himae.beats`."""
        return himae.beats(self.case.recording, self.model)

    @cached_property
    def episodes(self) -> pl.DataFrame:
        """The `start_s` and `end_s` of each run of windows in an episode."""
        runs = self.windows.with_columns(run=pl.col("af_episode").rle_id()).filter(af_episode=1)
        return runs.group_by("run").agg(pl.min("start_s"), end_s=pl.max("start_s") + 10).sort("start_s")

    @cached_property
    def pvc_burden(self) -> float | None:
        """The figure of `himae.summary`."""
        return himae.summary(self.case.recording, model=self.model).people["pvc_burden"].item()


@cache
def peer_beats(recording: himae.Recording, method: str) -> np.ndarray:
    """Return the times of the peaks that NeuroKit2 finds, with its own cleaning."""
    positions, known = np.arange(len(recording.samples)), np.isfinite(recording.samples)
    samples = np.interp(positions, positions[known], recording.samples[known])
    upright = -samples if recording.polarity == "down" else samples
    cleaned = neurokit2.ppg_clean(upright, sampling_rate=round(recording.rate))
    peaks = peer_peaks(cleaned, round(recording.rate), method)
    return np.interp(peaks, recording.clock.positions, recording.clock.times)


def peer_peaks(cleaned: np.ndarray, rate: int, method: str) -> np.ndarray:
    """Find peaks, in halves where NeuroKit2 raises, as it does when one of its windows begins on a peak."""
    try:
        return neurokit2.ppg_findpeaks(cleaned, sampling_rate=rate, method=method)["PPG_Peaks"]
    except (ValueError, IndexError):
        if len(cleaned) < 14 * rate:
            return np.empty(0)
    half = len(cleaned) // 2
    return np.append(
        peer_peaks(cleaned[:half], rate, method), half + peer_peaks(cleaned[half:], rate, method)
    )


def streamed_rates(result: Result) -> np.ndarray:
    """Return the heart rates that a stream gives for the same rows, from the past alone."""
    recording = result.case.recording
    times = np.interp(np.arange(len(recording.samples)), recording.clock.positions, recording.clock.times)
    stream = himae.Stream(recording.rate, result.model, polarity=recording.polarity)
    rows = pl.concat([stream.push(recording.samples, 1000 * times), stream.close()])
    return result.windows.select("start_s").join(rows, "start_s", "left", maintain_order="left")["heart_rate"]


def true_heart_rates(result: Result) -> np.ndarray:
    """Return the reference's mean rate in each window, or NaN. Our beats set the clock of reference beats."""
    case, start_s = result.case, result.windows["start_s"].to_numpy()
    if case.heart_rates is not None:
        return errors.listed_rates(case.heart_rates, start_s)
    beats = errors.aligned_reference(case, result.beats["time_s"].to_numpy())
    return np.array([errors.rate_of(beats, start, case.misses_beats) for start in start_s])


def heart_rate_row(results: list[Result]) -> dict[str, str]:
    """Compare heart rates with the reference over all the windows that have one."""
    columns = []
    for result in results:
        start_s = result.windows["start_s"].to_numpy()
        table = {
            "truth": true_heart_rates(result),
            "file": result.windows["heart_rate"],
            "sd": result.windows["heart_rate_sd"],
            "stream": streamed_rates(result),
        }
        peaks = peer_beats(result.case.recording, "charlton")
        table["peer"] = [errors.rate_of(peaks, start) for start in start_s]
        columns.append(pl.DataFrame(table).cast(pl.Float64).fill_nan(None).drop_nulls("truth"))
    table = pl.concat(columns)
    wrong_by = {name: (table[name] - table["truth"]).abs() for name in ("file", "stream", "peer")}
    sds_off = wrong_by["file"] / table["sd"]
    return {
        "Windows with a rate": f"{table['file'].is_not_null().mean():.1%} of {len(table):,}",
        "MAE, bpm": f"{wrong_by['file'].mean():.2f}",
        "Within 1 SD; 2 SD": f"{(sds_off <= 1).mean():.0%}; {(sds_off <= 2).mean():.0%}",
        "Stream's MAE": f"{wrong_by['stream'].mean():.2f} on {table['stream'].is_not_null().mean():.1%}",
        "`charlton`": f"{wrong_by['peer'].mean():.1f}",
    }


def beat_error(cases: Iterable[Case], found: Iterable[np.ndarray]) -> float:
    """Return 1 - F1 over all the cases' beats."""
    pairs = zip(cases, found, strict=True)
    matched, detected, true = sum(errors.beat_counts(errors.aligned_reference(c, f), f) for c, f in pairs)
    return 1 - 2 * matched / (detected + true)


def beat_row(results: list[Result]) -> dict[str, str]:
    """Compare beats with the reference, for himae and each peer."""
    cases = [result.case for result in results]
    ours = beat_error(cases, [result.beats["time_s"].to_numpy() for result in results])
    peers = {name: beat_error(cases, [peer_beats(case.recording, name) for case in cases]) for name in PEERS}
    return {
        "himae": f"{ours:.3f}",
        **{f"`{name}`": f"{error:.3f}" for name, error in peers.items()},
        "Share of the better peer's": f"{ours / min(peers.values()):.2f}",
    }


def rmssd_error(case: Case, times: np.ndarray, intervals_ms: np.ndarray) -> tuple[float, float]:
    """Return the MAE of RMSSD by the minute, and the share of minutes that have one."""
    minutes = int(case.beats[-1] // 60)
    truth = errors.rmssd_by_minute(case.beats, errors.intervals_of(case.beats), minutes)
    wrong_by = np.abs(errors.rmssd_by_minute(times, intervals_ms, minutes) - truth)
    return np.nanmean(wrong_by), np.isfinite(wrong_by).mean()


def rmssd_row(result: Result) -> dict[str, str]:
    """Compare RMSSD with the reference's. The peers' odd intervals are dropped."""
    series = {"himae": (result.beats["time_s"].to_numpy(), result.beats["interval_ms"].to_numpy())}
    for method in PEERS:
        peaks = peer_beats(result.case.recording, method)
        series[f"`{method}`"] = (peaks, errors.without_odd(errors.intervals_of(peaks)))
    figures = {name: rmssd_error(result.case, *beats) for name, beats in series.items()}
    return {name: f"{error:.1f} ms on {share:.0%} of minutes" for name, (error, share) in figures.items()}


def episode_row(results: list[Result]) -> dict[str, str]:
    """Count episodes, and the scored time in them."""
    scored = pl.concat([result.windows.filter(status="ok").select("af_episode") for result in results])
    counts = np.array([len(result.episodes) for result in results])
    return {
        "Recordings": f"{len(results)}",
        "Scored hours": f"{len(scored) / 360:.1f}",
        "Of which in episodes": f"{scored['af_episode'].mean():.1%}",
        "Episodes": f"{counts.sum()}, in {np.count_nonzero(counts)} recordings",
    }


def paroxysm_row(results: list[Result]) -> dict[str, str]:
    """Say how many paroxysms an episode overlaps, and how well it times them."""
    onset_errors, false = [], 0
    for result in results:
        start_s, end_s = result.case.paroxysm
        overlapping = result.episodes.filter(pl.col("start_s") < end_s, pl.col("end_s") > start_s)
        false += len(result.episodes) - len(overlapping)
        if len(overlapping):
            onset_errors.append(abs(overlapping["start_s"][0] - start_s))
    return {
        "Found": f"{len(onset_errors)} of {len(results)}",
        "With the onset within 20 s": f"{np.sum(np.array(onset_errors) <= 20)}",
        "Median onset error": f"{np.median(onset_errors):.0f} s",
        "Other episodes": f"{false}",
    }


def burden_row(results: list[Result]) -> dict[str, str]:
    """Give the median error of PVC burden, in percentage points of beats."""
    labelled = [result for result in results if result.case.pvc_burden is not None]
    pairs = [(one.case.pvc_burden, one.pvc_burden) for one in labelled if one.pvc_burden is not None]
    truth, found = 100 * np.array(pairs).T
    groups = {"Above 2% of beats": truth > 2, "Below": truth <= 2}
    wrong_by = np.abs(found - truth)
    return {
        name: f"{np.median(wrong_by[rows]):.2f} ({rows.sum()} recordings)" for name, rows in groups.items()
    }


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    """Print named rows of named cells as a Markdown table."""
    header = [title, *next(iter(rows.values()))]
    lines = [header, ["---"] * len(header), *([name, *cells.values()] for name, cells in rows.items())]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main() -> None:
    """Print every table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--test", action="store_true", help="measure on the people set aside")
    parser.add_argument("--model", default="screen")
    options = parser.parse_args()
    model = himae.load(options.model)
    test = options.test

    def results(cases: Iterable[Case]) -> list[Result]:
        return [Result(case, model) for case in cases]

    runners, patients = results(sets.runners(test)), results(sets.intensive_care(test))
    others = results(sets.other_runners() if test else [])
    daily = {} if test else {"Daily wrist": results(sets.daily_wrist())}
    rhythms = {
        "Intensive care, constant AF": [result for result in patients if result.case.rhythm == "af"],
        "Intensive care, no AF": [result for result in patients if result.case.rhythm == "other"],
    }

    with_rates = daily | {"Treadmill": runners + others}
    print_table("Heart rate", {name: heart_rate_row(one) for name, one in with_rates.items()})
    with_beats = daily | {"Treadmill": runners} | rhythms
    print_table("Beats, 1 - F1", {name: beat_row(one) for name, one in with_beats.items()})
    for name, [wearer] in daily.items():
        print_table("RMSSD, MAE", {name: rmssd_row(wearer)})
    rhythms |= {"Healthy wrists": results(sets.healthy_wrists(test)), "Treadmill": runners + others}
    print_table("AF episodes", {name: episode_row(one) for name, one in rhythms.items()})
    paroxysms = {
        f"Simulated, {motion:.0%} in motion": results(sets.paroxysms(test, motion)) for motion in (0, 0.1)
    }
    print_table("Paroxysms", {name: paroxysm_row(one) for name, one in paroxysms.items()})
    burdens = {"Intensive care": patients, "Simulated": results(sets.ectopy(test))}
    print_table(
        "PVC burden, median error in points", {name: burden_row(one) for name, one in burdens.items()}
    )


if __name__ == "__main__":
    main()
