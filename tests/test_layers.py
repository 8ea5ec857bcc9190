import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import himae

# From the lowest floor to the highest. A module lives on the floor with the longest name that it starts with.
FLOORS = (
    "errors", "observer", "output", "parallel", "signal", "simulation", "readers", "batch", "stats",
    "models.config", "models.outputs", "engine", "monitor", "nn", "models", "cohorts", "sklearn", "report",
    "analysis", "evaluation", "training", "export", "bench", "cli", "__main__",
)  # fmt: skip
ROOT = Path(himae.__file__).parent


def floor_of(module):
    matches = [name for name in FLOORS if f"{module}.".startswith(f"himae.{name}.")]
    return FLOORS.index(max(matches, key=len)) if matches else None


def imports(source, package):
    """Every module named by an import statement, at any depth, or by a call of import_module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


HOMES = {
    f"himae.{name.rpartition('.')[2]}": name for name in imports((ROOT / "__init__.pyi").read_text(), "himae")
}


def upward_imports(source, module):
    """A public name such as `himae.screen` counts as an import of the module that defines it."""
    attributes = [
        ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)
    ]
    used = [*imports(source, module.rpartition(".")[0]), *(name for name in attributes if name in HOMES)]
    return [name for name in used if (floor_of(HOMES.get(name, name)) or 0) > floor_of(module)]


def test_imports_only_point_down():
    upward = {}
    for file in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        module = ".".join(["himae", *file.relative_to(ROOT).with_suffix("").parts])
        assert floor_of(module) is not None, f"{module} is on no floor"
        if found := upward_imports(file.read_text(encoding="utf-8"), module):
            upward[module] = found
    assert not upward


@pytest.mark.parametrize(
    "source",
    [
        "import himae.cli",
        "from himae import cli",
        "from himae import screen",
        "from ..cli import main",
        "from .. import cli",
        "def f():\n    from himae.cli.options import Files",
        "importlib.import_module('himae.cli')",
        "import himae\nhimae.train()",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert upward_imports(source, "himae.signal.windows")
