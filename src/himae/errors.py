"""The errors that himae raises. Each message names the cause and the remedy."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

EXTRAS = {
    "train": ("lightning", "sklearn", "torch"),
    "watch": ("halide", "ziglang"),
    "export": ("onnx", "onnxruntime", "onnxscript", "torch"),
    "executorch": ("executorch", "torch"),
    "cluster": ("dask", "distributed"),
    "hub": ("huggingface_hub",),
    "lab": ("bioread", "vitaldb"),
}
"""The modules that each extra brings."""

HALIDE_LIMIT = " Its compiler, Halide, needs Python 3.13 or earlier, and not Linux on ARM."

FLAGS = {
    "batch": "batch-size",
    "covariates": "covariate",
    "labels": "label",
    "learning_rate": "lr",
    "regimes": "regime",
    "specificities": "specificity",
    "split_column": "split",
}
"""The Python arguments whose flag has another name."""


class HimaeError(Exception):
    """Base of every error that a user can act on."""


class InputError(HimaeError, ValueError):
    """A file or array cannot be used as it is."""


class UsageError(HimaeError, ValueError):
    """An option has a value that cannot work, whatever the input."""


class OutputError(HimaeError, OSError):
    """A result cannot be written, as when the disk is full."""


class MissingExtraError(HimaeError, ModuleNotFoundError):
    """An optional dependency is not installed."""


def as_flags(message: str) -> str:
    """Rewrite the Python arguments in a message, such as `rate=` or `gate=False`, as command-line flags."""
    return re.sub(r"`([a-z_]+)=([^`]*)`", _as_flag, message)


def _as_flag(argument: re.Match[str]) -> str:
    name, value = argument.groups()
    flag = FLAGS.get(name, name).replace("_", "-")
    if value == "False":
        return f"--no-{flag}"
    if value in ("", "True"):
        return f"--{flag}"
    if " " not in value:
        value = value.strip("'\"")
    return f"--{flag} {value}"


@contextmanager
def naming_extras(likeliest: str = "train") -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        extra = next((name for name in (likeliest, *EXTRAS) if module in EXTRAS[name]), None)
        if extra is None or isinstance(error, MissingExtraError):
            raise
        limit = HALIDE_LIMIT if module == "halide" else ""
        message = f"This needs the extra himae[{extra}].{limit} To install it, run: {_install_command(extra)}"
        raise MissingExtraError(message, name=module) from error


def _install_command(extra: str) -> str:
    """Name the extra's own packages, so that it works however himae was installed, and from any folder."""
    from importlib.metadata import requires

    listed = (line.partition(";") for line in requires("himae") or ())
    packages = [f'"{package.strip()}"' for package, _, marker in listed if f"'{extra}'" in marker]
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return " ".join([python, "-m pip install", *packages])
