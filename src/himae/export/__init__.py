"""A model for other runtimes. Every export is run and compared with its source before it is kept."""

from os import PathLike
from pathlib import Path

from himae.errors import UsageError
from himae.models.model import Model, load

FORMATS = ("watch", "onnx", "executorch", "torchscript")


def export(
    model: Model | str | PathLike[str],
    format: str,
    output: str | PathLike[str],
    *,
    linux: bool = False,
    gate: bool = True,
) -> float:
    """Returns the largest difference found.

    For a watch, `linux` adds Linux on ARM, and `gate` rejects noisy windows as `himae.screen` does.
    """
    if format not in FORMATS or (linux and format != "watch"):
        raise UsageError(f"The format is one of {', '.join(FORMATS)}, and only watch takes --linux.")
    if format == "watch":
        from himae.export.watch import export_watch

        return export_watch(load(model), Path(output), linux, gate)
    from himae.export.graphs import export_graph

    return export_graph(load(model), format, Path(output))
