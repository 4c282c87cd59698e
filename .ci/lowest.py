"""Print the lowest version that pyproject.toml admits of each dependency, as pip's constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
extras = project["optional-dependencies"]
declared = project["dependencies"] + [it for name in extras if name != "dev" for it in extras[name]]
for requirement in sorted(set(declared)):
    bounded = re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement)
    assert bounded, f"{requirement} has no lower bound"
    print(f"{bounded[1]}=={bounded[2]}")
