"""`model.score` beside other runtimes, each given the same model in the form that suits it best.

Needs `pip install openvino`. The peers are spared conditioning, the frames and the heart-rate distribution.
To keep to AVX2, set HIMAE_ISA=avx2, ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2. ONNX Runtime
cannot be made to, so its rows then do not count.
"""

import os
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import openvino
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn import functional as F

import himae
from himae.engine import layout, native
from himae.engine.fallback import NETWORK
from himae.engine.weights import folded

MODEL = himae.load("screen", precision="fp32")
CORES = len(os.sched_getaffinity(0))
MANY = 10_000
BATCHES = (1, 16)
AVX2_ONLY = "ONEDNN_MAX_CPU_ISA" in os.environ

Run = Callable[[np.ndarray], np.ndarray]


class Plain(nn.Module):
    """Ordinary 2-D convolutions with the batch norms folded in, which every peer runs fastest."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.ModuleList(map(convolution, stage)) for stage in NETWORK.stages)
        self.project = convolution(NETWORK.project)
        self.context = nn.ModuleList(map(convolution, NETWORK.context))
        self.linear = MODEL.module().linear

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return the heads' logits."""
        x, pooled = x[:, None, None], []
        for first, second, shortcut in self.stages:
            x = F.gelu(second(F.gelu(first(x))) + shortcut(x))
            mean = x.mean((2, 3), keepdim=True)
            variance = ((x - mean) * (x - mean)).mean((2, 3))
            pooled += [mean.flatten(1), (variance + 1e-6).sqrt(), x.amax((2, 3))]
        x = F.gelu(self.project(x))
        for layer in self.context:
            x = x + F.gelu(layer(x))
        return self.linear(torch.cat([*pooled, x.mean((2, 3)), x.amax((2, 3))], 1))


def convolution(layer: layout.Layer) -> nn.Conv2d:
    """Return one of the model's layers as a 2-D convolution."""
    weight, bias = folded(layer, MODEL.arrays)
    shape = {"stride": (1, layer.stride), "padding": (0, layer.padding), "dilation": (1, layer.dilation)}
    module = nn.Conv2d(layer.inputs, layer.outputs, (1, layer.kernel), **shape)
    module.weight.data = torch.tensor(weight.T[:, :, None]).contiguous()
    module.bias.data = torch.tensor(bias)
    return module


def write_onnx(folder: Path, x: np.ndarray) -> None:
    """Write the model in fp32 and int8 for batches like `x`. A fixed shape lets the runtimes plan ahead."""

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": x}])

        def get_next(self) -> dict | None:
            return next(self.batches, None)

    exact, quantised = (folder / f"{precision}-{len(x)}.onnx" for precision in ("fp32", "int8"))
    options = {"input_names": ["x"], "opset_version": 20, "external_data": False, "verbose": False}
    torch.onnx.export(Plain().eval(), (torch.from_numpy(x),), exact, **options)
    quantization.quantize_static(
        exact,
        quantised,
        Calibration(),
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv"],
    )


def peers(folder: Path) -> dict[str, Callable[[int], Run]]:
    """Return, for each peer, what makes a single-threaded session for a batch size."""
    core = openvino.Core()

    def onnx_runtime(precision: str, batch: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(folder / f"{precision}-{batch}.onnx", options)
        return lambda x: session.run(None, {"x": x})[0]

    def open_vino(precision: str, hint: str, batch: int) -> Run:
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False}
        request = core.compile_model(
            folder / f"{precision}-{batch}.onnx", "CPU", settings
        ).create_infer_request()
        return lambda x: request.infer([x], share_inputs=True)[0]

    def torch_script(batch: int) -> Run:
        traced = torch.jit.optimize_for_inference(torch.jit.trace(Plain().eval(), torch.zeros(batch, 1000)))
        return lambda x: traced(torch.from_numpy(x)).detach().numpy()

    found = {
        "TorchScript, fp32": torch_script,
        "OpenVINO, fp32": partial(open_vino, "fp32", "f32"),
        "OpenVINO, int8": partial(open_vino, "int8", "f32"),
    }
    if not AVX2_ONLY and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        found["OpenVINO, bf16"] = partial(open_vino, "fp32", "bf16")
    return found | {
        f"ONNX Runtime, {precision}": partial(onnx_runtime, precision) for precision in ("fp32", "int8")
    }


def one_window_seconds(calls: dict[str, Callable]) -> dict[str, float]:
    """Return each call's median time. They take turns, so that a busy moment hits all alike."""
    medians = {name: [] for name in calls}
    for _ in range(7):
        for name, call in calls.items():
            medians[name].append(np.median(timeit.repeat(call, number=1, repeat=100)))
    return {name: np.median(times) for name, times in medians.items()}


def on_all_cores(make: Callable[[int], Run], batch: int) -> Callable[[np.ndarray], None]:
    """Return what spreads windows over one session for each core, which scales best."""
    sessions = [make(batch) for _ in range(CORES)]

    def work(session: Run, share: np.ndarray) -> None:
        for windows in share:
            session(windows)

    def run(x: np.ndarray) -> None:
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(work, sessions, np.array_split(x.reshape(-1, batch, layout.LENGTH), CORES)))

    return run


def many_windows_seconds(runs: list[Callable], x: np.ndarray) -> float:
    """Return the best time on all of `x` of the run that is fastest on some of it."""
    fastest = min(runs, key=lambda run: min(timeit.repeat(partial(run, x[:160]), number=1, repeat=3)))
    return min(timeit.repeat(partial(fastest, x), number=1, repeat=2))


def main(folder: Path) -> None:
    """Print the table."""
    raw = np.tile(
        himae.simulate(1000, "af").recording.samples.reshape(-1, 1000).astype(np.float32), (MANY // 100, 1)
    )
    x = MODEL.config.conditioning.apply(raw)
    for batch in BATCHES:
        write_onnx(folder, x[:batch])
    makers = peers(folder)
    sessions = {name: make(1) for name, make in makers.items()}
    heart_rate = MODEL.score(raw[:1])["heart_rate"][0]
    for name, session in sessions.items():
        theirs = session(x[:1])[0, MODEL.config.outputs.index("heart_rate")]
        assert "fp32" not in name or abs(theirs - heart_rate) < 0.01, f"{name} runs another model"

    ours = {
        f"himae, {precision}": himae.load("screen", precision=precision) for precision in ("int8", "fp32")
    }
    one = one_window_seconds(
        {name: partial(model.score, raw[:1]) for name, model in ours.items()}
        | {name: partial(session, x[:1]) for name, session in sessions.items()}
    )
    many = {name: many_windows_seconds([model.score], raw) for name, model in ours.items()}
    for name, make in makers.items():
        many[name] = many_windows_seconds([on_all_cores(make, batch) for batch in BATCHES], x)

    isa = native.choose_kernel("int8").isa.name
    print(f"| {isa} | One window, one thread | {MANY:,} windows, {CORES} cores |")
    print("| --- | --- | --- |")
    for name in one:
        print(f"| {name} | {1e6 * one[name]:,.0f} µs | {many[name]:.2f} s |")
    rivals = [name for name in makers if not (AVX2_ONLY and name.startswith("ONNX"))]
    gains = (min(times[name] for name in rivals) / times["himae, int8"] for times in (one, many))
    print("| himae's int8 against the fastest peer | {:.2f}x | {:.2f}x |".format(*gains))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
