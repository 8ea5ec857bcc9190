"""The report of an evaluation: one self-contained page, with its figures also as files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from himae.output import write_text
from himae.report.cells import NOTHING, Cell, Column
from himae.report.pages import page
from himae.report.study_figures import Styles, model_styles, render
from himae.report.study_sections import AUROC, MAE, METRIC_HEADING, SECTIONS, Section

Tables = Mapping[str, pl.DataFrame]


def write_report(tables: Tables, folder: Path, *, resamples: int, seed: int, window_s: float) -> None:
    """Write report.html and figures/*.svg from the tables of an evaluation."""
    by_task = {name: table for name, table in tables.items() if "task" in table.columns}
    references = _distinct(by_task, "reference")  # first, so that they get the first colour
    models = list(dict.fromkeys(references + _distinct(by_task, "model")))
    figures = _Figures(folder / "figures", model_styles(models))
    html = page(
        "study.html",
        tasks=[_task(name, by_task, figures) for name in _distinct(by_task, "task")],
        is_validation=not tables["people"].is_empty(),
        resamples=resamples,
        seed=seed,
        window_s=window_s,
    )
    write_text(html, folder / "report.html")


class _Figures:
    """Saves each figure under a safe name that no other has."""

    def __init__(self, folder: Path, styles: Styles) -> None:
        self.folder = folder
        self.styles = styles
        self.names: set[str] = set()

    def of(self, section: Section, tables: Tables) -> Iterator[dict[str, str]]:
        """Draw and save a section's figures, with one panel for each regime and each column to group by."""
        for figure in section.figures:
            table = tables[figure.table].drop_nulls(figure.needs)
            keys = [name for name in ("task", "by", "regime") if name in table.columns]
            for (task, *panel), rows in table.group_by(keys, maintain_order=True):
                title = f"{figure.title}: {', '.join([task, *panel])}"
                svg = render(figure.draw, rows, self.styles, title)
                name = self._file_name([task, figure.title, *panel])
                write_text(svg, self.folder / name)
                yield {"title": title, "file": name, "svg": svg}

    def _file_name(self, parts: list[str]) -> str:
        name = "-".join(word for part in parts for word in re.findall("[a-z0-9]+", part.lower()[:40]))
        if name in self.names:
            name += f"_{len(self.names)}"
        self.names.add(name)
        return f"{name}.svg"


def _task(name: str, everything: Tables, figures: _Figures) -> dict[str, Any]:
    tables = {key: table.filter(pl.col("task") == name) for key, table in everything.items()}
    notes = tables["notes"]["note"].to_list()
    sections = []
    for section in SECTIONS:
        rows = tables[section.table]
        if len(rows):
            sections.append(
                {
                    "about": section,
                    "figures": list(figures.of(section, tables)),
                    "table": _table(rows, section.columns),
                    "notes": _notes(rows, already_said=notes),
                }
            )
    return {"name": name, "notes": notes, "sections": sections, "summary": _summary(tables)}


def _table(rows: pl.DataFrame, columns: Mapping[str, Column]) -> dict[str, list[Cell]]:
    """Return the cells under each heading, regime by regime, without the columns that are empty."""
    ordered = pl.concat(rows.partition_by("regime")).to_dicts()
    table = {}
    for heading, column in columns.items():
        cells = [column(row) for row in ordered]
        if any(cell.text != NOTHING for cell in cells):
            table[rows["metric"][0].upper() if heading == METRIC_HEADING else heading] = cells
    return table


def _notes(rows: pl.DataFrame, already_said: list[str]) -> list[str]:
    """Return the notes of a table's rows, each with the groups or models that it is about."""
    if "note" not in rows.columns:
        return []
    subject = "group" if "group" in rows.columns else "model"
    notes = []
    for (note,), part in rows.drop_nulls("note").group_by("note", maintain_order=True):
        if note in already_said:
            continue
        subjects = ", ".join(part[subject].unique(maintain_order=True))
        notes.append(note if len(part) == len(rows) else f"{subjects}: {note}")
    return notes


def _summary(tables: Tables) -> dict[str, Any] | None:
    """Make the model card's table: models by regimes, with the best value marked."""
    if len(tables["auroc"]):
        rows, metric, column = tables["auroc"], "auroc", AUROC["AUROC"]
        best = rows[metric].max()
    else:
        rows, metric, column = tables["regression"], "mae", MAE["MAE"]
        best = rows[metric].min()
    if best is None:
        return None
    results = {(row["model"], row["regime"]): row for row in rows.to_dicts()}
    models = rows["model"].unique(maintain_order=True)
    table = {"Model": [Cell(model) for model in models]}
    for regime in rows["regime"].unique(maintain_order=True):
        # The space keeps a regime that is called Model apart from the first heading.
        table[f"{regime} "] = [column(results.get((model, regime), {})) for model in models]
    winners = [column(row) for row in results.values() if row[metric] == best]
    return {"metric": metric.upper(), "size": rows.row(0, named=True), "table": table, "best": winners}


def _distinct(tables: Tables, column: str) -> list[str]:
    columns = [table[column] for table in tables.values() if column in table.columns]
    return pl.concat(columns).drop_nulls().unique(maintain_order=True).to_list()
