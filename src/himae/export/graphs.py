"""ONNX, TorchScript and ExecuTorch: raw windows at 100 Hz in, each head's score out."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from himae.errors import UsageError
from himae.export.check import difference, sample_counts
from himae.models.model import Model
from himae.nn import PooledEncoder
from himae.nn.conditioning import to_unit_range
from himae.output import atomic
from himae.signal.conditioning import matrices

Runner = Callable[[NDArray[np.float32]], Sequence[NDArray]]


class Graph(nn.Module):
    """`Model.score`, or `Model.embed` for a model with no heads, in operations that every exporter knows."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.heads, conditioning = model.config.heads, model.config.conditioning
        self.names = [name for head in self.heads for name in head.outputs] or ["embedding"]
        self.network = (
            model.module() if self.heads else PooledEncoder(model.new_encoder(), model.config.pooling)
        )
        self.analysis, self.synthesis = (
            nn.Buffer(torch.tensor(one)) for one in matrices(conditioning, conditioning.length)
        )
        self.eval().requires_grad_(False)

    def forward(self, ppg: Tensor) -> dict[str, Tensor]:
        outputs = self.network(to_unit_range((ppg - ppg[:, :1]) @ self.analysis @ self.synthesis)[:, None])
        if not self.heads:
            return {"embedding": outputs}
        scores: list[Tensor] = []
        for head, own in zip(
            self.heads, outputs.split([len(head.outputs) for head in self.heads], 1), strict=True
        ):
            scores += (
                own
                if head.kind == "regression"
                else own.sigmoid()
                if head.kind == "binary"
                else own.softmax(1)
            ).unbind(1)
        return dict(zip(self.names, scores, strict=True))


def export_graph(model: Model, format: str, path: Path) -> float:
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and this format is one file.")
    x = -sample_counts(model.config.conditioning.seconds, model.config.conditioning.rate).astype(np.float32)
    expected = list(model.score(x).values()) if model.config.heads else [model.embed(x)]
    with atomic(path) as scratch:
        return difference(
            np.array(write(Graph(model), format, torch.from_numpy(x[:2]), scratch)(x)), np.array(expected)
        )


def write(graph: Graph, format: str, example: Tensor, path: Path) -> Runner:
    """Write the file, and load it again in its own runtime."""
    logging.disable(logging.WARNING)  # the exporters' remarks are about PyTorch's insides
    try:
        with warnings.catch_warnings(action="ignore"):
            return {"onnx": _onnx, "torchscript": _torchscript, "executorch": _executorch}[format](
                graph, example, path
            )
    finally:
        logging.disable(logging.NOTSET)


def _onnx(graph: Graph, example: Tensor, path: Path) -> Runner:
    import onnxruntime

    program = torch.onnx.export(
        graph, (example,), input_names=["ppg"], output_names=graph.names,
        dynamic_shapes=({0: torch.export.Dim("windows")},), dynamo=True, verbose=False,
    )  # fmt: skip
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path, external_data=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"ppg": x})


def _torchscript(graph: Graph, example: Tensor, path: Path) -> Runner:
    torch.jit.trace(graph, example, strict=False).save(path)
    loaded = torch.jit.load(path)
    return lambda x: [scores.numpy() for scores in loaded(torch.from_numpy(x)).values()]


def _executorch(graph: Graph, example: Tensor, path: Path) -> Runner:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

    lowered = to_edge_transform_and_lower(
        torch.export.export(graph, (example[:1],)), partitioner=[XnnpackPartitioner()]
    )
    path.write_bytes(lowered.to_executorch().buffer)
    program = Runtime.get().load_program(path.read_bytes())

    def run(x: NDArray[np.float32]) -> list[NDArray]:
        method = program.load_method("forward")
        rows = [
            [one.numpy().copy() for one in method.execute([torch.from_numpy(window[None])])] for window in x
        ]
        return [np.concatenate(scores) for scores in zip(*rows, strict=True)]

    return run
