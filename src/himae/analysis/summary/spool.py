"""Findings, kept on disk until all of a person's recordings are in: memory holds one person at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import polars as pl

from himae.analysis.summary.findings import Findings
from himae.output import naming_full_disk
from himae.report.person import Part

Extent = tuple[int, int]


@dataclass(frozen=True)
class _Stored:
    part: Part
    windows: Extent
    beats: Extent | None
    landmarks: Extent | None


class Spool(Sequence[list[Findings]]):
    """Takes findings in any order, and gives them back person by person, in the order first seen."""

    def __init__(self) -> None:
        self._file: IO[bytes] = TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._people: dict[str, list[_Stored]] = {}
        self._order: list[str] = []

    def __len__(self) -> int:
        return len(self._people)

    def __getitem__(self, index: int) -> list[Findings]:  # type: ignore[override]
        person_id = self._order[index]
        return [self._restore(person_id, one) for one in self._people[person_id]]

    def parts_of(self, person_id: str) -> Iterable[Part]:
        """Give the recordings that a person has so far."""
        return (one.part for one in self._people.get(person_id, ()))

    def add(self, findings: Findings) -> None:
        """Write one recording's findings away."""
        beats = None if findings.beats is None else self._write(findings.beats)
        landmarks = None if findings.landmarks is None else self._write(findings.landmarks)
        stored = _Stored(findings.part, self._write(findings.windows), beats, landmarks)
        if findings.person_id not in self._people:
            self._order.append(findings.person_id)
        self._people.setdefault(findings.person_id, []).append(stored)

    def close(self) -> None:
        """Give the disk space back."""
        self._file.close()

    def _restore(self, person_id: str, stored: _Stored) -> Findings:
        beats = None if stored.beats is None else self._read(stored.beats)
        landmarks = None if stored.landmarks is None else self._read(stored.landmarks)
        return Findings(person_id, stored.part, self._read(stored.windows), beats, landmarks)

    def _write(self, table: pl.DataFrame) -> Extent:
        start = self._file.tell()
        with naming_full_disk(Path(gettempdir())):
            return start, self._file.write(table.write_ipc_stream(None, compression="lz4").getbuffer())

    def _read(self, extent: Extent) -> pl.DataFrame:
        start, size = extent
        self._file.seek(start)
        return pl.read_ipc_stream(self._file.read(size))
