"""Text recordings in layouts that no device entry describes."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import himae
from himae.errors import InputError, UsageError

START = datetime(2024, 2, 1, 23, 59, 45, tzinfo=UTC)  # crosses midnight, on dates that read both ways
EPOCH_MS = int(START.timestamp() * 1000)


def at(ms, form):
    return (START + timedelta(milliseconds=ms)).strftime(form)


def rows(template, wave, step=40):
    return [template(i * step, int(x)) for i, x in enumerate(wave)]


TIMES = {
    "s": ("time", lambda ms: ms / 1000),
    "ms": ("time", lambda ms: ms),
    "us": ("t", lambda ms: ms * 1000),
    "ns": ("timestamp", lambda ms: ms * 10**6),
    "minutes": ("Time (min)", lambda ms: ms / 60_000),
    "epoch s": ("timestamp", lambda ms: (EPOCH_MS + ms) / 1000),
    "epoch ms": ("unixTimeStamp", lambda ms: EPOCH_MS + ms),
    "epoch us": ("unix_timestamp", lambda ms: (EPOCH_MS + ms) * 1000),
    "epoch ns": ("ts", lambda ms: (EPOCH_MS + ms) * 10**6 + 123),
    "ns since boot": ("timestamp", lambda ms: 1_500_000_000_000_000 + ms * 10**6),
    "us since boot": ("time", lambda ms: 1_500_000_000 + ms * 1000),
    ".NET ticks": ("time", lambda ms: 638_424_000_000_000_000 + ms * 10**4),
    "spreadsheet days": ("Date", lambda ms: repr(45323.9 + ms / 86_400_000)),
    "16-bit timer": ("millis", lambda ms: (60_000 + ms) % 65_536),
    "Unix time under any name": ("created", lambda ms: EPOCH_MS + ms),
    "foreign name": ("tiempo", lambda ms: ms / 1000),
    "ISO": ("when", lambda ms: at(ms, "%Y-%m-%dT%H:%M:%S.%fZ")),
    "pandas": ("", lambda ms: str(START.replace(tzinfo=None) + timedelta(milliseconds=ms))),
    "into summer time": (
        "time",
        lambda ms: datetime.fromtimestamp(1711846795 + ms / 1000, ZoneInfo("Europe/Berlin")).isoformat(),
    ),
    "ISO of varying width": ("time", lambda ms: at(ms + 125, "%Y-%m-%d %H:%M:%S.%f")[:-3] + "0" * (ms % 7)),
    "day first": ("time", lambda ms: at(ms, "%d/%m/%Y %H:%M:%S.%f")),
    "month first": ("time", lambda ms: at(ms, "%m/%d/%Y %I:%M:%S.%f %p")),
    "colon before ms": ("time", lambda ms: at(ms, "%Y/%m/%d %H:%M:%S:%f")[:-3]),
    "time of day": ("clock", lambda ms: at(ms, "%H:%M:%S.%f")),
    "minutes and seconds": ("'Elapsed time'", lambda ms: at(ms, "'%M:%S.%f'")),
    "timedelta": ("time", lambda ms: f"0 days 0{timedelta(milliseconds=ms)}"),
    "date apart": ("Date,Time", lambda ms: at(ms, "%d.%m.%Y,%H:%M:%S.%f")),
}


@pytest.mark.parametrize("notation", TIMES)
def test_every_notation_of_time_gives_the_same_windows(read_text, pulse, notation):
    name, stamp = TIMES[notation]
    ms = np.r_[0:22_000:40, 29_000:60_000:40]
    samples = pulse(ms / 1000)
    recording = read_text(f"{name},ppg", [f"{stamp(int(t))},{x}" for t, x in zip(ms, samples, strict=True)])
    assert (recording.rate, recording.duration, recording.channel) == (25, 60, "ppg")
    np.testing.assert_array_equal(recording.samples, samples)
    first, count = recording.locate(np.arange(6) * 10, 10)
    assert first.tolist() == [0, 250, 0, 575, 825, 1075]
    assert count.tolist() == [250, 250, 0, 250, 250, 250]


LAYOUTS = {
    "semicolons and decimal commas": ("Zeit;PPG", lambda t, x: f"{t / 1000};{x}.0".replace(".", ",")),
    "quoted decimal commas": (
        '"time","ppg"',
        lambda t, x: f'"{t / 1000}";"{x}.0"'.translate({46: 44, 59: 44}),
    ),
    "thousands": ("time,ppg", lambda t, x: f'"{t:,}","{x:,.1f}"'),
    "aligned with spaces": ("  Time (ms)   PPG", lambda t, x: f"{t:9} {x:9}"),
    "spaces after commas": ("time, ppg", lambda t, x: f"{t}, {x} "),
    "pipes": ("time|ppg|", lambda t, x: f"{t}|{x}|"),
    "carriage returns twice": ("time,ppg\r\r", lambda t, x: f"{t},{x}\r\r"),
    "titles and units": (
        "My study\n\nSubject,7\nexported,today\ntime,ppg\n(ms),(a.u.)",
        lambda t, x: f"{t},{x}",
    ),
    "group names": ("Clock,Optics,\ntime,ppg,acc", lambda t, x: f"{t},{x},1"),
    "commented header": ("# made by a script\n# time\tppg", lambda t, x: f"{t}\t{x}"),
    "no header": ("", lambda t, x: f"{t / 1000},{x}"),
    "packets and no header": ("", lambda t, x: f"{EPOCH_MS + t // 200 * 200},{x}"),
    "pandas index": (",timestamp,value", lambda t, x: f"{t // 40},{t},{x}"),
    "R row names": ('"time" "ppg"', lambda t, x: f'"{t // 40 + 1}" {t} {x}'),
    "among other sensors": (
        "sample,ecg,acc_x,ppg_quality,hr,BVP,skinTemp,time_ms,note",
        lambda t, x: f"{t // 40},{t % 7},{t % 3},1,70,{x},33.1,{t},sitting still",
    ),
    "green and ambient": ("t,ambient,green", lambda t, x: f"{t},{t % 9},{x}"),
    "arrival time first": ("received_at,time,ppg", lambda t, x: f"{EPOCH_MS + t // 5000 * 5100},{t},{x}"),
    "a counter called time": ("time,timestamp,ppg", lambda t, x: f"{t // 40},{EPOCH_MS + t},{x}"),
    "stamp on a packet's first row": ("time,ppg", lambda t, x: f"{'' if t % 1000 else EPOCH_MS + t},{x}"),
    "rows of another sensor": ("time,acc,ppg", lambda t, x: f"{t},1,{x}\n{t + 13},2,\n{t + 27},3,"),
    "one row for each sensor": ("time,sensor,value", lambda t, x: f"{t},ACC,3\n{t},PPG,{x}"),
    "serial monitor": ("Initializing...", lambda t, x: f"{at(t, '%H:%M:%S.%f')[:-3]} -> IR={x}, BPM=0.00"),
    "serial monitor, bare": ("", lambda t, x: f"{at(t, '%H:%M:%S.%f')[:-3]} -> {x}"),
    "EmotiBit": (
        "LocalTimestamp,EmotiBitTimestamp,PacketNumber,DataLength,TypeTag,ProtocolVersion,DataReliability,PG",
        lambda t, x: f"{EPOCH_MS / 1000 + t // 120 * 0.12},{t // 120 * 120}.000,{t // 120},3,PG,1,100,{x}",
    ),
    "rate above": ("Sampling rate: 25 Hz\nECG sampling rate: 500 Hz\nppg", lambda t, x: f"{x}"),
    "rate in a column": ("fs,pleth", lambda t, x: f"25,{x}"),
    "Empatica with decimal commas": ("1644227574,00\n25,000000", lambda t, x: f"{x},00"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_need_no_options(read_text, wave, layout):
    header, template = LAYOUTS[layout]
    recording = read_text(header, rows(template, wave))
    assert (recording.rate, recording.duration) == (25, 30)
    np.testing.assert_array_equal(recording.samples, wave)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_empty_rows_and_footers(read_text, wave, encoding, end):
    lines = [
        "time [\u00b5s],ppg",
        *rows(lambda t, x: f"{t * 1000},{x}", wave),
        ",",
        "stop time,1596741343154",
        "",
    ]
    lines.insert(300, "")
    recording = read_text(end.join(lines), encoding=encoding)
    assert recording.rate == 25
    np.testing.assert_array_equal(recording.samples, wave)


@pytest.mark.parametrize("joint", ["\n", "\t", ",", ";", " "])
def test_bare_numbers_need_a_rate(read_text, wave, joint):
    text = joint.join(f"{x:.0f}" for x in wave)
    np.testing.assert_array_equal(read_text(text, rate=25).samples, wave)
    with pytest.raises(InputError, match="`rate=`"):
        read_text(text)


@pytest.mark.parametrize("missing", ["", "NaN", "NA", "#N/A", "inf"])
@pytest.mark.parametrize(("header", "template"), [("ppg", "{1}"), ("ecg,ppg", "1,{1}"), ("t,ppg", "{0},{1}")])
def test_missing_cells_keep_their_place(read_text, wave, missing, header, template):
    lines = [template.format(i * 40, missing if 300 <= i < 400 else x) for i, x in enumerate(wave)]
    expected = np.where(np.arange(750) // 100 == 3, np.nan, wave)
    np.testing.assert_array_equal(read_text(header, lines, rate=25).samples, expected)


def test_missing_samples_at_either_end_keep_their_place(read_text, wave):
    samples = read_text(
        "ppg", [""] * 50 + rows(lambda t, x: f"{x}", wave) + ["NaN", "The end"], rate=25
    ).samples
    np.testing.assert_array_equal(samples, np.r_[np.full(50, np.nan), wave, np.nan])


@pytest.mark.parametrize(("header", "template"), [("0", "{1}"), (",0", "{0},{1}")])
def test_the_numbered_header_of_pandas_is_no_sample(read_text, wave, header, template):
    lines = [template.format(i, x) for i, x in enumerate(wave)]
    np.testing.assert_array_equal(read_text(header, lines, rate=25).samples, wave)


def test_a_counter_that_skips_marks_lost_samples(read_text, wave):
    kept = np.r_[:100, 102:300, 400:750]
    recording = read_text("seq,ppg", [f"{i % 256},{wave[i]}" for i in kept], rate=25)
    assert recording.duration == 30
    assert np.flatnonzero(np.isnan(recording.samples)).tolist() == [100, 101]
    assert recording.locate([0, 10, 20], 10)[1].tolist() == [250, 0, 250]


@pytest.mark.parametrize(
    "names",
    ["R,G,B", "red,ir,green", "ppg0,ppg1,ppg2", "ppg_green,ppg_red,ppg_ir", "led1,led2,led3", "ch1,ch2,ch3"],
)
def test_several_plausible_channels_are_listed(read_text, wave, names):
    lines = rows(lambda t, x: f"{t},{x + 10**6},{x},{x - 1},{t % 7}", wave)
    with pytest.raises(InputError, match=names.replace(",", "' 100%, '") + "' 100%: .*`channel=`"):
        read_text(f"time,{names},ambient", lines)
    chosen = read_text(f"time,{names},ambient", lines, channel=names.split(",")[1].upper())
    np.testing.assert_array_equal(chosen.samples, wave)


@pytest.mark.parametrize(("column", "first", "second"), [("led", "red", "ir"), ("subject_id", "1", "2")])
def test_interleaved_signals_are_never_mixed(read_text, wave, column, first, second):
    lines = rows(lambda t, x: f"{t},{first},{x + 999}\n{t},{second},{x}", wave)
    with pytest.raises(InputError, match=f"'{first}'.*'{second}'.*`channel=`"):
        read_text(f"time,{column},ppg", lines)
    np.testing.assert_array_equal(read_text(f"time,{column},ppg", lines, channel=second).samples, wave)


def test_unnamed_columns_are_chosen_by_number(read_text, wave):
    lines = rows(lambda t, x: f"{x + 7},{x}", wave)
    with pytest.raises(InputError, match=r"'column 1'.*'column 2'"):
        read_text("", lines, rate=25)
    np.testing.assert_array_equal(read_text("", lines, rate=25, channel="2").samples, wave)


@pytest.mark.parametrize(
    ("header", "template", "options", "message"),
    [
        ("time,ppg", lambda t, x: f"{t / 2200},{x}", {"rate": 135}, "135 Hz.*55 Hz"),
        ("time,ppg", lambda t, x: f"{t},{x}", {"channel": "green"}, "no channel 'green'.*ppg"),
        ("time,ecg,resp", lambda t, x: f"{t},{x},{x}", {}, "no channel is named like PPG"),
        (",ppg", lambda t, x: f"{t // 10},{x}", {}, "`rate=`"),
        ("Unnamed: 0,ppg", lambda t, x: f"{t // 10},{x}", {}, "`rate=`"),
        ("distance,ppg", lambda t, x: f"{t / 1000},{x}", {}, "`rate=`"),
        ("index,ppg", lambda t, x: f"{t // 40},{x}", {}, "`rate=`"),
        ("time,ppg", lambda t, x: f"{t // 40},{60 + x % 30}", {}, "too low for a waveform"),
        (
            "time,value",
            lambda t, x: f"{EPOCH_MS // 1000 + t // 8},{60 + x % 30}",
            {},
            "too low for a waveform",
        ),
        ("time,heart_rate", lambda t, x: f"{t // 8},{60 + x % 30}", {}, "too low for a waveform"),
        ("time,ppg", lambda t, x: f"{t / 400},{x}", {}, "10 Hz is too low"),
        ("1644227574.00\n1.000000", lambda t, x: f"{60 + x % 30}", {}, "too low for a waveform"),
        ("time,ppg", lambda t, x: f"{t + 1_577_000_000_000 * (t > 9000)},{x}", {}, "timestamp that jumps"),
        ("time,ppg", lambda t, x: f"{t},", {}, "no numbers"),
    ],
)
def test_refusals_name_the_cause(read_text, wave, header, template, options, message):
    with pytest.raises(InputError, match=message):
        read_text(header, rows(template, wave), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("time,ppg\n", "no samples"),
        ("1644227574.00\n64.0\n", "no samples"),
    ],
)
def test_files_without_samples(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_timestamps_refine_a_nominal_rate(read_text, wave):
    assert read_text("t,ppg", rows(lambda t, x: f"{t / 24.8},{x}", wave, step=1), rate=25).rate == 24.8


def test_a_step_of_one_needs_its_unit_or_the_rate(read_text, wave):
    lines = rows(lambda t, x: f"{t},{x}", wave, step=1)
    assert read_text("time_ms,ppg", lines).rate == 1000
    assert read_text("time,ppg", lines, rate=50).duration == 15


def test_polarity_is_a_known_devices_unless_given(read_text, wave):
    counts = rows(lambda t, x: f"{x + 2_000_000},{t}", wave)
    assert read_text("PPG GREEN,time", counts).polarity == "down"
    assert read_text("PPG GREEN,time", counts, polarity="up").polarity == "up"
    assert read_text("ppg_green,time", rows(lambda t, x: f"{x / 50_000},{t}", wave)).polarity is None


def test_a_file_of_many_blocks_that_changes_its_notation(read_text, pulse):
    wave = pulse(np.arange(400_000) / 25)
    lines = [f"{EPOCH_MS + 40 * i},{x:.{i > 350_000:d}f}" for i, x in enumerate(wave.tolist())]
    recording = read_text("time,ppg", [*lines, "end of export"])
    assert recording.duration == 16_000
    np.testing.assert_array_equal(recording.samples, wave)


def test_the_best_channel_is_the_one_with_most_pulse(read_text):
    pulse = himae.simulate(60, rate=50).recording.samples
    seconds, noise = np.arange(3000) / 50, np.random.default_rng(0).normal(size=3000)
    half = np.where(seconds < 30, pulse, noise)
    swing, spikes = np.sin(2 * np.pi * 1.5 * seconds), (np.arange(3000) % 45 == 0) + 0.01 * noise
    lines = [",".join(map(str, row)) for row in zip(seconds, swing, half, pulse, noise, spikes, strict=True)]
    header = "time,ch1,ch2,ch3,ch4,ch5"
    with pytest.raises(InputError, match="'ch1' 0%, 'ch2' 50%, 'ch3' 100%, 'ch4' 0%, 'ch5' 0%"):
        read_text(header, lines)
    assert read_text(header, lines, channel="best").channel == "ch3"
    polar = "sensor timestamp [s],channel 0,channel 1,channel 2,ambient,x"
    assert read_text(polar, lines).channel == "channel 0"
    assert read_text(polar, lines, channel="best").channel == "channel 2"


def test_an_irregular_pulse_outranks_a_steady_ecg(read_text):
    pulse = himae.simulate(60, rate=100, rhythm="af").recording.samples
    ecg = np.resize(np.r_[0.2, 1, 0.3, -0.3, np.zeros(20), 0.1 * np.hanning(16), np.zeros(40)], 6000)
    lines = [f"{a},{b}" for a, b in zip(ecg, pulse, strict=True)]
    with pytest.raises(InputError, match="'column 1' 0%, 'column 2' 100%"):
        read_text("", lines, rate=100)


def test_a_column_b_beside_a_is_not_blue_light(read_text, wave):
    assert read_text("time,a,b", rows(lambda t, x: f"{t},{x},{t % 7}", wave), channel="best").channel == "a"
    with pytest.raises(InputError, match="several channels"):
        read_text("time,a,b", rows(lambda t, x: f"{t},{x},{t % 7}", wave))


def test_options_open_a_table_that_is_not_recognised(read_text, wave):
    lines = rows(lambda t, x: f"{t % 7},{t * 1000},{x}", wave)
    recording = read_text("a,b,c", lines, time="B", time_unit="us", channel="c")
    assert (recording.rate, recording.duration) == (25, 30)
    with pytest.raises(InputError, match=r"no column 'd'.*'a', 'b', 'c'.*`time=`"):
        read_text("a,b,c", lines, time="d")
    with pytest.raises(InputError, match="`time=`"):
        read_text("a,b,c", lines, time_unit="us")
    with pytest.raises(UsageError, match="`time_unit=`"):
        read_text("a,b,c", lines, time_unit="ticks")


@pytest.mark.parametrize("step", [2, 2.5, 327.68])
def test_a_guessed_unit_never_overrules_the_rate(read_text, wave, step):
    lines = [f"{int(i * step)},{x}" for i, x in enumerate(wave)]
    assert read_text("time,ppg", lines, rate=25).rate == pytest.approx(25, abs=0.02)
    with pytest.raises(InputError, match="ticks of unknown length"):
        read_text("time_ticks,ppg", lines)


def test_people_in_blocks_are_never_one_recording(read_text, pulse):
    wave = pulse(np.arange(5000) / 25)  # the second begins after the head of the table
    lines = [
        f"{name},{40 * i},{x + offset}" for name, offset in (("007", 0), ("7", 9)) for i, x in enumerate(wave)
    ]
    with pytest.raises(InputError, match=r"2 people \('007', '7'\)"):
        read_text("subject_id,time,ppg", lines)
    with pytest.raises(InputError, match="2 people"):
        read_text("subject_id,time,ppg", lines, channel="ppg")
    np.testing.assert_array_equal(read_text("subject_id,time,ppg", lines, channel="7").samples, wave + 9)
    np.testing.assert_array_equal(read_text("subject_id,time,ppg", lines[:5000]).samples, wave)


def test_empty_rows_between_a_few_stamps_are_missing_samples(read_text, wave):
    lines = ["0,", "0.04,", *[","] * 248, *(f",{x}" for x in wave[:-1]), f"39.96,{wave[-1]}"]
    recording = read_text("Time,SNUADC/PLETH", lines)
    assert recording.rate == 25
    np.testing.assert_array_equal(recording.samples, np.r_[np.full(250, np.nan), wave])


@pytest.mark.parametrize("every", [2, 7, 100])
def test_the_rows_of_a_slower_sensor_are_no_missing_samples(read_text, wave, every):
    lines = rows(lambda t, x: f"{t},,{x}" + f"\n{t + 10},0.98," * (t // 40 % every == 0), wave)
    np.testing.assert_array_equal(read_text("Time,Acc_z,PPG", lines).samples, wave)


@pytest.mark.parametrize("header", ["timestamp,ppg,status,ir", "timestamp,ppg_green,green_status,red_status"])
def test_a_status_of_minus_one_is_no_reading(read_text, wave, header):
    failed = (np.arange(750) // 100 == 3) | (np.arange(750) > 740)
    lines = [f"{EPOCH_MS + 40 * i},{x},{-1 if failed[i] else 500},-1" for i, x in enumerate(wave)]
    np.testing.assert_array_equal(read_text(header, lines).samples, np.where(failed, np.nan, wave))


@pytest.mark.parametrize("offset", [0, 49_936, 49_500])
def test_a_start_above_the_samples_is_no_empatica_header(read_text, wave, offset):
    samples = np.r_[50_000, wave] - offset
    recording = read_text("1600000000", [f"{x:.0f}" for x in samples], rate=50)
    assert (recording.rate, recording.polarity, recording.start.year) == (50, None, 2020)
    np.testing.assert_array_equal(recording.samples, samples)


def test_the_header_of_a_second_block_is_no_sample(read_text, wave):
    header = "Interval=\t0.04 s\nExcelDateTime=\t45292.5\t1/1/2024\nChannelTitle=\tPulse\nTopValue=\t9"
    first, second = (rows(lambda t, x: f"{t / 1000}\t{x}", part) for part in (wave, wave[::-1]))
    recording = read_text(header, [*first, header, *second])
    np.testing.assert_array_equal(recording.samples, np.r_[wave, wave[::-1]])
    assert recording.start is None  # the pause between the blocks is unknown
