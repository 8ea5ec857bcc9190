"""`model.score` beside other runtimes, each given the same model in the form that suits it best.

Needs `pip install openvino`. The peers are spared conditioning and are timed on conditioned windows.
To keep to AVX2, set HIMAE_ISA=avx2, ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import ctypes
import os
import timeit
import warnings
from concurrent.futures import ThreadPoolExecutor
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
from himae.engine import cosines, layout, native
from himae.engine.build import zig_cc
from himae.engine.targets import InstructionSet

MODEL = himae.load("screen")
OURS = "himae `model.score`"
CORES = len(os.sched_getaffinity(0))


class Plain(nn.Module):
    """Ordinary 2-D convolutions with the batch norms folded in, which every peer runs fastest."""

    def __init__(self) -> None:
        super().__init__()

        def folded(conv: nn.Conv1d, norm: nn.BatchNorm2d) -> nn.Module:
            kernel = conv.kernel_size[0]
            plain = nn.Conv2d(
                conv.in_channels,
                conv.out_channels,
                (1, kernel),
                (1, *conv.stride),
                (0, kernel // 2),
                bias=False,
            )
            plain.weight.data = conv.weight.data[:, :, None]
            return nn.utils.fuse_conv_bn_eval(plain.eval(), norm)

        module = MODEL.module()
        self.linear, stages = module.linear, module.embedder.encoder.stages
        self.stages = nn.ModuleList(
            nn.ModuleList([folded(*s.main[:2]), folded(*s.main[3:]), folded(*s.shortcut)]) for s in stages
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, pooled = x[:, None, None], []
        for first, second, shortcut in self.stages:
            x = F.gelu(second(F.gelu(first(x))) + shortcut(x))
            mean = x.mean((2, 3), keepdim=True)
            pooled += [
                mean.flatten(1),
                (((x - mean) * (x - mean)).mean((2, 3)) + 1e-6).sqrt(),
                x.amax((2, 3)),
            ]
        return self.linear(torch.cat(pooled, 1))


def onnx_files(folder: Path, x: np.ndarray) -> dict[tuple[str, int], Path]:
    """Fixed shapes let both runtimes plan ahead."""

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self, batch: int) -> None:
            self.batches = iter([{"x": x[:batch]}])

        def get_next(self) -> dict | None:
            return next(self.batches, None)

    files = {(kind, batch): folder / f"{kind}-{batch}.onnx" for kind in ("fp32", "int8") for batch in (1, 16)}
    for batch in (1, 16):
        torch.onnx.export(
            Plain().eval(),
            (torch.from_numpy(x[:batch]),),
            files["fp32", batch],
            input_names=["x"],
            opset_version=20,
            external_data=False,
            verbose=False,
        )
        quantization.quantize_static(
            files["fp32", batch],
            files["int8", batch],
            Calibration(batch),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv"],
        )
    return files


def peers(files: dict[tuple[str, int], Path], batch: int):
    """Each peer as a maker of single-threaded callables; a core gets its own, which scales best."""
    core = openvino.Core()

    def ort(kind: str):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(files[kind, batch], options)
        return lambda x: session.run(None, {"x": x})[0]

    def vino(kind: str, precision: str):
        settings = {
            "INFERENCE_NUM_THREADS": 1,
            "INFERENCE_PRECISION_HINT": precision,
            "ENABLE_CPU_PINNING": False,
        }
        request = core.compile_model(files[kind, batch], "CPU", settings).create_infer_request()
        return lambda x: request.infer([x], share_inputs=True)[0]

    def script():
        traced = torch.jit.optimize_for_inference(torch.jit.trace(Plain().eval(), torch.zeros(batch, 1000)))
        return lambda x: traced(torch.from_numpy(x)).detach().numpy()

    yield "ONNX Runtime fp32", lambda: ort("fp32")
    yield "OpenVINO fp32", lambda: vino("fp32", "f32")
    yield "TorchScript fp32", script
    yield "ONNX Runtime int8", lambda: ort("int8")
    yield "OpenVINO int8", lambda: vino("int8", "f32")
    limited = "ONEDNN_MAX_CPU_ISA" in os.environ
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") and not limited:
        yield "OpenVINO bf16", lambda: vino("fp32", "bf16")


def median_us(calls: dict) -> dict[str, float]:
    """In turns, so that a busy moment hits all alike."""
    rounds = [
        {name: np.median(timeit.repeat(call, number=1, repeat=100)) for name, call in calls.items()}
        for _ in range(7)
    ]
    return {name: 1e6 * np.median([one[name] for one in rounds]) for name in calls}


def all_cores_s(make, x: np.ndarray, batch: int) -> float:
    shares = [
        share[: len(share) // batch * batch].reshape(-1, batch, 1000) for share in np.array_split(x, CORES)
    ]
    runs = [make() for _ in shares]
    with ThreadPoolExecutor(CORES) as pool:
        return timeit.timeit(
            lambda: list(pool.map(lambda run, share: [run(one) for one in share], runs, shares)), number=1
        )


def multiply_adds(isa: InstructionSet) -> int:
    """In the kernel's matrix products for a 100 Hz window, after Winograd's saving."""
    total, length = 2 * cosines.ORDERS * 2 * layout.PANEL * cosines.BLOCKS, layout.LENGTH
    for stage in layout.stages(isa.tiles):
        length = -(-length // 2)
        total += sum(
            layer.outputs * sum(layer.rows) * (length if layer.direct else -(-length // layer.tile))
            for layer in stage
        )
    return total


def peak(folder: Path, lanes: int) -> float:
    """Multiply-adds a second on one core, in a loop that does nothing else."""
    (folder / "peak.c").write_text(f"""
        typedef float vector __attribute__((vector_size({4 * lanes})));
        void spin(vector *sums, int rounds) {{
            vector own[12], factor = sums[12];
            for (int i = 0; i < 12; i++) own[i] = sums[i];
            while (rounds--) for (int i = 0; i < 12; i++) own[i] = own[i] * factor + factor;
            for (int i = 0; i < 12; i++) sums[i] = own[i];
        }}""")
    zig_cc(folder, "-mcpu=native", "-shared", "peak.c", "-o", "peak.so")
    spin, sums, rounds = ctypes.CDLL(folder / "peak.so").spin, layout.aligned(13 * lanes), 10**6
    return 12 * lanes * rounds / min(timeit.repeat(lambda: spin(sums.ctypes, rounds), number=1, repeat=50))


def main(folder: Path) -> None:
    raw = np.tile(himae.simulate(1000, "af").recording.samples.reshape(-1, 1000).astype(np.float32), (100, 1))
    x = MODEL.config.conditioning.apply(raw)
    files = onnx_files(folder, x)
    single = {name: make() for name, make in peers(files, 1)}
    for name, run in single.items():
        assert "fp32" not in name or abs(run(x[:1])[0, 2] - MODEL.score(raw[:1])["heart_rate"][0]) < 0.01, (
            name
        )
    calls = {
        OURS: lambda: MODEL.score(raw[:1]),
        "himae, without conditioning": lambda: MODEL.score_conditioned(x[:1]),
    }
    one = median_us(calls | {name: lambda run=run: run(x[:1]) for name, run in single.items()})

    many = dict(
        zip(
            calls,
            (
                min(timeit.repeat(call, number=1, repeat=2))
                for call in (lambda: MODEL.score(raw), lambda: MODEL.score_conditioned(x))
            ),
            strict=True,
        )
    )
    for batch in (1, 16):
        for name, make in peers(files, batch):
            many[name] = min(many.get(name, np.inf), all_cores_s(make, x, batch))

    isa = native.chosen()
    print(f"{isa.name}, {CORES} cores")
    print("| | One window, one thread | 10,000 windows, all cores |")
    for name in one:
        print(f"| {name} | {one[name]:,.0f} µs | {many[name]:.2f} s |")
    work, most = multiply_adds(isa), peak(folder, isa.lanes)
    print(f"{work / 1e6:.1f}M multiply-adds a window; a core's peak is {most / 1e9:.1f}G a second")
    print(f"Share of it: {work / one[OURS] * 1e6 / most:.0%} for one window, ", end="")
    print(f"{work * len(raw) / many[OURS] / CORES / most:.0%} for many")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
