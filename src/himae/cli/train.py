"""himae prepare, pretrain, train, study and sweep"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import himae
from himae.cli import options as o
from himae.cli.console import printable, reporting, say
from himae.cli.evaluate import print_evaluation
from himae.training.settings import BUDGETS, REGIMES, Pretraining, Training

SHAPE = "Architecture"


def prepare(
    data: Annotated[Path, typer.Argument(help="A manifest, an HDF5 file of windows, or the authors' index.")],
    output: o.Folder,
    window: o.Window = None,
    hop: Annotated[
        float | None, Option(help="Seconds between window starts.", show_default="no overlap")
    ] = None,
    rate: o.Rate = None,
    channel: o.Channel = None,
    polarity: o.Polarity = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
) -> None:
    """Cut a corpus or cohort into a window store. A killed run resumes.

    Example: `himae prepare manifest.csv -o store`
    """
    with reporting() as reporter:
        store = himae.prepare(
            data, output, window=window, hop=hop, rate=rate, channel=channel, polarity=polarity,
            workers=workers, cluster=cluster, observer=reporter,
        )  # fmt: skip
        say(f"Wrote {len(store):,} windows to {output}")


def pretrain(
    data: o.Data,
    output: o.Folder,
    init: Annotated[str | None, Option(help="Carry on from this model's weights, such as base.")] = None,
    preset: o.Preset = "default",
    epochs: o.Epochs = None,
    windows: o.Windows = None,
    batch: o.Batch = None,
    learning_rate: o.LearningRate = None,
    seed: o.Seed = 0,
    widths: Annotated[
        str | None, Option(help="Channels of each stage, as in 16,32,64.", rich_help_panel=SHAPE)
    ] = None,
    kernel: Annotated[int | None, Option(rich_help_panel=SHAPE)] = None,
    stride: Annotated[int | None, Option(rich_help_panel=SHAPE)] = None,
    patch: Annotated[int | None, Option(help="Samples masked together.", rich_help_panel=SHAPE)] = None,
    mask_ratio: Annotated[float | None, Option(rich_help_panel=SHAPE)] = None,
    window: o.Window = None,
    rate: o.Rate = None,
    channel: o.Channel = None,
    polarity: o.Polarity = None,
    device: o.Device = "auto",
    devices: Annotated[
        int, Option(help="GPUs, or CPU processes, on each node.", rich_help_panel=o.RUNNING)
    ] = 1,
    nodes: Annotated[int, Option(help="Machines, under torchrun or SLURM.", rich_help_panel=o.RUNNING)] = 1,
) -> None:
    """Train the autoencoder by masked reconstruction. A killed run resumes.

    Example: `himae pretrain store -o my-base --init base`
    """
    from himae.config import Architecture

    shape = {"widths": widths and o.whole_numbers(widths), "kernel": kernel, "stride": stride, "patch": patch}
    changes: dict = {
        name: value for name, value in (shape | {"mask_ratio": mask_ratio}).items() if value is not None
    }
    settings = Pretraining.preset(
        preset, epochs=epochs, windows=windows, batch=batch, learning_rate=learning_rate,
        seed=seed, device=device, devices=devices, nodes=nodes,
    )  # fmt: skip
    with reporting() as reporter:
        himae.pretrain(
            data, output, settings, architecture=Architecture(**changes) if changes else None, init=init,
            window=window, observer=reporter, rate=rate, channel=channel, polarity=polarity,
        )  # fmt: skip


def train(
    data: o.Data,
    labels: o.Labels,
    output: o.Folder,
    regime: Annotated[
        Literal["frozen", "fine-tuned", "scratch"] | None,
        Option(show_default="frozen or fine-tuned, whichever validates better"),
    ] = None,
    model: o.ModelName = None,
    split: o.SplitColumn = None,
    specificity: Annotated[
        float | None, Option(help="What thresholds must reach on validation.", show_default="0.95")
    ] = None,
    stage: o.Stage = None,
    pooling: o.Pooling = None,
    preset: o.Preset = "default",
    epochs: o.Epochs = None,
    windows: o.Windows = None,
    batch: o.Batch = None,
    learning_rate: o.LearningRate = None,
    seed: o.Seed = 0,
    window: o.Window = None,
    rate: o.Rate = None,
    channel: o.Channel = None,
    polarity: o.Polarity = None,
    device: o.Device = "auto",
) -> None:
    """Learn labels from a cohort, and write a model for `himae screen --model`.

    Example: `himae train manifest.csv --label af -o my-model`
    """
    from himae.model import BASE

    settings = Training.preset(
        preset, epochs=epochs, windows=windows, batch=batch, learning_rate=learning_rate,
        seed=seed, device=device, stage=stage, pooling=pooling, specificity=specificity,
    )  # fmt: skip
    with reporting() as reporter:
        config = himae.train(
            data, labels, output, regime, settings, model=model or BASE, window=window, split_column=split,
            observer=reporter, rate=rate, channel=channel, polarity=polarity,
        ).config  # fmt: skip
        people = config.provenance["participants"]
        for head in config.heads:
            facts = [
                f"{part} {metric.upper()} {value:.3f} ({people[part]} participants)"
                for part, results in config.provenance["results"].items()
                for metric, value in results.get(head.name, {}).items()
            ]
            if head.kind == "multiclass":
                facts.append(f"classes {' '.join(head.classes)}")
            if head.threshold is not None:
                facts.append(f"flags {head.classes[1]} from {head.threshold:.3g}")
            typer.echo(printable(f"{head.name}: {', '.join(facts)}"))
        say(f"Wrote the {config.provenance['regime']} model to {output}")


def study(
    data: o.Data,
    labels: o.Labels,
    output: o.Folder,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            help="himae, resnet, efficientnet, papagei, mae1d, mae1d-110m, a model folder, or NAME=PATH "
            "(papagei=papagei_s.pt). Repeat for more; the first is the reference.",
            show_default="himae",
        ),
    ] = None,
    regimes: Annotated[
        list[str] | None, Option("--regime", help="Repeat for more.", show_default=", ".join(REGIMES))
    ] = None,
    budgets: Annotated[str, Option(help="Labelled windows for the few-shot curves, or none.")] = ",".join(
        map(str, BUDGETS)
    ),
    draws: Annotated[int, Option(help="Repeats of each budget.")] = 3,
    stages: Annotated[bool, Option(help="Probe each encoder stage.")] = True,
    folds: Annotated[int | None, Option(help="Cross-validate by participant, in place of one split.")] = None,
    split: o.SplitColumn = None,
    covariates: Annotated[
        list[str] | None, Option("--covariate", help="For the baseline.", show_default="age, sex")
    ] = None,
    by: Annotated[
        list[str] | None, Option(help="A column to break results down by. Repeat for more.")
    ] = None,
    corpus: Annotated[
        Path | None, Option(help="Data to pretrain MAE1D on.", show_default="the training windows")
    ] = None,
    report: Annotated[bool, Option(help="Also write report.html and its figures.")] = True,
    stage: o.Stage = None,
    pooling: o.Pooling = None,
    preset: o.Preset = "default",
    epochs: o.Epochs = None,
    windows: o.Windows = None,
    batch: o.Batch = None,
    learning_rate: o.LearningRate = None,
    seed: o.Seed = 0,
    window: o.Window = None,
    rate: o.Rate = None,
    channel: o.Channel = None,
    polarity: o.Polarity = None,
    device: o.Device = "auto",
) -> None:
    """Run the model card's whole evaluation on a cohort. A killed study resumes.

    Example: `himae study manifest.csv --label af --model himae --model resnet -o results`
    """
    settings = Training.preset(
        preset, epochs=epochs, windows=windows, batch=batch, learning_rate=learning_rate,
        seed=seed, device=device, stage=stage, pooling=pooling,
    )  # fmt: skip
    with reporting() as reporter:
        evaluation = himae.study(
            data, labels, output, settings, models=models or ["himae"], regimes=regimes or REGIMES,
            budgets=o.whole_numbers(budgets), draws=draws, stages=stages, folds=folds, split_column=split,
            covariates=covariates, by=by or (), window=window, corpus=corpus, report=report,
            observer=reporter, rate=rate, channel=channel, polarity=polarity,
        )  # fmt: skip
        print_evaluation(evaluation)
        say(f"Wrote the predictions, the tables{' and report.html' if report else ''} to {output}")


def sweep(
    data: o.Data,
    output: o.Folder,
    widths: Annotated[list[str] | None, Option(help="As in 16,32,64.", rich_help_panel=SHAPE)] = None,
    kernel: Annotated[list[int] | None, Option(rich_help_panel=SHAPE)] = None,
    stride: Annotated[list[int] | None, Option(rich_help_panel=SHAPE)] = None,
    patch: Annotated[list[int] | None, Option(rich_help_panel=SHAPE)] = None,
    mask_ratio: Annotated[list[float] | None, Option(rich_help_panel=SHAPE)] = None,
    preset: o.Preset = "default",
    epochs: o.Epochs = None,
    windows: o.Windows = None,
    seed: o.Seed = 0,
    rate: o.Rate = None,
    channel: o.Channel = None,
    polarity: o.Polarity = None,
    device: o.Device = "auto",
) -> None:
    """Vary the architecture one setting at a time, and compare validation reconstruction error.

    Repeat an option for each value to try; with none, all five settings are varied.
    Example: `himae sweep store -o sweep --kernel 3 --kernel 9 --windows 50000`
    """
    given = {
        "widths": [*map(o.whole_numbers, widths or ())],
        "kernel": kernel,
        "stride": stride,
        "patch": patch,
    }
    values: dict = {
        name: options for name, options in (given | {"mask_ratio": mask_ratio}).items() if options
    }
    settings = Pretraining.preset(preset, epochs=epochs, windows=windows, seed=seed, device=device)
    with reporting() as reporter:
        table = himae.sweep(
            data, output, settings, values, observer=reporter, rate=rate, channel=channel, polarity=polarity
        )
        for setting, value, parameters, loss in table.rows():
            typer.echo(
                f"{setting} {value or ''}".ljust(26) + f"{parameters:>12,} parameters   error {loss:.4f}"
            )
        say(f"Wrote {output / 'sweep.csv'}")
