"""The API reference names everything public, and each entry explains its parameters."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import himae

REFERENCE = re.findall(r"^::: (\S+)", (Path(__file__).parents[1] / "docs/api.md").read_text(), re.MULTILINE)


def test_every_public_name_is_in_the_reference():
    public = {f"himae.{name}" for name in himae.__all__ if not inspect.ismodule(getattr(himae, name))}
    assert public <= set(REFERENCE)


@pytest.mark.parametrize("name", REFERENCE)
def test_the_docstring_explains_each_parameter_and_the_result(name):
    entry = resolve_name(name)
    if inspect.isclass(entry) and issubclass(entry, Exception):
        assert entry.__doc__
        return
    text = inspect.getdoc(entry)
    headings = " ".join(re.findall(r"^(\*{0,2}\w+(?:, \w+)*)(?: :.*)?$", text, re.MULTILINE))
    assert set(inspect.signature(entry).parameters) <= set(re.findall(r"\w+", headings))
    assert inspect.isclass(entry) or "\nReturns\n" in text
