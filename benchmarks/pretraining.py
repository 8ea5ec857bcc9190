"""Pretraining speed against the paper's recipe in plain PyTorch: 1-D layers, fp32, batch 1,024."""

import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from scale import make_store
from torch import nn
from torch.nn import functional as F

import himae
from himae.io.store import Store
from himae.nn.masking import draw_mask
from himae.observer import Observer
from himae.training.optimise import best_precision

WIDTHS = (1, 16, 32, 64, 128, 256)


def convolutions(inputs: int, width: int, stride: int) -> nn.Module:
    first, second = (
        nn.Conv1d(inputs, width, 5, stride, 2, bias=False),
        nn.Conv1d(width, width, 5, 1, 2, bias=False),
    )
    return nn.Sequential(first, nn.BatchNorm1d(width), nn.GELU(), second, nn.BatchNorm1d(width))


class Plain(nn.Module):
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
        skips = []
        for main, short in zip(self.main, self.short, strict=True):
            skips.append(x := F.gelu(main(x) + short(x)))
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=False):
            x = F.gelu(merge(torch.cat([up(x)[..., : skip.shape[-1]], skip], 1)))
        return self.up[-1](x).tanh()


def plain(store: Store) -> float:
    """Given our batched masks and its data in memory, both to its advantage."""
    network, x = Plain(), torch.from_numpy(store[torch.arange(1024).numpy()])[:, None]
    assert sum(weight.numel() for weight in network.parameters()) == 1_245_953
    optimiser, times = torch.optim.AdamW(network.parameters()), []
    for _ in range(4):
        times.append(time.perf_counter())
        mask = draw_mask(1024, 1000, 5, 0.8)
        optimiser.zero_grad()
        (network(x.masked_fill(mask, 0)) - x)[mask].square().mean().backward()
        optimiser.step()
    return 3 * 1024 / (time.perf_counter() - times[1])


def ours(store: Store, folder: Path) -> float:
    class Clock(Observer):
        def progress(self, task: str, done: int, total: int) -> None:
            ticks.append((done, time.perf_counter()))

    ticks: list[tuple[int, float]] = []
    himae.pretrain(
        store, folder, himae.Pretraining(windows=4096, held_out_windows=64, device="cpu"), observer=Clock()
    )
    (first, start), (last, end) = ticks[15], ticks[-1]
    return (last - first) / (end - start)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        make_store(f"{scratch}/store", "20000")
        windows = Store.open(Path(scratch, "store"))
        theirs, mine = plain(windows), ours(windows, Path(scratch, "model"))
    print(
        f"{torch.get_num_threads()} threads, {best_precision('cpu')}: "
        f"plain {theirs:.0f} windows/s, himae {mine:.0f}, {mine / theirs:.1f}x"
    )
