"""Print the oldest release that pyproject.toml allows of each dependency, also in the named extras."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
optional = [line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra]]
for requirement in map(Requirement, project["dependencies"] + optional):
    floors = [bound.version for bound in requirement.specifier if bound.operator == ">="]
    if floors and requirement.name != "torch":  # development already pins PyTorch at its floor
        print(f"{requirement.name}=={floors[0]}")
