"""Files of annotations: WFDB's, and tables of beats, events or intervals."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from himae.cohorts.bounds import with_bounds
from himae.cohorts.ecg.search import FEWEST_BEATS
from himae.cohorts.parts import TRUTH
from himae.cohorts.targets import plain_words
from himae.cohorts.times import read_numbers
from himae.errors import InputError
from himae.readers.tables import read_cells
from himae.readers.tables.files import kind_of, reading

TIME_COLUMNS = {
    **dict.fromkeys(("time_s", "time_(s)", "time_[s]", "time", "seconds", "onset"), 1.0),
    **dict.fromkeys(("time_ms", "time_(ms)", "time_[ms]"), 1e-3),
}
KIND_COLUMNS = ("kind", "symbol", "beat_type", "beat_kind", "type", "label", "annotation", "class")
RHYTHM_COLUMNS = ("rhythm", "aux_note", "aux")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".parquet")
BEAT_INTERVAL_S = (0.2, 2.5)  # the median, in a list of all beats
BIGEMINY_INTERVAL_S = 1.2  # between premature beats, even if every other beat at 100 bpm is one

NO_BEAT = "no beat"
_SYMBOLS = {
    "normal": "NLRBejn.",
    "pvc": "Vr",
    "pac": "AaJS",
    "other": "FE/f!",
    "unknown": "QU?",
    NO_BEAT: "+~|\"x[]()ptu`'^sT*D=@",
}
_WORDS = {
    "normal": ("normal", "normal beat", "sinus"),
    "pvc": ("pvc", "veb", "vpb", "vpc", "ves", "ventricular", "premature ventricular contraction"),
    "pac": ("pac", "apb", "apc", "sveb", "svpb", "sves", "supraventricular", "premature atrial contraction"),
    "other": ("other", "paced", "fusion", "escape"),
    "unknown": ("unknown", "unclassified", "noise", "artefact", "artifact"),
}
KINDS = {
    spelling: kind
    for table in (_SYMBOLS, _WORDS)
    for kind, spellings in table.items()
    for spelling in spellings
}
"""WFDB's symbols, whose case matters, and words in lower case."""
_USUAL_KINDS = ("n", "normal", "v", "pvc", "a", "s", "pac")
_RHYTHMS = {
    "sinus": ("n", "nsr", "sr", "normal", "sinus rhythm"),
    "af": ("afib", "atrial fibrillation"),
    "flutter": ("afl", "atrial flutter"),
    "svt": ("svta",),
    "bigeminy": ("b",),
    "trigeminy": ("t",),
    "paced": ("p",),
    "unknown": ("noise", "missb", "artefact", "artifact"),
}
RHYTHMS = {spelling: rhythm for rhythm, spellings in _RHYTHMS.items() for spelling in spellings}


