"""Pretraining speed against the paper's recipe in plain PyTorch: 1-D layers, fp32, batch 1,024.

python benchmarks/pretraining.py [cpu|cuda]
"""

import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from scale import make_store
from torch import nn
from torch.nn import functional as F

import himae
from himae.cohorts.store import Store
from himae.nn.masking import draw_mask
from himae.observer import Observer
from himae.training.optimise import best_precision

WIDTHS = (1, 16, 32, 64, 128, 256)
DEVICE = sys.argv[1] if sys.argv[1:] else "cpu"
TIMED = {"cpu": 3072, "cuda": 204_800}[DEVICE]  # windows, after a third as many to warm up


def convolutions(inputs: int, width: int, stride: int) -> nn.Module:
    """Build the main path of a stage."""
    first = nn.Conv1d(inputs, width, 5, stride, 2, bias=False)
    second = nn.Conv1d(width, width, 5, 1, 2, bias=False)
    return nn.Sequential(first, nn.BatchNorm1d(width), nn.GELU(), second, nn.BatchNorm1d(width))


class Plain(nn.Module):
    """The paper's autoencoder, as one would first write it."""

    def __init__(self) -> None:
        super().__init__()
        down, up = list(pairwise(WIDTHS)), list(pairwise(reversed(WIDTHS)))
        self.main = nn.ModuleList(convolutions(a, b, 2) for a, b in down)
        self.short = nn.ModuleList(
            nn.Sequential(nn.Conv1d(a, b, 1, 2, bias=False), nn.BatchNorm1d(b)) for a, b in down
        )
        self.up = nn.ModuleList(nn.ConvTranspose1d(a, b, 5, 2, 2, 1) for a, b in up)
        self.merge = nn.ModuleList(convolutions(2 * b, b, 1) for _, b in up[:-1])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Reconstruct windows (B, 1, L)."""
        skips = []
        for main, short in zip(self.main, self.short, strict=True):
            x = F.gelu(main(x) + short(x))
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=False):
            x = F.gelu(merge(torch.cat([up(x)[..., : skip.shape[-1]], skip], 1)))
        return self.up[-1](x).tanh()


def now() -> float:
    """Read the clock once the device has finished its work."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def plain(store: Store) -> float:
    """Time the plain network, given our batched masks and its data in memory, both to its advantage."""
    network, x = Plain().to(DEVICE), torch.from_numpy(store[torch.arange(1024).numpy()])[:, None].to(DEVICE)
    assert sum(weight.numel() for weight in network.parameters()) == 1_245_953
    optimiser = torch.optim.AdamW(network.parameters())
    for step in range(-TIMED // 3072, TIMED // 1024):
        if step == 0:
            start = now()
        with x.device:
            mask = draw_mask(1024, 1000, 5, 0.8)
        optimiser.zero_grad()
        (network(x.masked_fill(mask, 0)) - x)[mask].square().mean().backward()
        optimiser.step()
    return TIMED / (now() - start)


def ours(store: Store, folder: Path, objective: str) -> float:
    """Time a long run with the default settings, and stop it."""

    class Clock(Observer):
        def progress(self, task: str, done: int, total: int) -> None:
            if done >= TIMED / 3 + TIMED * len(ticks):
                ticks.append((done, now()))
            if len(ticks) == 2:
                raise TimeoutError

    ticks: list[tuple[int, float]] = []
    with suppress(TimeoutError):
        himae.pretrain(
            store,
            folder,
            himae.Pretraining(windows=30_000_000, device=DEVICE, objective=objective),
            observer=Clock(),
        )
    (first, start), (last, end) = ticks
    return (last - first) / (end - start)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        make_store(f"{scratch}/store", "200" if DEVICE == "cuda" else "10", "2000")
        windows = Store.open(Path(scratch, "store"))
        theirs = plain(windows)
        speeds = {name: ours(windows, Path(scratch, name), name) for name in ("masked", "synthetic")}
    hardware = torch.cuda.get_device_name() if DEVICE == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{hardware}, {best_precision(DEVICE)}: plain {theirs:.0f} windows/s")
    for name, speed in speeds.items():
        print(f"himae, {name}: {speed:.0f} windows/s, {speed / theirs:.1f}x")
