"""The report's files: one page for one person, or a cohort's page that links to a page for each."""

import hashlib
import heapq
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from plotly.offline import get_plotlyjs

from himae.cohorts.columns import OPTIONS
from himae.models.config import Config
from himae.observer import Outcome
from himae.output import Kind, claim, text_with, write_text
from himae.report import wording
from himae.report.cells import Row
from himae.report.pages import page
from himae.report.person import Part, Person, shown_heads
from himae.report.review import review, review_labels
from himae.report.timeline import timeline

DRAWING_BYTES = 13_000_000  # for the scripts and the review's data, which leaves a page under 15 MB
MOST_EPISODE_ROWS = 500
SCRIPT_NAME = "report.js"
SCRIPT_MARK = "// The scripts of himae's report pages, after plotly.js."
PERSON_SCRIPTS = ("verdicts", "axis", "timeline", "waveform", "review")


def _is_report(path: Path) -> bool:
    markers = ('<meta name="himae" content="report">', "<title>Screening report</title>")  # now, and in 0.2
    return any(text_with(marker)(path) for marker in markers)


REPORT = Kind("a report on recordings", _is_report)
PAGES = {"*.html": REPORT, SCRIPT_NAME: Kind("a report's script", text_with(SCRIPT_MARK))}


class PersonPage(NamedTuple):
    """A person's page, with the keys under which the browser keeps their recordings' verdicts."""

    html: str
    keys: list[str]


@dataclass(frozen=True)
class Pages:
    """Renders the pages of one report. It is small, so that workers can each have one."""

    config: Config
    model_version: str
    failures: Sequence[Outcome]
    """The inputs that could not be used."""
    cohort: str | None
    """The name of the cohort's page, if there is one."""

    def person(self, person: Person, figures: Row, days: pl.DataFrame, episodes: pl.DataFrame) -> PersonPage:
        """Render a person's page, from their rows of the summary's tables."""
        heads, seconds = shown_heads(self.config), self.config.conditioning.seconds
        keys = [self._key(person, part) for part in person.parts]
        chosen = review(person, heads, seconds, DRAWING_BYTES - len(_person_script()))
        data = {
            "parts": [_part_data(person, part, key) for part, key in zip(person.parts, keys, strict=True)],
            "timeline": timeline(person, heads, seconds),
            "queues": chosen.queues,
            "windows": chosen.windows,
        }
        longest = heapq.nlargest(MOST_EPISODE_ROWS, episodes.to_dicts(), itemgetter("duration_s"))
        html = self._page(
            "person.html",
            data,
            script=None if self.cohort else _person_script(),
            script_name=SCRIPT_NAME,
            cohort=self.cohort,
            failures=() if self.cohort else self.failures,
            person=person,
            figures=figures,
            days=days.to_dicts(),
            episodes=sorted(longest, key=itemgetter("axis_s")),
            episode_count=len(episodes),
            courses=wording.course_names(person),
            review=chosen,
        )
        return PersonPage(html, keys)

    def everyone(self, people: Sequence[dict[str, Any]]) -> str:
        """Render the cohort's page, from each person's id, link, figures and keys."""
        shared = os.path.commonprefix([person["person_id"] for person in people])  # noqa: RUF071 (any text)
        return self._page(
            "cohort.html",
            {"people": [person["keys"] for person in people]},
            script=_scripts("verdicts", "cohort"),
            failures=self.failures,
            people=people,
            totals=pl.DataFrame([person["figures"] for person in people], infer_schema_length=None),
            folder=shared[: shared.rfind(os.sep) + 1],
        )

    def _page(self, template: str, data: dict[str, Any], **values: Any) -> str:
        manifest = {
            "seconds": self.config.conditioning.seconds,
            "columns": ["path", "person_id", *OPTIONS],
            "labels": review_labels(self.config),
        }
        text = json.dumps(manifest | data, separators=(",", ":"), default=float)
        data_json = text.replace("<", "\\u003c")  # so that no name can close its element
        return page(
            template, data_json=data_json, model_version=self.model_version, wording=wording, **values
        )

    def _key(self, person: Person, part: Part) -> str:
        """Name a recording's verdicts in the browser, so that they outlive making the report again."""
        identity = (self.model_version, person.person_id, part.digest, part.start)
        return "himae-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:20]


class Site:
    """Claims its files when it is made. Then call `begin`, `add` for each person, and `finish`."""

    def __init__(
        self, path: Path, config: Config, model_version: str, overwrite: bool, inputs: Sequence[Path]
    ) -> None:
        self._path = path
        self._folder = path.with_name(f"{path.stem}-pages")
        claim(path, REPORT, overwrite, inputs)
        self._claimed = claim(self._folder, PAGES, overwrite, inputs)
        self._pages = Pages(config, model_version, (), None)
        self._people: list[dict[str, Any]] = []

    def begin(self, people: int, failures: Sequence[Outcome]) -> Pages:
        """Say how many people there are and which inputs failed, and get what renders their pages."""
        cohort = self._path.name if people > 1 else None
        self._pages = replace(self._pages, failures=failures, cohort=cohort)
        if cohort:  # one copy of the library serves all their pages
            write_text(_person_script(), self._folder / SCRIPT_NAME)
        return self._pages

    def add(self, person_id: str, figures: Row, page: PersonPage) -> None:
        """Write a person's page, and keep their figures for the cohort's."""
        if not self._pages.cohort:
            write_text(page.html, self._path)
            return
        readable = re.sub(r"[^A-Za-z0-9]+", "-", person_id)[-40:].strip("-")
        name = f"{len(self._people) + 1}-{readable}.html"
        write_text(page.html, self._folder / name)
        link = f"{self._folder.name}/{name}"
        self._people.append({"person_id": person_id, "link": link, "figures": figures, "keys": page.keys})

    def finish(self) -> None:
        """Write the cohort's page, and delete the pages of an earlier run's other people."""
        if self._pages.cohort:
            write_text(self._pages.everyone(self._people), self._path)
        self._claimed.remove_stale()
        if self._claimed.earlier:
            with suppress(OSError):  # it goes only if it is empty
                self._folder.rmdir()


def _part_data(person: Person, part: Part, key: str) -> dict[str, Any]:
    path = part.path.as_posix() if part.path else part.outcome.name
    options = [getattr(part.options, name) for name in OPTIONS.values()]
    return {
        "key": key,
        "name": part.outcome.name,
        "source": [path, person.person_id, *options],
        "consecutive": part.consecutive,
        "ecg": part.ecg_channel,
    }


@cache
def _person_script() -> str:
    return "\n".join([SCRIPT_MARK, get_plotlyjs(), ";", _scripts(*PERSON_SCRIPTS)])


def _scripts(*names: str) -> str:
    folder = files("himae.report") / "scripts"
    return "\n".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in names)
