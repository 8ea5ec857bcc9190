"""PaPaGei-S (Pillai et al. 2025). Attribute names are the tensor names of its published weights."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from himae.errors import InputError

UPSAMPLING = 125 / 100  # its rate over ours
BLOCKS = 18
FIRST_WIDTH = 32
EMBEDDING_WIDTH = 512
KERNEL = 3
EXPERTS = 3


class PaPaGei(nn.Module):
    """Resamples to 125 Hz, z-scores, and returns the projected embedding that its authors probe.

    Parameters
    ----------
    dropout : float
        Its authors pretrained with 0.5, under which a short training run learns little.
    """

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        widths = [FIRST_WIDTH * 2 ** (index // 4) for index in range(BLOCKS)]
        self.first_block_conv = _SameConv(1, FIRST_WIDTH)
        self.first_block_bn = nn.BatchNorm1d(FIRST_WIDTH)
        self.basicblock_list = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise([FIRST_WIDTH, *widths])):
            stride = 2 if index % 2 else 1
            self.basicblock_list.append(_Block(inputs, outputs, stride, dropout, is_first=index == 0))
        self.final_bn = nn.BatchNorm1d(widths[-1])
        self.dense = nn.Linear(widths[-1], EMBEDDING_WIDTH)
        self.expert_layers_1, self.gating_network_1 = _pretraining_head(widths[-1], nn.ReLU())
        self.expert_layers_2, self.gating_network_2 = _pretraining_head(
            widths[-1], nn.ReLU(), nn.Dropout(0.3)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Turn conditioned windows (B, 1, L) into embeddings (B, 512)."""
        x = functional.interpolate(x, scale_factor=UPSAMPLING, mode="linear")
        x = functional.instance_norm(x, eps=1e-10)
        x = self.first_block_bn(self.first_block_conv(x)).relu()
        x = self.final_bn(self.basicblock_list(x)).relu()
        return self.dense(x.mean(-1))


def load_papagei(path: str | Path) -> PaPaGei:
    """Load the published weights of PaPaGei-S.

    Parameters
    ----------
    path : str or Path
        Its authors' papagei_s.pt.

    Returns
    -------
    PaPaGei
        In evaluation mode.

    Raises
    ------
    InputError
        Unless every tensor is there, and nothing else.
    """
    model = PaPaGei(dropout=0.5)  # as its batch statistics were gathered
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        model.load_state_dict({name.removeprefix("module."): tensor for name, tensor in state.items()})
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # torch.load has no one error type for a foreign file
        raise InputError(
            f"{path} does not hold the weights of PaPaGei-S: give its authors' papagei_s.pt."
        ) from error
    return model.eval()


class _SameConv(nn.Module):
    """A convolution with TensorFlow's "same" padding, which puts the odd zero at the end."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.conv = nn.Conv1d(inputs, outputs, KERNEL, stride)

    def forward(self, x: Tensor) -> Tensor:
        padding = KERNEL - 1 - (x.shape[-1] - 1) % self.stride
        return self.conv(functional.pad(x, (padding // 2, padding - padding // 2)))


class _Block(nn.Module):
    """A pre-activation residual block. Its shortcut has no weights: it pools time and pads channels."""

    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float, is_first: bool) -> None:
        super().__init__()
        self.stride = stride
        self.is_first = is_first
        self.added_channels = (outputs - inputs) // 2  # on either side of the shortcut
        self.bn1 = nn.BatchNorm1d(inputs).requires_grad_(not is_first)
        self.conv1 = _SameConv(inputs, outputs, stride)
        self.bn2 = nn.BatchNorm1d(outputs)
        self.conv2 = _SameConv(outputs, outputs)
        self.activate = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))

    def forward(self, x: Tensor) -> Tensor:
        branch = x if self.is_first else self.activate(self.bn1(x))
        branch = self.conv1(branch)
        branch = self.conv2(self.activate(self.bn2(branch)))
        shortcut = functional.pad(x, (0, self.stride - 1, self.added_channels, self.added_channels))
        if self.stride > 1:
            shortcut = functional.max_pool1d(shortcut, self.stride)
        return branch + shortcut


def _pretraining_head(width: int, *middle: nn.Module) -> tuple[nn.Module, nn.Module]:
    """Build a mixture of experts and its gate, which the published file holds and no embedding uses."""
    experts = nn.ModuleList(
        nn.Sequential(nn.Linear(width, width // 2), *middle, nn.Linear(width // 2, 1)) for _ in range(EXPERTS)
    )
    gate = nn.Sequential(nn.Linear(width, EXPERTS), nn.Softmax(dim=1))
    return experts.requires_grad_(False), gate.requires_grad_(False)