@dataclass(frozen=True)
class AnnotationFile:
    """The rows of a file of annotations, in the order of their times."""

    times: NDArray
    """Seconds on the file's own clock."""
    cells: pl.DataFrame
    """Its other columns as text, among which may be `kind` and `rhythm`; and `end_s`, as numbers."""
    is_wfdb: bool = False

    @cached_property
    def kinds(self) -> pl.Series | None:
        """Each row's kind as a value of `KINDS`, or in its own words if it is none of those."""
        if "kind" not in self.cells:
            return None
        cells = self.cells["kind"]
        is_symbol = cells.str.len_chars() == 1
        symbols = cells if self.is_wfdb or cells.str.contains("^[A-Z]$").any() else cells.str.to_uppercase()
        spelt = symbols.zip_with(is_symbol, _spaced(cells.str.to_lowercase()))
        return spelt.replace(KINDS).fill_null("unknown")

    @cached_property
    def is_beat(self) -> NDArray[np.bool_]:
        """Which rows are beats or events, and not notes such as a change of rhythm."""
        return np.ones(len(self.times), bool) if self.kinds is None else (self.kinds != NO_BEAT).to_numpy()

    @property
    def beats_are_many(self) -> bool:
        """Whether its rows follow one another as the beats of a heart do."""
        beats = self.times[self.is_beat]
        shortest, longest = BEAT_INTERVAL_S
        return len(beats) >= FEWEST_BEATS and shortest <= np.median(np.diff(beats)) <= longest

    def lists_all_beats(self, label: str) -> bool:
        """Say whether it is an ECG's whole list, with a clock of its own, and not only a label's events."""
        if "end_s" in self.cells or not self.beats_are_many:
            return False
        tells_beats_apart = self.kinds is not None and (self.kinds.is_in(["normal", "other"])).any()
        return self.is_wfdb or tells_beats_apart or label in self.cells or "rhythm" in self.cells

    def beat_kinds(self) -> pl.Series:
        """Give each row's kind of beat, which is null if the file has none."""
        if self.kinds is None:
            return pl.Series("kind", [None] * len(self.times), pl.String)
        strange = self.kinds.filter(~self.kinds.is_in(list(_SYMBOLS)))
        if len(strange):
            raise InputError(
                f"the kind {strange[0]!r} is not known: use WFDB's symbols, such as N, V and A, or the words "
                "normal, pvc, pac, other and unknown"
            )
        return self.kinds

    def events(self, label: str) -> pl.Series:
        """Say which rows are events of a label: true, false, or null where the file is unsure."""
        if label in self.cells:
            return _truths(self.cells[label])
        if self.kinds is None:
            self._refuse_all_beats(label)
            return pl.Series([True] * len(self.times), dtype=pl.Boolean)
        wanted = kinds_named(label)
        if wanted:
            kinds = self.beat_kinds()
            return kinds.is_in(wanted).set(kinds == "unknown", None)
        chosen = self.kinds == label.replace("_", " ")
        if len(chosen) and not chosen.any():
            found = ", ".join(self.kinds.unique(maintain_order=True).head(8))
            raise InputError(
                f"none of its kinds ({found}) is {label}: name the manifest's column after a kind, remove "
                "the file's column of kinds if every row counts, or write none if there are no events"
            )
        return chosen

    def states(self, label: str) -> pl.Series:
        """Give a label's value from each row on: 1 or 0, or for the label `rhythm` its name."""
        if label in self.cells and label != "rhythm":
            return _truths(self.cells[label]).cast(pl.Int64)
        column = next((name for name in ("rhythm", "kind") if name in self.cells), None)
        if column is None and "end_s" in self.cells and label != "rhythm":
            return pl.Series([1] * len(self.times), dtype=pl.Int64)
        if column is None or (column == "kind" and "end_s" not in self.cells):
            raise InputError("it holds no rhythms: it needs a column rhythm, or start_s and end_s")
        rhythms = _spaced(self.cells[column].str.to_lowercase().str.strip_chars("(")).replace(RHYTHMS)
        if "end_s" not in self.cells:
            rhythms = rhythms.forward_fill()
        rhythms = rhythms.replace("unknown", None)
        wanted = label.replace("_", " ")
        return rhythms if label == "rhythm" else (rhythms == RHYTHMS.get(wanted, wanted)).cast(pl.Int64)

    def _refuse_all_beats(self, label: str) -> None:
        """Refuse a table that seems to hold ordinary beats too, since each would count as an event."""
        other_kinds = [word for word in _USUAL_KINDS if not set(kinds_named(word)) & set(kinds_named(label))]
        for column in self.cells.select(pl.col(pl.String)):
            words = plain_words(column).drop_nulls().unique()
            says_yes_or_no = len(words) == 2 and words.is_in(list(TRUTH)).all()
            is_a_code = self.beats_are_many and 2 <= len(words) <= len(_SYMBOLS)
            if says_yes_or_no or is_a_code or words.is_in(other_kinds).any():
                raise InputError(
                    f"if its column {column.name} gives each beat's kind, name it kind, or {label} if it "
                    "holds 1 and 0. If every row is an event, remove that column"
                )
        is_dense = self.beats_are_many and np.median(np.diff(self.times)) < BIGEMINY_INTERVAL_S
        if is_dense and kinds_named(label):
            raise InputError(f"it seems to list every beat: add a column kind, to say which are {label}")


