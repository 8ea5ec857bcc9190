"""`screen` with a report: the same pages as the summary's, from the same single pass."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import polars as pl

from himae.analysis.inputs import input_files
from himae.analysis.jobs import Running
from himae.analysis.scoring import Scorer
from himae.analysis.summary.collecting import Listener, collect
from himae.analysis.summary.people import people_of
from himae.analysis.summary.spool import Spool
from himae.analysis.summary.tables import model_version
from himae.output import require_suffix
from himae.readers.sources import Input
from himae.report.site import Site


def reported_tables(
    inputs: Sequence[Input], scorer: Scorer, running: Running, report: Path, overwrite: bool
) -> Iterator[pl.DataFrame]:
    """Claim the report at once. Then yield the tables of `screen`, and write the report after the last."""
    require_suffix(report, ".html", ".htm")
    site = Site(
        report, scorer.model.config, model_version(scorer.model), overwrite, list(input_files(inputs))
    )

    def tables() -> Iterator[pl.DataFrame]:
        listener = Listener(running.observer)
        with closing(Spool()) as spool:
            yield from collect(
                inputs, scorer, replace(running, observer=listener), spool, waves=True, tables=True
            )
            for _ in people_of(spool, scorer.model.config, site, listener, running.workers):
                pass

    return tables()
