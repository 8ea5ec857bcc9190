"""Models on the Hugging Face Hub. Nothing but a name that begins with `hf://` reaches the network."""

import re
from collections.abc import Iterable
from pathlib import Path

from himae.errors import InputError, naming_extras

PREFIX = "hf://"
ADDRESS = re.compile(PREFIX + r"(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>\S+?))?/?")


def download(address: str, files: Iterable[str]) -> Path:
    """Fetch some files of a repository into huggingface_hub's cache, and return their folder there."""
    parts = ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError("a model on the Hub is named hf://owner/name, or hf://owner/name@revision.")
    with naming_extras("hub"):
        from huggingface_hub import hf_hub_download
    try:
        paths = [hf_hub_download(parts["repository"], file, revision=parts["revision"]) for file in files]
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"the Hub did not give it. Check its name, your connection and, if it is private, that you are "
            f"logged in. ({cause})"
        ) from error
    return Path(paths[-1]).parent
