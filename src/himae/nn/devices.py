"""Where PyTorch runs."""

import torch

from himae.errors import UsageError


def pick_device(name: str) -> str:
    """Return `cpu` or `cuda`; `auto` takes a GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"`device=` is auto, cpu or cuda, not {name!r}.")
    if name == "cpu":
        return name
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError('PyTorch finds no CUDA device here. Use `device="cpu"`.')
    return "cuda" if torch.cuda.is_available() else "cpu"
