from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import himae

FROM_THE_PAST = ["heart_rate", "heart_rate_sd", "af_episode"]


def streamed(stream, packets):
    return pl.concat([*(stream.push(*packet) for packet in packets), stream.close()])


def in_seconds(samples, rate=25):
    return [(samples[i : i + rate],) for i in range(0, len(samples), rate)]


def assert_same_scores(ours, whole):
    assert ours.schema == whole.schema
    ours, whole = (table.drop("recording", *FROM_THE_PAST, strict=False) for table in (ours, whole))
    assert_frame_equal(ours, whole, abs_tol=1e-3, rel_tol=1e-3)


def episodes_of(events):
    return events.filter(event="episode_ended").select("start_s", "end_s").rows()


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    rate=st.sampled_from([24.93, 25, 54.75, 100]),
    polarity=st.sampled_from(["down", None]),
    largest=st.sampled_from([2, 40, 3000]),
    hole=st.tuples(st.integers(0, 2000), st.integers(0, 40)),
    gate=st.booleans(),
    seed=st.integers(0, 100),
)
def test_packets_of_any_size_give_the_files_rows_and_episodes(rate, polarity, largest, hole, gate, seed):
    simulation = himae.simulate([40, 93], ["sinus", "af"], rate=rate, motion=0.1, seed=seed)
    samples = 2e6 - 1000 * simulation.recording.samples
    samples[hole[0] : sum(hole)] = np.nan
    edges = np.cumsum(np.random.default_rng(seed).integers(largest + 1, size=3 * len(samples) // largest))
    stream = himae.Stream(rate, polarity=polarity, gate=gate)
    rows = streamed(stream, [(packet,) for packet in np.split(samples, edges[edges < len(samples)])])

    whole = himae.screen(himae.Recording(samples, rate, polarity=polarity), gate=gate)
    assert_same_scores(rows, whole)
    inside = whole.filter(af_episode=1)["start_s"]
    assert episodes_of(stream.take_events()) == ([(inside[0], inside[-1] + 10)] if len(inside) else [])


def test_a_row_comes_with_its_last_sample():
    stream = himae.Stream(25, polarity="up", start=datetime(2026, 3, 1, tzinfo=UTC))
    for i, window in enumerate(himae.simulate(50, rate=25).recording.samples.reshape(5, 250)):
        assert stream.push(window[:-1]).is_empty()
        row = stream.push(window[-1])
        assert row.select("start_s", "time").rows() == [(10 * i, f"2026-03-01T00:00:{i}0.000+00:00")]


def test_an_episode_is_announced_while_it_lasts():
    samples = himae.simulate([60, 120, 90], ["sinus", "af", "sinus"], rate=25, seed=3).recording.samples
    stream = himae.Stream(25, polarity="up")
    assert stream.push(samples[: 25 * 150])["af_episode"][-1] == 1
    [(event, start_s, end_s, _)] = stream.take_events().rows()
    assert (event, start_s, end_s) == ("episode_started", pytest.approx(60, abs=20), None)
    assert stream.push(samples[25 * 150 :])["af_episode"][-1] == 0
    assert episodes_of(stream.take_events()) == [(start_s, pytest.approx(180, abs=20))]


def test_a_sudden_tachycardia_is_followed_within_20_s():
    samples = himae.simulate([60, 40], ["sinus"] * 2, heart_rate=[60, 160], rate=25).recording.samples
    rates = streamed(himae.Stream(25, polarity="up"), in_seconds(samples))["heart_rate"].to_numpy()
    assert rates[:6] == pytest.approx(60, rel=0.1)
    assert rates[7:] == pytest.approx(160, rel=0.1)


def test_beats_are_those_of_the_file():
    recording = himae.simulate(90, "pvc", rate=25, seed=1).recording
    stream = himae.Stream(25, polarity="up", beats=True)
    streamed(stream, in_seconds(recording.samples))
    ours, whole = stream.take_beats(), himae.beats(recording)
    np.testing.assert_allclose(ours["time_s"], whole["time_s"], atol=0.01)
    assert ours["kind"].equals(whole["kind"])
    assert stream.take_beats().is_empty()


@pytest.mark.parametrize("lead_in", ["flat", "noise"])
def test_polarity_waits_for_a_pulse(lead_in):
    idle = np.random.default_rng(0).normal(size=25 * 330) * (lead_in == "noise")
    pulse = himae.simulate(120, "pvc", rate=25).recording.samples
    rows = streamed(himae.Stream(25), in_seconds(np.concatenate([idle, -pulse])))
    told = himae.screen(himae.Recording(pulse, 25, polarity="up"))
    assert "ok" not in rows["status"][:33]
    assert rows["heart_rate"][:32].is_null().all()
    assert rows["guessed_polarity"][-1] == "down"
    assert rows["pvc_flag"][33:].equals(told["pvc_flag"])


def test_a_watchs_packets_dropped_repeated_and_late(data):
    table = pl.read_csv(data / "formats/galaxy-watch5.csv").select("ppg", "timestamp", "status")
    packets = [tuple(part.to_numpy().T) for part in table.iter_slices(25)]
    tidy = streamed(himae.Stream(25, polarity="down"), packets)
    packets[99:101] = packets[100], packets[99], packets[100]
    del packets[305]
    untidy = streamed(himae.Stream(25, polarity="down"), packets)
    assert untidy.filter(status="gap")["start_s"].to_list() == [300]
    assert_frame_equal(untidy[:30], tidy[:30], abs_tol=0.02)
    assert (untidy["status"] == himae.screen(data / "formats/galaxy-watch5.csv")["status"]).mean() > 0.9


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        ((["a", "b"],), "real numbers"),
        ((np.ones((25, 3)),), "one channel"),
        ((np.ones(25), np.arange(25) / 25), "milliseconds"),
        ((np.ones(25), np.full(25, 1.7e12)), "each sample's own time"),
        ((np.ones(25), 1.7e12), "one finite number for each"),
        ((np.ones(25), None, [0]), "one finite number for each"),
    ],
)
def test_a_bad_packet_is_refused(packet, message):
    with pytest.raises(himae.InputError, match=message):
        himae.Stream(25).push(*packet)


def test_misuse_is_refused():
    stream = himae.Stream(25)
    stream.push([1.0], [0])
    with pytest.raises(himae.UsageError, match="every packet"):
        stream.push([1.0])
    with pytest.raises(himae.UsageError, match="beats=True"):
        stream.take_beats()
    stream.close()
    with pytest.raises(himae.UsageError, match="closed"):
        stream.push([1.0], [40])
