"""A model for other runtimes. Every export is run and compared with its source before it is kept."""

from os import PathLike
from pathlib import Path

from himae.engine.targets import Precision
from himae.errors import UsageError, naming_extras
from himae.models.folder import CONFIG, WEIGHTS
from himae.models.model import Model, load

FORMATS = {"watch": "watch", "onnx": "export", "executorch": "executorch", "torchscript": "export"}
"""Each format, with the extra that it needs."""
COMPARISONS = ("papagei", "efficientnet", "resnet", "mae1d", "mae1d-110m")
"""The names in `himae.nn.comparison.MODELS`, which cannot be imported without PyTorch."""


def export(
    model: Model | str | PathLike[str],
    format: str,
    output: str | PathLike[str],
    *,
    linux: bool = False,
    gate: bool = True,
    precision: Precision | None = None,
    overwrite: bool = False,
) -> float:
    """Write a model for a watch or another runtime, and check that it gives the same numbers.

    Parameters
    ----------
    model : str, path or Model
        What `himae.load` takes. Except for a watch, also the name of a comparison model, which is exported
        with random weights, to be timed.
    format : {"watch", "onnx", "executorch", "torchscript"}
    output : str or path
        A folder for a watch, else a file.
    linux : bool
        For a watch, also build for 32-bit and 64-bit ARM Linux.
    gate : bool
        Add the quality head of `screen` to a model that has none. Without it, a watch scores noisy windows.
    precision : {"int8", "fp32"}, optional
        For a watch; by default, the model's own. The other formats are fp32.
    overwrite : bool
        Replace files that are not an earlier export.

    Returns
    -------
    float
        The largest difference from the source: absolute, or relative for values above 1.

    Raises
    ------
    UsageError
        If the format cannot hold the model, or a file would be lost.
    HimaeError
        If the export differs from its source. Nothing is then written.
    """
    if format not in FORMATS:
        raise UsageError(f"`format=` is one of {', '.join(FORMATS)}, not {format!r}.")
    if format != "watch" and (linux or precision == "int8"):
        raise UsageError('`linux=True` and `precision="int8"` go only with `format="watch"`.')
    if format == "watch" and is_comparison(model):
        raise UsageError('The watch library holds only HiMAE. Use `format="torchscript"` or executorch.')
    with naming_extras(FORMATS[format]):
        if format == "watch":
            from himae.export.watch import export_watch

            return export_watch(load(model, "cpu", precision), Path(output), linux, gate, overwrite)
        from himae.export.graphs import ComparisonGraph, graph_of
        from himae.export.runtimes import export_graph

        if is_comparison(model):
            return export_graph(ComparisonGraph(str(model)), format, Path(output), overwrite)
        graph = graph_of(load(model, "cpu", "fp32"), gate)
        inputs = [] if isinstance(model, Model) else [model, Path(model, CONFIG), Path(model, WEIGHTS)]
        return export_graph(graph, format, Path(output), overwrite, inputs)


def is_comparison(model: object) -> bool:
    """Say whether this names a comparison model, and not a model folder of the same name."""
    return isinstance(model, str) and model in COMPARISONS and not Path(model, CONFIG).exists()