def kinds_named(label: str) -> list[str]:
    """List the kinds of beat that a label such as `pvc` is about, if any."""
    if label in ("ectopic", "ectopy"):
        return ["pvc", "pac"]
    kind = KINDS.get(label.upper() if len(label) == 1 else label.replace("_", " "))
    return [kind] if kind in ("pvc", "pac") else []


def read_annotations(path: Path) -> AnnotationFile:
    """Read a WFDB annotation file, or a table with a column of times."""
    is_wfdb = _is_wfdb(path)
    table = _read_wfdb(path) if is_wfdb else _read_table(path)
    table = table.drop_nulls("time_s").sort("time_s", maintain_order=True)
    if not table["time_s"].is_finite().all():
        raise InputError("its times must be finite")
    return AnnotationFile(table["time_s"].to_numpy(), table.drop("time_s"), is_wfdb)


def _is_wfdb(path: Path) -> bool:
    """Tell WFDB's annotations, which may have any suffix, by the two zeros that end them."""
    if kind_of(path) != "text" or path.suffix.lower() in TABLE_SUFFIXES:
        return False
    with path.open("rb") as file:
        file.seek(-min(path.stat().st_size, 2), os.SEEK_END)
        return file.read() == b"\0\0" and bool(path.suffix)


def _read_wfdb(path: Path) -> pl.DataFrame:
    import wfdb

    path = path.absolute()  # the library would take some relative names for addresses
    with reading("WFDB"):
        marks = wfdb.rdann(str(path.with_suffix("")), path.suffix[1:])
    if not marks.fs or marks.fs < 0:
        raise InputError(f"it states no sampling rate: put the header {path.stem}.hea beside it")
    notes = pl.Series(marks.aux_note, dtype=pl.String).str.strip_chars("\0 ")
    table = pl.DataFrame(
        {
            "time_s": marks.sample / marks.fs,
            "kind": pl.Series(
                [kind if isinstance(kind, str) else "?" for kind in marks.symbol], dtype=pl.String
            ),
            "rhythm": _rhythm_notes(notes),
        }
    )
    return table if table["rhythm"].count() else table.drop("rhythm")


def _read_table(path: Path) -> pl.DataFrame:
    table = read_cells(path, expect=(*TIME_COLUMNS, "start_s", "end_s", *KIND_COLUMNS[:2]))
    for name in ("record", "recording", "path"):
        if name in table and table[name].n_unique() > 1:
            raise InputError(f"its column {name} names several recordings: save each one's rows as a file")
    time = next((name for name in TIME_COLUMNS if name in table), None)
    if time:
        table = table.drop(time).with_columns(time_s=read_numbers(table[time]) * TIME_COLUMNS[time])
        table = table.drop("end_s", strict=False)
    else:
        table = with_bounds(table).rename({"start_s": "time_s"}, strict=False)
    if "time_s" not in table:
        raise InputError(f"it needs a column time_s, in seconds (found {', '.join(table.columns[:8])})")

    for role, names in (("kind", KIND_COLUMNS), ("rhythm", RHYTHM_COLUMNS)):
        found = next((name for name in names if name in table and table[name].count()), None)
        cells = table[found] if found else None
        table = table.drop(role, strict=False)
        if cells is not None:
            is_note = role == "rhythm" and found != "rhythm"
            table = table.with_columns((_rhythm_notes(cells) if is_note else cells).alias(role))
    return table


def _rhythm_notes(notes: pl.Series) -> pl.Series:
    """Keep the notes that begin a rhythm, which WFDB writes as (AFIB."""
    return notes.set(~notes.str.starts_with("(").fill_null(False), None)


def _spaced(words: pl.Series) -> pl.Series:
    return words.str.replace_all(r"[\s_]+", " ")


def _truths(cells: pl.Series) -> pl.Series:
    words = plain_words(cells).str.replace(r"[.,]0+$", "")
    strange = words.drop_nulls().filter(~words.drop_nulls().is_in(list(TRUTH)))
    if len(strange):
        raise InputError(f"its column {cells.name} holds {strange[0]!r}: use 1 or 0")
    return words.replace(TRUTH) == "1"
