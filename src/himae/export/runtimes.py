"""Writing a graph as ONNX, TorchScript or ExecuTorch, and running the file in its own runtime."""

import logging
import warnings
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from himae.export.check import difference, sample_counts
from himae.export.graphs import Graph
from himae.output import Kind, atomic, claim, column_names, text_with

Runner = Callable[[NDArray[np.float32]], Sequence[NDArray]]

MARKER = "himae_export"
"""ONNX's producer, an extra file of TorchScript's, and a constant method of ExecuTorch's."""


def export_graph(
    graph: Graph, format: str, path: Path, overwrite: bool, inputs: Iterable[str | PathLike[str]] = ()
) -> float:
    """Write the file if it agrees with its source, and return their largest difference."""
    claim(path, KINDS[format], overwrite, inputs)
    ppg = -sample_counts(graph.conditioning.seconds, graph.conditioning.rate).astype(np.float32)
    with atomic(path) as scratch:
        run = write_graph(graph, format, scratch)
        return max(difference(*pair) for pair in zip(run(ppg), graph.expected(ppg), strict=True))


def write_graph(graph: Graph, format: str, path: Path) -> Runner:
    """Write the file, and load it again in its own runtime."""
    example = torch.linspace(0, 100, graph.conditioning.length).sin().repeat(2, 1)
    logging.disable(logging.WARNING)  # the exporters' remarks are about PyTorch's insides
    try:
        with warnings.catch_warnings(action="ignore"):
            return WRITERS[format](graph, example, path)
    finally:
        logging.disable(logging.NOTSET)


def _write_onnx(graph: Graph, example: Tensor, path: Path) -> Runner:
    import onnxruntime

    program = torch.onnx.export(
        graph,
        (example,),
        input_names=["ppg"],
        output_names=graph.names,
        dynamic_shapes=({0: torch.export.Dim("windows")},),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    program.model.producer_name = MARKER
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path, external_data=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    return lambda ppg: session.run(None, {"ppg": ppg})


def _write_torchscript(graph: Graph, example: Tensor, path: Path) -> Runner:
    traced = torch.jit.trace(graph, example, strict=False, check_trace=False)
    torch.jit.save(traced, path, _extra_files={MARKER: ""})
    loaded = torch.jit.load(path)
    return lambda ppg: [output.numpy() for output in loaded(torch.from_numpy(ppg)).values()]


def _write_executorch(graph: Graph, example: Tensor, path: Path) -> Runner:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

    lowered = to_edge_transform_and_lower(
        torch.export.export(graph, (example[:1],)),
        partitioner=[XnnpackPartitioner()],
        constant_methods={MARKER: 1},
    )
    path.write_bytes(lowered.to_executorch().buffer)
    program = Runtime.get().load_program(path.read_bytes())

    def run(ppg: NDArray[np.float32]) -> list[NDArray]:
        method = program.load_method("forward")
        rows = []
        for window in ppg:
            outputs = method.execute([torch.from_numpy(window[None])])
            rows.append([output.numpy().copy() for output in outputs])
        return [np.concatenate(output) for output in zip(*rows, strict=True)]

    return run


def _is_our_torchscript(path: Path) -> bool:
    return any(name.endswith(f"/extra/{MARKER}") for name in column_names(path))


def _is_our_executorch(path: Path) -> bool:
    return text_with(b"ET12")(path) and MARKER.encode() in path.read_bytes()


WRITERS = {"onnx": _write_onnx, "torchscript": _write_torchscript, "executorch": _write_executorch}
KINDS = {
    "onnx": Kind("an ONNX export", text_with(b"\x12%c%b" % (len(MARKER), MARKER.encode()))),  # its field 2
    "torchscript": Kind("a TorchScript export", _is_our_torchscript),
    "executorch": Kind("an ExecuTorch export", _is_our_executorch),
}
