"""The study report: one self-contained page, with its figures also as files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from himae.output import write_text
from himae.report.cells import NOTHING, Cell, Column
from himae.report.drawing import page
from himae.report.study_figures import Styles, model_styles, render
from himae.report.study_sections import AUROC, MAE, SECTIONS, Section

Tables = Mapping[str, pl.DataFrame]


def write_report(tables: Tables, folder: Path, *, resamples: int, seed: int, window_s: float) -> None:
    """Write report.html and figures/*.svg from the tables of an evaluation."""
    references = _distinct(tables, "reference")  # first, so that they get the first colour
    styles = model_styles(list(dict.fromkeys(references + _distinct(tables, "model"))))
    figures = _Figures(folder / "figures", styles)
    tasks = [_task(name, tables, figures) for name in _distinct(tables, "task")]
    html = page("study.html", tasks=tasks, resamples=resamples, seed=seed, window_s=window_s)
    write_text(html, folder / "report.html")


class _Figures:
    """Saves each figure under a safe name that no other has."""

    def __init__(self, folder: Path, styles: Styles) -> None:
        self.folder, self.styles, self.names = folder, styles, set[str]()

    def of(self, section: Section, tables: Tables) -> Iterator[dict[str, str]]:
        for kind, table, chart in section.figures:
            panels = [name for name in ("task", "by", "regime") if name in tables[table].columns]
            for values, rows in tables[table].group_by(panels, maintain_order=True):
                title = f"{kind}: {', '.join(values)}"
                svg, name = (
                    render(chart, rows, self.styles, title),
                    self._name([values[0], kind, *values[1:]]),
                )
                write_text(svg, self.folder / name)
                yield {"title": title, "file": name, "svg": svg}

    def _name(self, parts: list[str]) -> str:
        name = stem = "-".join(word for part in parts for word in re.findall("[a-z0-9]+", part.lower()[:40]))
        if name in self.names:
            name = f"{stem}_{len(self.names)}"
        self.names.add(name)
        return f"{name}.svg"


def _task(name: str, everything: Tables, figures: _Figures) -> dict[str, Any]:
    tables = {key: table.filter(pl.col("task") == name) for key, table in everything.items()}
    notes = tables["notes"]["note"].to_list()
    sections = [
        {
            "about": section,
            "figures": list(figures.of(section, tables)),
            "table": _table(rows, section.columns),
            "notes": _notes(rows, said=notes),
        }
        for section in SECTIONS
        if len(rows := tables[section.table])
    ]
    return {"name": name, "notes": notes, "sections": sections, "summary": _summary(tables)}


def _table(rows: pl.DataFrame, columns: Mapping[str, Column]) -> dict[str, list[Cell]]:
    """The cells under each heading, regime by regime, without the columns that are empty."""
    ordered = pl.concat(rows.partition_by("regime")).to_dicts()
    table = {heading: [column(row) for row in ordered] for heading, column in columns.items()}
    if "metric" in rows.columns:
        table = {
            key.replace("AUROC or MAE", rows["metric"][0].upper()): cells for key, cells in table.items()
        }
    return {heading: cells for heading, cells in table.items() if any(c.text != NOTHING for c in cells)}


def _notes(rows: pl.DataFrame, said: list[str]) -> list[str]:
    """The notes of a table's rows, each with the groups or models that it is about."""
    subject = "group" if "group" in rows.columns else "model"
    noted = rows.filter(pl.col("note").is_not_null() & ~pl.col("note").is_in(said))
    return [
        note if len(part) == len(rows) else f"{', '.join(part[subject].unique(maintain_order=True))}: {note}"
        for (note,), part in noted.group_by("note", maintain_order=True)
    ]


def _summary(tables: Tables) -> dict[str, Any] | None:
    """The model card's table: models by regimes, with the best value marked."""
    is_binary = not tables["auroc"].is_empty()
    rows, metric = (tables["auroc"], "auroc") if is_binary else (tables["regression"], "mae")
    if rows.is_empty():
        return None
    column, best = (AUROC["AUROC"], rows[metric].max()) if is_binary else (MAE["MAE"], rows[metric].min())
    models, regimes = (rows[name].unique(maintain_order=True).to_list() for name in ("model", "regime"))
    runs = {(row["model"], row["regime"]): row for row in rows.to_dicts()}
    table = {"Model": [Cell(model) for model in models]} | {
        f"{regime} ": [column(runs.get((model, regime), {})) for model in models] for regime in regimes
    }
    winners = [column(row) for row in runs.values() if row[metric] == best]
    return {"metric": metric.upper(), "size": rows.row(0, named=True), "table": table, "best": winners}


def _distinct(tables: Tables, column: str) -> list[str]:
    columns = [table[column] for table in tables.values() if column in table.columns]
    return pl.concat(columns).drop_nulls().unique(maintain_order=True).to_list()
