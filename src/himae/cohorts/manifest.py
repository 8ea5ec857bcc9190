"""What a DATA argument lists: a manifest, the authors' pretraining index, or windows that are already cut."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from himae.cohorts.arrays import is_arrays, windows_in_memory
from himae.cohorts.columns import (
    OPTIONS,
    annotation_columns,
    check_annotations,
    plain_columns,
    typed_manifest,
)
from himae.cohorts.labels import SLACK_S, stretches
from himae.cohorts.targets import is_measurement
from himae.errors import InputError, UsageError
from himae.observer import QUIET, Observer
from himae.parallel import require_live_threads
from himae.readers.names import names_ppg
from himae.readers.options import ReadOptions
from himae.readers.precut import HDF5_SUFFIXES
from himae.readers.sources import Input, Source
from himae.readers.tables import is_frame, normalise_name, open_tables, read_cells
from himae.readers.tables.files import kind_of, reading

if TYPE_CHECKING:
    from himae.cohorts.annotations import Annotations

KEY_COLUMNS = ("path", "person_id", "local_path", "global_idx")
INDEX_COLUMNS = {"local_path", "global_idx"}
HEADER_BYTES = 1 << 14


@dataclass(frozen=True)
class Entry:
    """One person's input, with the manifest's rows about it."""

    input: Input
    intervals: pl.DataFrame | None = None
    """`start_s`, `end_s` and the labels. A row about the whole recording runs from 0 to infinity."""
    measurements: tuple[str, ...] = ()
    """The labels that are averaged where intervals differ within a window."""
    folder: Path = Path()
    shared: bool = False
    """Whether other intervals of the file are another person's."""

    def annotate(self, source: Source) -> "Annotations":
        """Set the rows against the input, once that has been read."""
        from himae.cohorts.annotations import Annotations  # which needs SciPy, as screening does not

        return Annotations(self, source)

    def file_named(self, cell: str) -> Path:
        """Find the file that one of its cells names."""
        return self.folder / cell.replace("\\", "/")

    @property
    def files(self) -> list[Path]:
        """Every file that its windows and labels come from."""
        if self.intervals is None:
            return self.input.files
        cells = {
            cell for name in annotation_columns(self.intervals) for cell in self.intervals[name].drop_nulls()
        }
        named = [str(self.file_named(cell)) for cell in sorted(cells)]
        headers = [os.path.splitext(file)[0] + ".hea" for file in named]  # noqa: PTH122 (a cell may be anything)
        return self.input.files + [Path(file) for file in (*named, *headers) if os.path.isfile(file)]  # noqa: PTH113


def is_manifest(data: Any) -> bool:
    """Tell a file or a table that lists recordings from one that holds a recording."""
    if isinstance(data, str | os.PathLike):
        columns = _header(Path(data))
    elif isinstance(data, pl.LazyFrame):
        columns = data.collect_schema().names()
    else:
        columns = list(getattr(data, "columns", ()))
    names = {normalise_name(str(name)) for name in columns}
    if "path" in names:
        return "person_id" in names or not any(map(names_ppg, names))
    return names >= INDEX_COLUMNS


def list_recordings(data: Any, options: ReadOptions) -> list[Input]:
    """List a manifest's recordings once each, with their `person_id` and `covariates`.

    The covariates are the labels and other columns that have one value in all the rows of each recording.
    """
    entries = _listed_entries(data, options, QUIET, for_labels=False)
    shared = next((entry for entry in entries if entry.shared), None)
    if shared:
        raise InputError(
            f"{shared.input.name} holds several people, each in an interval, and a recording is analysed "
            "whole: save each person's part as a file."
        )
    tables = [entry.intervals for entry in entries if entry.intervals is not None]
    names = [*plain_columns(tables[0]), *(["split"] if "split" in tables[0] else [])]
    constant = [name for name in names if all(rows[name].n_unique() == 1 for rows in tables)]
    return [
        replace(entry.input, covariates={name: rows[name][0] for name in constant})
        for entry, rows in zip(entries, tables, strict=True)
    ]


def read_entries(
    data: Any, options: ReadOptions | None = None, observer: Observer = QUIET, labels: Any = None
) -> list[Entry]:
    """List what `data` holds: a manifest as a file or a table, an HDF5 file of windows, or arrays.

    `options` apply wherever the manifest leaves them open. `labels` names arrays that have no names.
    """
    require_live_threads()
    options = options or ReadOptions()
    if is_arrays(data):
        return [Entry(Input(None, "windows", options, precut=windows_in_memory(data, labels)))]
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() in HDF5_SUFFIXES:
        return [Entry(Input(Path(data).resolve(), Path(data).name, options))]
    return _listed_entries(data, options, observer, for_labels=True)


def _header(path: Path) -> list[str]:
    """Read the column names of a file that may be a manifest. Any other, or a damaged one, has none."""
    with suppress(InputError):
        kind = kind_of(path)
        with reading(kind):
            if kind == "text":
                with path.open("rb") as file:
                    if b"path" not in file.read(HEADER_BYTES).replace(b"\0", b"").lower():
                        return []
            return open_tables(path, kind, KEY_COLUMNS)[0].layout.names
    return []


