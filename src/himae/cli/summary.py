"""The command `himae summary`."""

from typing import Annotated

import typer

from himae.cli import options as o
from himae.cli.console import reporting, say
from himae.report.cells import counted


def summary(
    files: o.Files,
    output: o.Folder,
    *,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="Join all the inputs as this one person's recordings.")
    ] = None,
    model: o.ModelName = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading,
    running: o.Workers,
    device: o.ScoringDevice = "cpu",
    precision: o.Precision = None,
) -> None:
    """Write tables of people, days, AF episodes and variability, with a report to review them in.

    A manifest's `person_id` says whose each recording is. Days follow the midnight of `--timezone`.

    Example: `himae summary manifest.csv --timezone Europe/Paris -o results`
    """
    from himae.analysis.inputs import list_inputs
    from himae.analysis.jobs import Running
    from himae.analysis.scoring import Scorer
    from himae.analysis.summary import as_person, model_name, summaries
    from himae.models.folder import SCREEN
    from himae.models.model import load
    from himae.readers.options import ReadOptions

    inputs = as_person(list_inputs(files, ReadOptions(**vars(reading))), person)
    scorer = Scorer(load(model or SCREEN, device, precision))
    with reporting("scored") as reporter:
        job = Running(**vars(running), observer=reporter)
        people = episodes = 0
        for rows in summaries(inputs, files, scorer, model_name(model or SCREEN), job, output, overwrite):
            people += len(rows.people)
            episodes += len(rows.episodes)
        who = "1 person" if people == 1 else f"{people:,} people"
        say(f"Wrote the tables of {who} and {counted(episodes, 'AF episode')} to {output}")
        say(f"Open {output / 'report.html'} to review them.")


COMMANDS = (summary,)
