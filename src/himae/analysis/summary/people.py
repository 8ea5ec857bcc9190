"""From the spool to each person's tables and page."""

from collections.abc import Iterator

from himae.analysis.summary.collecting import Listener
from himae.analysis.summary.joining import join
from himae.analysis.summary.spool import Spool
from himae.analysis.summary.tables import Summary, tabulate
from himae.models.config import Config
from himae.report.person import Person
from himae.report.site import Site


def people_of(
    spool: Spool, config: Config, site: Site | None, listener: Listener
) -> Iterator[tuple[Person, Summary]]:
    """Yield each person with their rows, and write the pages of any `site` on the way."""
    if site:
        site.begin(len(spool), listener.failures)
    listener.progress("People", 0, len(spool))
    for done, recordings in enumerate(spool, 1):
        person = join(recordings, config)
        tables = tabulate(person, config)
        if site:
            site.add(person, tables.people.row(0, named=True), tables.days, tables.episodes)
        yield person, tables
        listener.progress("People", done, len(spool))
    if site:
        site.finish()
