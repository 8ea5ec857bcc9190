"""The card's on-device table: parameters, weight memory, latency and throughput, one window at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import stdtrit

from himae.engine import native
from himae.errors import InputError
from himae.models.model import SCREEN, Model, load
from himae.observer import QUIET, Observer
from himae.readers.tables import read_table
from himae.simulation import simulate

LOG = ("model", "run", "latency_s", "throughput_wps")
COMPARISONS = ("papagei", "efficientnet", "resnet", "mae1d", "mae1d-110m")
BACK_ENDS = {"pytorch": ("torch",), "torchscript": ("torch",), "onnx": ("torch", "onnxscript", "onnxruntime")}
Entrant = tuple[str, int, Callable[[], object]]
"""A back end, the number of parameters, and a call that runs one window."""


def bench(models: Sequence[str] = (), runs: int = 10, observer: Observer = QUIET) -> pl.DataFrame:
    """By default, `screen` on every back end that is installed and, with PyTorch, the comparison models."""
    models = models or ["himae", *(COMPARISONS if find_spec("torch") else ())]
    rows = []
    for done, name in enumerate(models):
        observer.progress("Timing", done, len(models))
        entrants = (
            _comparison(name) if name in COMPARISONS else _himae(load(SCREEN if name == "himae" else name))
        )
        for back_end, parameters, call in entrants:
            _seconds(call, 3)
            windows = max(round(0.05 / _seconds(call, 1)), 2)
            about = {
                "model": name,
                "back_end": back_end,
                "parameters": parameters,
                "weights_mib": parameters / 2**18,
            }
            rows += [
                about | {"latency_s": _seconds(call, 1), "throughput_wps": windows / _seconds(call, windows)}
                for _ in range(runs)
            ]
    return _summary(pl.DataFrame(rows))


def summarise_log(path: Path) -> pl.DataFrame:
    """The same table from the log of a watch's timing program."""
    try:
        log = read_table(path, text=("model",), expect=LOG)
        if missing := [name for name in LOG if name not in log.columns]:
            raise InputError(f"it has no column {missing[0]}; a log has {','.join(LOG)}")
        if log.is_empty() or not all(
            c.dtype.is_numeric() and (c > 0).fill_null(False).all() for c in log.select(LOG[2:])
        ):
            raise InputError("every row needs a latency_s and a throughput_wps above 0")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return _summary(log.select("model", *LOG[2:]))


def _summary(runs: pl.DataFrame) -> pl.DataFrame:
    """Means with Student's 95% intervals."""
    measures, keys = LOG[2:], [name for name in runs.columns if name not in LOG[2:]]
    table = runs.group_by(keys, maintain_order=True).agg(
        pl.col(measures).mean(), pl.col(measures).std().name.suffix("_sd"), runs=pl.len()
    )
    factor = pl.Series(stdtrit(table["runs"].to_numpy() - 1.0, 0.975) / np.sqrt(table["runs"].to_numpy()))
    columns = [
        (pl.col(name) + sign * factor * pl.col(f"{name}_sd") if sign else pl.col(name)).alias(name + suffix)
        for name in measures
        for suffix, sign in (("", 0), ("_low", -1), ("_high", 1))
    ]
    return table.select(*keys, "runs", *columns)


def _seconds(call: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return time.perf_counter() - start


def _himae(model: Model) -> Iterator[Entrant]:
    """Conditioning, encoder and heads."""
    config = model.config
    x = simulate(config.conditioning.seconds).recording.samples[None].astype(np.float32)
    parameters = sum(
        one.size
        for name, one in model.arrays.items()
        if name.startswith(("encoder", "linear")) and "running" not in name
    )
    if native.fits(config.architecture, config.conditioning.length):
        yield "native", parameters, lambda: (model.score if config.heads else model.embed)(x)
    for back_end in (name for name, needs in BACK_ENDS.items() if all(map(find_spec, needs))):
        import torch

        from himae.export.graphs import Graph, write

        with TemporaryDirectory() as scratch:
            graph, example = Graph(model), torch.from_numpy(x)
            run = (
                write(graph, back_end, example.repeat(2, 1), Path(scratch, "model"))
                if back_end != "pytorch"
                else None
            )
        yield back_end, parameters, partial(run, x) if run else partial(graph, example)


def _comparison(name: str) -> Iterator[Entrant]:
    import torch

    from himae.nn.comparison import MODELS

    module, x = MODELS[name]().eval().requires_grad_(False), torch.rand(1, 1, 1000)
    yield "pytorch", sum(weight.numel() for weight in module.parameters()), lambda: module(x)
