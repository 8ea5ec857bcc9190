"""What the name of a column or a signal says about it."""

import re
import unicodedata
from functools import lru_cache

from himae.readers.tables import normalise_name
from himae.signal.recording import Polarity

# PPGED is a Biopac amplifier, whose name stands in that of its skin conductance too.
_PPG = r"(?!ppged)\w*ppg\w*|bvp|\w*pleth\w*|pulsewave\w*|optical"
_COLOUR = r"green|grn|red|ir|infrared|nir|blue|led\w?|nm"
_WAVE = (
    r"pulse?|cardiac|wave(form)?|signal|sig|values?|val|data|raw|adc|amplitude|intensity|brightness|ch"
    r"|channel|column"
)
_ABOUT = (
    r"status|quality|sqi|snr|valid|flags?|peaks?|onsets?|beats?|labels?|marker|events?|tags?|type|mode|error"
    r"|current|gain|offset|accuracy|confidence|ambient|amb|dark|id|subject|participant|patient|version|length"
    r"|fs|srate|sfreq|rate|freq(uency)?|hr|bpm|heart|heartrate|hrv|ibi|rr|rri|ppi|interval|lost|skin|contact"
)
_OTHER_SENSOR = (
    r"e[ckeom]g|i{1,3}|av[rlf]|mlii|mcl|eda|gsr|rsp|resp\w*|acc\w*|gyr\w*|mag\w*|[ag][xyz]|temp\w*|battery"
    r"|abp|art|cvp|pap|bp|pressure|co|etco|steps?|lux|spo|sao|sp"
    r"|legs?|chin|snor\w*|(air)?flow|thor(ax)?|abd(o|omen)?|trigger|ext"
)
_ECG = r"e[ck]g\w*|i{1,3}|av[rlf]|mlii|mcl|electrocardiogram"
_PERSON = r"((subj(ect)?|participant|patient|person|user|volunteer)_?(id|name|no|number|code)?|[psu]id)"
_HEART_RATE = r"hr|bpm|heart|heartrate|pulse|pr"
_TIME = (
    r"\w*(time|stamp)(s|r|code)?([mun]?s|sec)?|t|t[mun]?s|date|epoch|unix|utc|elapsed|clock|received"
    r"|zeit\w*|temps|tiempo|tempo|tijd|\u65f6\u95f4|\u6642\u9593"
)
_COUNTER = r"index|idx|n|i|no|nr|num|number|seq\w*|count(er)?|cnt|frame|row|packet|unnamed|level"
_RATE = r"fs|sr|srate|sfreq|fps|hz|freq(uency)?|(sampl(e|ing)|frame) ?(rate|freq(uency)?)|rate"
_UNITS = {
    r"ns|nsecs?|nanos?|nanoseconds?": 1e-9,
    r"[u\u03bc]s|usecs?|micros?|microseconds?": 1e-6,
    r"ms|msecs?|millis?|milliseconds?": 1e-3,
    r"s|secs?|seconds?": 1.0,
    r"min|mins|minutes?": 60.0,
}


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Split a name into words in lower case: "sensorTimestamp [ns]" has three."""
    spaced = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"(?:[^\W\d_]|\ufffd)+", spaced.lower()))


@lru_cache(maxsize=4096)
def has(name: str, pattern: str) -> bool:
    """Say whether a word of the name matches the pattern."""
    return any(re.fullmatch(pattern, word) for word in words(name))


def title_of(name: str) -> str:
    """Drop the description that may follow a name: "PPG, recorded at the fingertip"."""
    return name.partition(",")[0]


def time_unit(name: str) -> float | None:
    """Return the seconds in the unit of time that a name mentions."""
    return next((seconds for pattern, seconds in _UNITS.items() if has(name, pattern)), None)


def names_time(name: str) -> bool:
    """Say whether this is a name for timestamps."""
    only_unit = len(words(name)) == 1 and time_unit(name) is not None and not has(name, "min")
    return (only_unit or has(name, _TIME)) and not has(name, r"delta|diff|exposure|zone|integration")


def names_counter(name: str) -> bool:
    """Say whether this is a name for the numbers of samples or rows."""
    return has(name, _COUNTER) or words(name) in ((), ("sample",), ("samples",), ("column",), ("id",))


def names_person(name: str) -> bool:
    """Say whether this is a name for the ids of people."""
    return re.fullmatch(_PERSON, normalise_name(name)) is not None


def names_heart_rate(name: str) -> bool:
    """Say whether this could be a name for beats per minute."""
    return has(name, _HEART_RATE) and not has(name, rf"{_PPG}|wave(form)?|signal|raw")


def names_other_sensor(name: str) -> bool:
    """Say whether the name belongs to a signal that is no PPG."""
    return has(name, _OTHER_SENSOR) and not has(name, _PPG)


def names_ecg(name: str) -> bool:
    """Say whether this is a name for a lead of an electrocardiogram."""
    return has(title_of(name), _ECG) and not has(name, _PPG) and not names_fact(title_of(name))


def names_fact(name: str) -> bool:
    """Say whether the name belongs to something about a signal, such as its quality or its gain."""
    return has(name, _ABOUT)


def names_rate(name: str) -> bool:
    """Say whether this is a name for the PPG's sampling rate, such as Fs or ppg_sample_rate."""
    rest = [word for word in words(name) if not re.fullmatch(rf"{_PPG}|nominal|in", word)]
    return re.fullmatch(rf"({_RATE})( hz)?", " ".join(rest)) is not None


def names_wave(name: str) -> bool:
    """Say whether this is a general name for a waveform, such as "value" or "pulse"."""
    return has(name, rf"{_WAVE}|{_HEART_RATE}")


def says_ppg(name: str) -> bool:
    """Say whether the name calls a waveform PPG outright, and not something derived from one."""
    title = title_of(name)
    if not has(title, _PPG):
        title = name
    return has(title, _PPG) and not names_fact(title) and not names_time(title)


def names_ppg(name: str) -> bool:
    """Say whether the name is that of PPG, or of the light in which PPG is measured."""
    if says_ppg(name):
        return True
    if names_fact(name) or names_time(name) or has(name, rf"{_OTHER_SENSOR}|[xyz]"):
        return False
    # R is red in "R" and "mean_R", but it is the right side in "R Arm".
    only_initial = all(re.fullmatch(rf"[rgb]|mean|avg|average|{_WAVE}", word) for word in words(name))
    return has(name, _COLOUR) or (has(name, "[rgb]") and only_initial)


def monitor_polarity(name: str) -> Polarity | None:
    """Return "up" for Pleth: monitors and oximeters call their signal so, and draw systole upwards."""
    return "up" if has(name, "pleth") else None
