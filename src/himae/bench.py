"""The card's on-device table: parameters, weight memory, latency and throughput, one window at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtrit

from himae.errors import InputError, UsageError
from himae.export import COMPARISONS, is_comparison
from himae.models.backends import engine_runs
from himae.models.folder import SCREEN
from himae.models.model import Model, load
from himae.observer import QUIET, Observer
from himae.output import Kind, column_names
from himae.readers.tables import read_table
from himae.signal.conditioning import Conditioning
from himae.simulation import simulate

MEASURES = ("latency_s", "throughput_wps")
LOG_COLUMNS = ("model", "run", *MEASURES)
BACK_ENDS = {"pytorch": ("torch",), "torchscript": ("torch",), "onnx": ("torch", "onnxscript", "onnxruntime")}
"""Besides the native engine, with the modules that each needs."""
BYTES_PER_WEIGHT = {"fp32": 4, "int8": 1}
SECONDS_PER_PASS = 0.05
TIMINGS = Kind("a table of timings", lambda path: {"runs", "latency_s_low"} <= set(column_names(path)))


@dataclass(frozen=True)
class Candidate:
    """A model on one back end, ready to be timed."""

    back_end: str
    parameters: int
    run_window: Callable[[], object]
    precision: str = "fp32"


def bench(models: Sequence[str] = (), runs: int = 10, observer: Observer = QUIET) -> pl.DataFrame:
    """Time models on this machine, one window at a time.

    Parameters
    ----------
    models : sequence of str
        `himae`, model folders, or comparison models. By default `himae`, which is the bundled `screen` on
        every back end that is installed and, with PyTorch, all the comparison models.
    runs : int
        Timed passes of each.
    observer : Observer
        Is told of the progress.

    Returns
    -------
    polars.DataFrame
        A row for each model, back end and precision, with means and their 95% intervals.

    Raises
    ------
    InputError
        If a model cannot be loaded.
    """
    if not models:
        models = ["himae", *COMPARISONS] if find_spec("torch") else ["himae"]
    rows = []
    for done, name in enumerate(models):
        observer.progress("Timing", done, len(models))
        for candidate in _candidates(name):
            rows += [{"model": name} | row for row in _timed_runs(candidate, runs)]
    if not rows:
        raise UsageError("These models run only on PyTorch: install the extra himae[export].")
    summary = _summary(pl.DataFrame(rows))
    return summary.select(pl.exclude("precision"), "precision")


def summarise_log(path: Path) -> pl.DataFrame:
    """Make the same table from the log of a watch's timing program.

    Parameters
    ----------
    path : Path
        A table with the columns `model`, `run`, `latency_s` and `throughput_wps`.

    Returns
    -------
    polars.DataFrame
        A row for each model, with means and their 95% intervals.

    Raises
    ------
    InputError
        If a column is missing, or a measure is not a positive number.
    """
    try:
        log = read_table(path, text=("model",), expect=LOG_COLUMNS)
        _check_log(log)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return _summary(log.select("model", *MEASURES))


def _check_log(log: pl.DataFrame) -> None:
    for name in LOG_COLUMNS:
        if name not in log.columns:
            raise InputError(f"it has no column {name}; a log has {','.join(LOG_COLUMNS)}")
    for column in log.select(MEASURES):
        if log.is_empty() or not column.dtype.is_numeric() or not (column > 0).fill_null(False).all():
            raise InputError("every row needs a latency_s and a throughput_wps above 0")


def _summary(runs: pl.DataFrame) -> pl.DataFrame:
    """Give the means of each model's runs, with Student's 95% intervals."""
    keys = [name for name in runs.columns if name not in MEASURES]
    table = runs.group_by(keys, maintain_order=True).agg(
        pl.col(MEASURES).mean(), pl.col(MEASURES).std().name.suffix("_sd"), runs=pl.len()
    )
    counts = table["runs"].to_numpy().astype(float)
    factor = pl.Series(stdtrit(counts - 1, 0.975) / np.sqrt(counts))
    columns = []
    for name in MEASURES:
        mean, margin = pl.col(name), factor * pl.col(f"{name}_sd")
        columns += [mean, (mean - margin).alias(f"{name}_low"), (mean + margin).alias(f"{name}_high")]
    return table.select(*keys, "runs", *columns)


def _timed_runs(candidate: Candidate, runs: int) -> Iterator[dict[str, object]]:
    call = candidate.run_window
    _seconds(call, 3)  # warms the caches
    windows = max(round(SECONDS_PER_PASS / _seconds(call, 1)), 2)
    for _ in range(runs):
        yield {
            "back_end": candidate.back_end,
            "parameters": candidate.parameters,
            "weights_mib": candidate.parameters * BYTES_PER_WEIGHT[candidate.precision] / 2**20,
            "precision": candidate.precision,
            "latency_s": _seconds(call, 1),
            "throughput_wps": windows / _seconds(call, windows),
        }


def _seconds(call: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return time.perf_counter() - start


def _candidates(name: str) -> Iterator[Candidate]:
    if is_comparison(name):
        yield _comparison(name)
        return
    model = load(SCREEN if name == "himae" else name)
    conditioning = model.config.conditioning
    window = _window(conditioning)
    if engine_runs(model.config, "cpu"):
        for precision in dict.fromkeys((model.precision, "fp32")):
            native = load(model, precision=precision)
            run = native.outputs if model.config.heads else native.embed
            yield Candidate("native", _parameters_run(model), partial(run, window), precision)
    for back_end, needs in BACK_ENDS.items():
        if all(map(find_spec, needs)):
            yield Candidate(back_end, _parameters_run(model), _graph_call(model, back_end, window))


def _window(conditioning: Conditioning) -> NDArray[np.float32]:
    recording = simulate(conditioning.seconds, rate=conditioning.rate).recording
    return recording.samples[None].astype(np.float32)


def _parameters_run(model: Model) -> int:
    """Count the weights that a window passes through, which an autoencoder's decoder is not among."""
    if model.config.heads:
        return model.parameter_count
    names = [name for name in model.arrays if name.startswith("encoder.") and ".running_" not in name]
    return sum(model.arrays[name].size for name in names)


def _graph_call(model: Model, back_end: str, window: NDArray[np.float32]) -> Callable[[], object]:
    import torch

    from himae.export.graphs import graph_of
    from himae.export.runtimes import write_graph

    graph = graph_of(model, gate=False)
    if back_end == "pytorch":
        return partial(graph, torch.from_numpy(window))
    with TemporaryDirectory() as scratch:
        return partial(write_graph(graph, back_end, Path(scratch, "model")), window)


def _comparison(name: str) -> Candidate:
    import torch

    from himae.export.graphs import ComparisonGraph

    graph = ComparisonGraph(name)
    window = torch.from_numpy(_window(graph.conditioning))
    return Candidate("pytorch", sum(weight.numel() for weight in graph.parameters()), partial(graph, window))
