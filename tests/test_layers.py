import ast
from pathlib import Path

import himae

FLOORS = (
    "errors", "observer", "parallel", "signal", "io", "config", "stats", "report", "evaluation", "engine",
    "nn", "model", "screening", "stream", "sklearn", "training", "export", "bench", "cli",
    "__main__", "__init__",
)  # fmt: skip


def test_imports_only_point_down():
    root, upward = Path(himae.__file__).parent, []
    for file in root.rglob("*.py"):
        floor = FLOORS.index(file.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            package, *below = node.module.split(".") if isinstance(node, ast.ImportFrom) else [None]
            if package == "himae" and below and FLOORS.index(below[0]) > floor:
                upward.append(f"{file.name} imports {node.module}")
    assert not upward
