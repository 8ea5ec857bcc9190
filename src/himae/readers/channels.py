"""Which of several named signals is the PPG, or is the one that the user asked for."""

import re
from collections.abc import Sequence

from himae.errors import InputError
from himae.readers import names as naming
from himae.readers.options import ANY_ECG, BEST
from himae.readers.tables import normalise_name
from himae.signal.clock import MIN_RATE

_MOST_LISTED = 256


class SeveralChannelsError(InputError):
    """The names do not tell which of the `candidates` is the PPG."""

    def __init__(self, candidates: Sequence[str]) -> None:
        super().__init__(candidates)
        self.candidates = list(candidates)

    def __str__(self) -> str:
        return f"several channels could be the PPG ({listed(self.candidates)}): choose one with `channel=`"


def choose_channel(names: Sequence[str], wanted: str | None) -> int:
    """Return the position of the wanted signal, or else of the only one that can be PPG."""
    if not names:
        raise InputError("holds no column of samples: export the raw PPG waveform")
    if wanted is not None:
        found = find_channel(names, wanted)
        if found is not None:
            return found
        if wanted != BEST:
            raise InputError(f"has no channel {wanted!r}: choose one of {listed(names)} with `channel=`")
    candidates = _candidates(names, widely=wanted == BEST)
    if len(candidates) > 1:
        raise SeveralChannelsError(candidates)
    if not candidates:
        raise InputError(
            f"no channel is named like PPG ({listed(names)}): if one is, choose it with `channel=`"
        )
    return names.index(candidates[0])


def choose_waveform(names: Sequence[str], rates: Sequence[float], wanted: str | None) -> int:
    """Choose as `choose_channel` does. An oximeter's slow "Pulse" is no candidate beside a waveform."""
    fast = [i for i, rate in enumerate(rates) if rate >= MIN_RATE]
    if not fast or wanted not in (None, BEST, ANY_ECG):
        return choose_channel(names, wanted)
    return fast[choose_channel([names[i] for i in fast], wanted)]


def find_channel(names: Sequence[str], wanted: str) -> int | None:
    """Return the position of the name that the user means, trying ever looser spellings."""
    if wanted == ANY_ECG:
        return next((i for i, name in enumerate(names) if naming.names_ecg(name)), None)
    for spelling in (str.strip, normalise_name, _bare, lambda name: _bare(naming.title_of(name))):
        found = [i for i, name in enumerate(names) if spelling(name) == spelling(wanted)]
        if len(found) > 1:
            alike = [names[i] for i in found]
            remedy = "rename all but one" if len(set(alike)) == 1 else f"choose one of {listed(alike)}"
            raise InputError(f"has {len(found)} channels named {wanted!r}: {remedy}")
        if found:
            return found[0]
    return None


def listed(names: Sequence[str]) -> str:
    """Quote names in full, so that they can be copied into an option."""
    quoted = ", ".join(repr(name) for name in names[:_MOST_LISTED])
    more = len(names) - _MOST_LISTED
    return f"{quoted} and {more:,} more" if more > 0 else quoted


def _bare(name: str) -> str:
    """Keep the letters and digits of the last part of a path; "column 2" becomes its number."""
    return re.sub(r"^column|.*/|[\W_]", "", name.lower())


def _candidates(names: Sequence[str], widely: bool) -> list[str]:
    """List the names of the first rank that has any: PPG, light, a waveform, and then whatever else."""
    outright = [name for name in names if naming.says_ppg(name)]
    if outright and not widely:
        return outright
    optical = [name for name in names if naming.names_ppg(name)]
    if any(naming.words(name) != ("b",) for name in optical):  # B is blue beside R and G, but not beside A
        return optical
    possible = [name for name in names if not naming.names_other_sensor(name) and not naming.names_fact(name)]
    possible = possible or [name for name in names if naming.names_heart_rate(name)]
    if widely:
        return possible
    if waves := [name for name in possible if naming.names_wave(name)]:
        return waves
    # A name that says nothing is the PPG only where it stands alone.
    return possible if len(possible) > 1 or len(names) == 1 else []
