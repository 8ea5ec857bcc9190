"""Pretraining masks, made for a whole batch at once."""

import torch
from torch import Tensor


def draw_mask(
    batch: int,
    length: int,
    patch: int,
    ratio: float,
    generator: torch.Generator | None = None,
    block_probability: float = 0.5,
    blocks: int = 4,
) -> Tensor:
    """(batch, 1, length), true where hidden. Every window hides the same number of whole patches."""
    patches = -(-length // patch)
    hidden = min(max(round(patches * ratio), 1), patches)
    scattered = torch.rand(batch, patches, generator=generator).argsort(dim=1) < hidden
    in_blocks = torch.rand(batch, 1, generator=generator) < block_probability
    mask = torch.where(in_blocks, _blocks(batch, patches, hidden, blocks, generator), scattered)
    return mask.repeat_interleave(patch, dim=1)[:, None, :length]


def _blocks(batch: int, patches: int, hidden: int, blocks: int, generator: torch.Generator | None) -> Tensor:
    """Equal blocks that never overlap: the visible patches are shared out at random around them."""
    hidden_before = torch.arange(blocks + 1) * hidden // blocks
    visible_before = torch.randint(patches - hidden + 1, (batch, blocks), generator=generator).sort().values
    starts, ends = visible_before + hidden_before[:-1], visible_before + hidden_before[1:]
    position = torch.arange(patches)[:, None]
    return ((position >= starts[:, None]) & (position < ends[:, None])).any(dim=2)
