"""The columns that give an interval's start and end, however a table names them."""

import re
from itertools import pairwise

import polars as pl

from himae.cohorts.times import holds_numbers, read_numbers
from himae.errors import InputError
from himae.readers.tables.cells import numbers

_UNITS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0, "minutes": 60.0}
_STARTS = {"start", "begin", "onset", "from"}
_ENDS = {"end", "stop", "finish", "to"}
_DURATIONS = {"duration", "length"}
_FILLERS = {"t", "time", "interval", "segment", "window"}
_KNOWN_WORD = "|".join(sorted({*_UNITS, *_STARTS, *_ENDS, *_DURATIONS, *_FILLERS, "offset"}, key=len)[::-1])
_LONGEST_JOINED = 24
_NUMBERED = (("t0", "t1"), ("t1", "t2"), ("tmin", "tmax"))


def with_bounds(table: pl.DataFrame) -> pl.DataFrame:
    """Turn the bounds of an interval, such as `Start (s)` or `end_ms`, into `start_s` and `end_s`."""
    start = _bound_column(table, "start_s", _STARTS)
    is_onset = start is not None and "onset" in start[0]
    end = _bound_column(table, "end_s", _ENDS | {"offset"} if is_onset else _ENDS)
    duration = _bound_column(table, "duration_s", _DURATIONS) if start and not end else None
    found = {"start_s": start, "end_s": end, "duration_s": duration}
    named = {bound: column for bound, column in found.items() if column}

    others = table.drop(name for name, _ in named.values())
    suspects = _vague_bounds(others, start is not None, end is not None) if len(named) < 2 else []
    if suspects:
        raise InputError(
            f"it is not plain what {' and '.join(suspects)} hold. For an interval, give seconds from the "
            "recording's start as start_s and end_s; give covariates names that do not suggest one"
        )
    seconds = {bound: read_numbers(table[name]) * unit for bound, (name, unit) in named.items()}
    if "duration_s" in seconds:
        seconds["end_s"] = seconds["start_s"].fill_null(0) + seconds.pop("duration_s")
    return others.with_columns(**seconds)


def _words_of(name: str) -> list[str]:
    """Split a column's name into words, also where they are joined, as in starttime. Drop the fillers."""
    words = []
    for word in re.findall(r"[a-z]+|\d+", name):
        is_joined = len(word) <= _LONGEST_JOINED and re.fullmatch(f"({_KNOWN_WORD})+", word)
        words += re.findall(_KNOWN_WORD, word) if is_joined else [word]
    return [word for word in words if word not in _FILLERS]


def _bound_column(table: pl.DataFrame, bound: str, synonyms: set[str]) -> tuple[str, float] | None:
    """Find the column whose name states this bound with a unit, and the seconds in that unit."""
    if bound in table.columns:
        return bound, 1.0
    found = []
    for name in table.columns:
        words = _words_of(name)
        if len(words) == 2 and words[0] in synonyms and words[1] in _UNITS:
            found.append((name, _UNITS[words[1]]))
    if len(found) > 1:
        raise InputError(f"both {found[0][0]} and {found[1][0]} could be {bound}: rename one to that")
    return found[0] if found else None


def _vague_bounds(table: pl.DataFrame, has_start: bool, has_end: bool) -> list[str]:
    """Name the columns that look like an interval but state no unit. Its labels would cover too much."""
    starts, ends = _named_with(table, _STARTS), _named_with(table, _ENDS)
    ends_or_offsets = ends + [name for name in _named_with(table, {"offset"}) if not name.startswith("ecg_")]
    durations = [name for name in _named_with(table, _DURATIONS) if _is_bare(name)]
    if has_start:
        return ends + durations
    if has_end:
        return starts + durations
    if starts and ends_or_offsets:
        return [starts[0], ends_or_offsets[0]]
    bare = [name for name in (*starts, *ends) if _is_bare(name)]
    if bare and durations:
        return bare + durations
    alone = [name for name in bare if holds_numbers(table[name]) and "onset" not in name]
    return alone or _numbered_pair(table) or _consecutive_pair(table)


def _named_with(table: pl.DataFrame, words: set[str]) -> list[str]:
    names = [name for name in table.columns if words & set(_words_of(name))]
    return [name for name in names if _is_bare(name) or holds_numbers(table[name])]


def _is_bare(name: str) -> bool:
    return len(_words_of(name)) == 1


def _numbered_pair(table: pl.DataFrame) -> list[str]:
    """Find columns such as t0 and t1, the second of which is always the larger."""
    names = {re.sub(r"[\W_]|(?<=[\W_])(s|sec|ms)\b", "", name): name for name in table.columns}
    for first, second in _NUMBERED:
        if first in names and second in names and _rise(table[names[first]], table[names[second]]):
            return [names[first], names[second]]
    return []


def _consecutive_pair(table: pl.DataFrame) -> list[str]:
    """Find neighbouring columns whose values, in the rows of each recording, follow on as intervals do."""
    if "path" not in table or table["path"].is_unique().all():
        return []
    for first, second in pairwise(table.columns):
        if _rise(table[first], table[second]):
            rows = table.select("path", begin=numbers(table[first]), end=numbers(table[second])).sort("begin")
            follows = rows.select(pl.col("begin") >= pl.col("end").shift().over("path")).to_series()
            if follows.count() and follows.all():
                return [first, second]
    return []


def _rise(first: pl.Series, second: pl.Series) -> bool:
    return holds_numbers(first) and holds_numbers(second) and bool((numbers(first) < numbers(second)).all())
