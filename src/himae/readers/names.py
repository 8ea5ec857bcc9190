"""What the name of a column or signal says about it, and which of several is the PPG."""

import re
import unicodedata
from collections.abc import Sequence

from himae.errors import InputError
from himae.readers.tables import normalise_name
from himae.signal.recording import Polarity

_PPG = r"\w*ppg\w*|bvp|\w*pleth\w*|pulsewave\w*|optical"
_COLOUR = r"green|grn|red|ir|infrared|nir|blue|led\w?|nm|[rgb]"
_WAVE = (
    r"pulse|wave(form)?|signal|sig|values?|val|data|raw|adc|amplitude|intensity|brightness|ch|channel|column"
)
_ABOUT = (
    r"status|quality|sqi|snr|valid|flags?|peaks?|onsets?|beats?|labels?|marker|events?|tags?|type|mode|error"
    r"|current|gain|offset|accuracy|confidence|ambient|amb|dark|id|subject|participant|patient|version|length"
    r"|fs|srate|sfreq|rate|freq(uency)?|hr|bpm|heart|heartrate|hrv|ibi|rr|rri|ppi|interval|lost|skin|contact"
)
_OTHER_SENSOR = (
    r"e[ckeom]g|i{1,3}|av[rlf]|mlii|mcl|eda|gsr|rsp|resp\w*|acc\w*|gyr\w*|mag\w*|[ag][xyz]|temp\w*|battery"
    r"|abp|art|cvp|pap|bp|pressure|co|etco|steps?|lux|spo|sao|sp"
)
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


def words(name: str) -> list[str]:
    """The words of a name: "sensorTimestamp [ns]" has three."""
    spaced = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"(?:[^\W\d_]|\ufffd)+", spaced.lower())


def has(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words(name))


def time_unit(name: str) -> float | None:
    """Seconds in the unit of time that a name mentions."""
    return next((seconds for pattern, seconds in _UNITS.items() if has(name, pattern)), None)


def names_time(name: str) -> bool:
    only_unit = len(words(name)) == 1 and time_unit(name) is not None and not has(name, "min")
    return (only_unit or has(name, _TIME)) and not has(name, r"delta|diff|exposure|zone|integration")


def names_counter(name: str) -> bool:
    return has(name, _COUNTER) or words(name) in ([], ["sample"], ["samples"], ["column"], ["id"])


def names_heart_rate(name: str) -> bool:
    return has(name, _HEART_RATE) and not has(name, rf"{_PPG}|wave(form)?|signal|raw")


def names_other_sensor(name: str) -> bool:
    return has(name, _OTHER_SENSOR) and not has(name, _PPG)


def names_rate(name: str) -> bool:
    """Whether this is a name for the PPG's sampling rate, such as Fs or ppg_sample_rate."""
    rest = [word for word in words(name) if not re.fullmatch(rf"{_PPG}|nominal|in", word)]
    return re.fullmatch(rf"({_RATE})( hz)?", " ".join(rest)) is not None


def names_ppg(name: str) -> bool:
    """Whether the name says that this is an optical waveform, and not something derived from one."""
    if has(name, _ABOUT) or names_time(name):
        return False
    return has(name, _PPG) or (has(name, _COLOUR) and not has(name, rf"{_OTHER_SENSOR}|[xyz]"))


def monitor_polarity(name: str) -> Polarity | None:
    """Bedside monitors and oximeters call their signal Pleth, and draw systole upwards."""
    return "up" if has(name, "pleth") else None


def choose_channel(names: Sequence[str], wanted: str | None) -> int:
    """The position of the wanted signal, or else of the only one that can be PPG."""
    if wanted is not None:
        return _find(names, wanted)
    everything = range(len(names))
    possible = [i for i in everything if not names_other_sensor(names[i]) and not has(names[i], _ABOUT)]
    possible = possible or [i for i in everything if names_heart_rate(names[i])]
    named = [i for i in everything if names_ppg(names[i])]
    waves = [i for i in possible if has(names[i], rf"{_WAVE}|{_HEART_RATE}")]
    # A name that says nothing is the PPG only where it stands alone.
    possible = named or waves or (possible if len(possible) > 1 or len(names) == 1 else [])
    if len(possible) == 1:
        return possible[0]
    if possible:
        listed = _listed([names[i] for i in possible])
        raise InputError(f"several channels could be the PPG ({listed}): choose one with --channel")
    if not names:
        raise InputError("holds no column of samples: export the raw PPG waveform")
    raise InputError(f"no channel is named like PPG ({_listed(names)}): if one is, choose it with --channel")


def _find(names: Sequence[str], wanted: str) -> int:
    for spelling in (str.strip, normalise_name, lambda name: re.sub(r"^column|.*/|[\W_]", "", name.lower())):
        found = [i for i, name in enumerate(names) if spelling(name) == spelling(wanted)]
        if len(found) > 1:
            raise InputError(f"has {len(found)} channels named {wanted!r}: rename all but one")
        if found:
            return found[0]
    raise InputError(f"has no channel {wanted!r}: choose one of {_listed(names) or 'none'} with --channel")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:16]) + (", ..." if len(names) > 16 else "")
