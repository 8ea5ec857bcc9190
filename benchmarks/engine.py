"""`model.score` beside other runtimes, each given the same model in the form that suits it best.

Needs `pip install openvino`. The peers are spared conditioning, the frames and the heart-rate distribution.
ONNX Runtime cannot be held to AVX2, so it is left out of those columns.
"""

import os
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import loky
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
BATCHES = (1, 16)
TRIAL = 160  # windows on which a peer's batch size is chosen
AVX2_ONLY = {"HIMAE_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}

Run = Callable[[np.ndarray], np.ndarray]
Times = dict[str, float]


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
    options = {"input_names": ["x"], "opset_version": 20, "dynamo": False}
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
    torch.set_num_threads(1)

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
        module = Plain().eval().requires_grad_(False)
        traced = torch.jit.optimize_for_inference(torch.jit.trace(module, torch.zeros(batch, layout.LENGTH)))
        return lambda x: traced(torch.from_numpy(x)).numpy()

    found = {
        "TorchScript, fp32": torch_script,
        "OpenVINO, fp32": partial(open_vino, "fp32", "f32"),
        "OpenVINO, int8": partial(open_vino, "int8", "f32"),
    }
    if AVX2_ONLY.items() <= os.environ.items():
        return found
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        found["OpenVINO, bf16"] = partial(open_vino, "fp32", "bf16")
        found["OpenVINO, int8 with bf16"] = partial(open_vino, "int8", "bf16")
    return found | {
        f"ONNX Runtime, {precision}": partial(onnx_runtime, precision) for precision in ("fp32", "int8")
    }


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


def at_best_batch(make: Callable[[int], Run], x: np.ndarray) -> Callable[[np.ndarray], None]:
    """Return the peer at the batch size that is fastest on some of `x`."""
    runs = {batch: on_all_cores(make, batch) for batch in BATCHES}
    times = seconds({batch: partial(run, x[:TRIAL]) for batch, run in runs.items()}, turns=3)
    return runs[min(times, key=times.get)]


def seconds(calls: dict, turns: int, repeats: int = 1) -> dict:
    """Return each call's median time in its best turn. They take turns, so a busy spell hits all alike."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(turns):
        for name, call in calls.items():
            best[name] = min(best[name], np.median(timeit.repeat(call, number=1, repeat=repeats)))
    return best


def simulated(count: int) -> np.ndarray:
    """Return raw windows."""
    return np.resize(himae.simulate(160, "af").recording.samples.astype(np.float32), (count, layout.LENGTH))


def measure(folder: Path, count: int) -> tuple[Times, Times]:
    """Return everyone's time for one window, and for `count` of them."""
    raw = simulated(count)
    x = MODEL.config.conditioning.apply(raw)
    makers = peers(folder)
    sessions = {name: make(1) for name, make in makers.items()}
    heart_rate = MODEL.score(raw[:1])["heart_rate"][0]
    for name, session in sessions.items():
        theirs = session(x[:1])[0, MODEL.config.outputs.index("heart_rate")]
        assert abs(theirs - heart_rate) < (0.01 if "fp32" in name else 10), f"{name} runs another model"

    ours = {
        f"himae, {precision}": himae.load("screen", precision=precision) for precision in ("int8", "fp32")
    }
    one = {name: partial(model.score, raw[:1]) for name, model in ours.items()}
    one |= {name: partial(session, x[:1]) for name, session in sessions.items()}
    many = {name: partial(model.score, raw) for name, model in ours.items()}
    many |= {name: partial(at_best_batch(make, x), x) for name, make in makers.items()}
    return seconds(one, turns=7, repeats=50), seconds(many, turns=2)


def print_table(columns: dict[str, Times]) -> None:
    """Print a row for each runtime, and our lead over the fastest of the others."""

    def cell(title: str, time: float | None) -> str:
        if time is None:
            return ""
        return f"{1e6 * time:,.0f} µs" if title.lower().endswith("one window") else f"{time:.2f} s"

    def lead(times: Times) -> str:
        fastest = min(time for name, time in times.items() if not name.startswith("himae"))
        return f"{fastest / times['himae, int8']:.2f}x"

    rows = [["", *columns], ["---"] * (1 + len(columns))]
    for name in columns["One window"]:
        rows.append([name, *(cell(title, times.get(name)) for title, times in columns.items())])
    rows.append(["himae's int8 against the fastest peer", *map(lead, columns.values())])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def main(count: int = 10_000) -> None:
    """Measure with all the processor's instructions, then in a process that is held to AVX2."""
    print(f"{native.choose_kernel('int8').isa.name}, {CORES} cores\n")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for batch in BATCHES:
            write_onnx(folder, MODEL.config.conditioning.apply(simulated(batch)))
        one, many = measure(folder, count)
        with loky.ProcessPoolExecutor(1, env=AVX2_ONLY) as limited:
            one_avx2, many_avx2 = limited.submit(measure, folder, count).result()
    print_table(
        {"One window": one, f"{count:,} windows": many}
        | {"AVX2: one window": one_avx2, f"AVX2: {count:,} windows": many_avx2}
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