def _listed_entries(data: Any, options: ReadOptions, observer: Observer, for_labels: bool) -> list[Entry]:
    if isinstance(data, str | os.PathLike):
        data = manifest_file(Path(data))
        name, folder = str(data), data.parent.resolve()
    elif is_frame(data):
        name, folder = "The manifest", Path.cwd()
    else:
        raise UsageError(
            "The data is a manifest (a file or a table), an HDF5 file, a window store, or the arrays "
            f"(windows, labels, ids), not a {type(data).__name__}."
        )
    try:
        cells = read_cells(data, expect=KEY_COLUMNS)
        if cells.is_empty():
            raise InputError("it lists no recordings")
        is_index = set(cells.columns) >= INDEX_COLUMNS
        if "person_id" not in cells and (is_index or not for_labels):
            cells = cells.with_columns(person_id=pl.lit(None, pl.String))
        elif not is_index:
            _require(cells, "person_id", ": without participant ids a split would leak")
        if is_index:
            return _index_entries(cells, folder, options, observer)
        _require(cells, "path")
        table = typed_manifest(cells, observer)
        if for_labels:
            check_annotations(table)
        return _marked_shared(_manifest_entries(table, folder, options))
    except (InputError, UsageError) as error:
        raise InputError(f"{name}: {error}") from error


def manifest_file(path: Path) -> Path:
    """Find the manifest that a path stands for: itself, or a folder's manifest.csv."""
    if not path.is_dir():
        return path
    if not (path / "manifest.csv").is_file():
        raise InputError(f"{path} is not a finished window store, and holds no manifest.csv.")
    return path / "manifest.csv"


def _require(cells: pl.DataFrame, name: str, reason: str = "") -> None:
    if name not in cells:
        raise InputError(f"a manifest needs a {name} column{reason} (found {', '.join(cells.columns[:12])})")
    if cells[name].has_nulls():
        raise InputError(f"data row {cells[name].is_null().arg_true()[0] + 1} has no {name}{reason}")


def _manifest_entries(table: pl.DataFrame, folder: Path, options: ReadOptions) -> list[Entry]:
    """Make one entry for each person and recording, however the rows spell its path."""
    measurements = tuple(name for name in plain_columns(table) if is_measurement(table[name]))
    keys = ("path", "person_id", *OPTIONS)
    groups = table.select(keys).with_row_index("row").group_by(keys, maintain_order=True).agg("row")
    inputs: dict[tuple, Input] = {}
    rows_of: dict[tuple, list[int]] = defaultdict(list)
    for path, person, *given, rows in groups.iter_rows():
        if "\0" in path:
            raise InputError(f"the path {path!r} holds a NUL character")
        own = ReadOptions(**dict(zip(OPTIONS.values(), given, strict=True))).with_defaults(options)
        for one in Input(folder / path, path, own, person_id=person).expand():
            key = (_signal_of(one), person, own)
            inputs.setdefault(key, one)
            rows_of[key] += rows
    intervals = table.drop(keys)
    return [Entry(one, intervals[rows_of[key]], measurements, folder) for key, one in inputs.items()]


def _signal_of(given: Input) -> tuple[str, str | None]:
    """Name the file and channel that an input reads, the same for every spelling of its path."""
    return os.path.realpath(str(given.path)), given.options.channel


def _marked_shared(entries: list[Entry]) -> list[Entry]:
    """Refuse a stretch of one file under two people, before any file is read."""
    by_signal: dict[tuple, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_signal[_signal_of(entry.input)].append(entry)
    shared: set[int] = set()
    for group in by_signal.values():
        if len({entry.input.person_id for entry in group}) > 1:
            _refuse_overlap(group)
            shared.update(map(id, group))
    return [replace(entry, shared=True) if id(entry) in shared else entry for entry in entries]


def _refuse_overlap(group: list[Entry]) -> None:
    spans = []
    for entry in group:
        assert entry.intervals is not None
        spans += [(begin, end, entry.input) for begin, end in zip(*stretches(entry.intervals), strict=True)]
    spans.sort(key=lambda span: span[0])
    _, reached, last = spans[0]
    for begin, end, given in spans[1:]:
        if begin < reached - SLACK_S and given.person_id != last.person_id:
            raise InputError(
                f"{given.name} is listed under two people ({last.person_id} and {given.person_id}), "
                "so a split would leak: give it one person_id"
            )
        if end > reached:
            reached, last = end, given


def _index_entries(
    index: pl.DataFrame, folder: Path, options: ReadOptions, observer: Observer
) -> list[Entry]:
    """List the shards of the authors' index. Users may have added `person_id` and `split` to it."""
    for name in sorted(INDEX_COLUMNS):
        _require(index, name)
    keys = [name for name in ("local_path", "person_id", "split") if name in index]
    shards = index.group_by(keys, maintain_order=True).agg("global_idx")
    table = typed_manifest(shards.select(keys).rename({"local_path": "path"}), observer)
    intervals = table.drop("path", "person_id", *OPTIONS)
    entries = []
    for row, (path, person) in enumerate(table.select("path", "person_id").iter_rows()):
        # The authors' paths start from wherever their script ran, which is at or above the index.
        places = [base / path for base in (folder, *folder.parents)]
        file = next((place for place in places if place.is_file()), places[0])
        given = Input(file, path, options, keys=tuple(shards["global_idx"][row]), person_id=person)
        entries.append(Entry(given, intervals[row], folder=folder))
    return entries
