"""From the spool to each person's tables and page."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from himae.analysis.summary.collecting import Listener
from himae.analysis.summary.findings import Findings
from himae.analysis.summary.joining import join
from himae.analysis.summary.spool import Spool
from himae.analysis.summary.tables import Signer, Summary, tabulate
from himae.errors import HimaeError
from himae.models.config import Config
from himae.parallel import WorkerDied, choose_workers, parallel_map
from himae.report.cells import Row
from himae.report.site import Pages, PersonPage, Site

FEWEST_FOR_WORKERS = 50  # people: fewer are done before workers have started


class _Done(NamedTuple):
    person_id: str
    figures: Row
    tables: Summary
    page: PersonPage | None


def people_of(
    spool: Spool,
    config: Config,
    site: Site | None,
    listener: Listener,
    workers: int | None,
    signer: Signer | None = None,
) -> Iterator[Summary]:
    """Yield each person's rows, finished by any `signer`, and write the pages of any `site` on the way."""
    pages = site.begin(len(spool), listener.failures) if site else None
    listener.progress("People", 0, len(spool))
    for count, done in enumerate(_each(partial(_sum_up, config, pages, signer), spool, workers), 1):
        if site and done.page:
            site.add(done.person_id, done.figures, done.page)
        yield done.tables
        listener.progress("People", count, len(spool))
    if site:
        site.finish()


def _each(work: Callable[[list[Findings]], _Done], spool: Spool, workers: int | None) -> Iterator[_Done]:
    workers = choose_workers(workers)
    if workers == 1 or len(spool) < FEWEST_FOR_WORKERS:
        yield from map(work, spool)
        return
    try:
        yield from parallel_map(work, spool, workers, cluster=None)
    except WorkerDied as error:
        raise HimaeError("A worker process died, perhaps for lack of memory. Try `workers=1`.") from error


def _sum_up(config: Config, pages: Pages | None, signer: Signer | None, recordings: list[Findings]) -> _Done:
    person = join(recordings, config)
    tables = tabulate(person, config)
    figures = tables.people.row(0, named=True)
    page = pages.person(person, figures, tables.days, tables.episodes) if pages else None
    return _Done(person.person_id, figures, signer.sign(tables, person) if signer else tables, page)
