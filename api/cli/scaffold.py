"""Writing the package of `graftboost plugins new` from one of the folders in templates/.

A template has modules, tests, and the entry points that end pyproject.toml. It calls the package
"my-plugin", or "my_plugin" where Python needs a name.
"""

import importlib.resources
import importlib.util
import keyword
import re
from importlib.resources.abc import Traversable
from pathlib import Path

from graftboost.core.base.errors import ParameterError
from graftboost.plugins.errors import suggest
from graftboost.plugins.hooks import PLUGIN_API_VERSION

_TEMPLATES = importlib.resources.files("graftboost.cli") / "templates"

# The extras that a package depends on, by what shows in its code that it needs them.
_EXTRAS = {"graftboost import formula": "formula", "DistributionObjective": "distributions"}

_PROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "my-plugin"
version = "0.1.0"
description = "A plugin for graftboost"
requires-python = ">=3.11"
dependencies = ["attrs", "graftboost{extras}"]

[project.optional-dependencies]
test = ["pytest"]

{entry_points}"""

_README = """\
# my-plugin

A plugin for graftboost.

    pip install -e ".[test]"
    pytest

`graftboost plugins list` then shows what it adds, and the tests show how to use that.
The names are in `pyproject.toml`; install again after changing that.
"""

_PACKAGE = f'''\
"""A plugin for graftboost."""

GRAFTBOOST_PLUGIN_API = {PLUGIN_API_VERSION}
'''


def kinds() -> list[str]:
    """Return the names of the templates."""
    return sorted(it.name for it in _TEMPLATES.iterdir() if (it / "entry-points.toml").is_file())


def write_package(name: str, folder: Path, kind: str) -> None:
    """Write the package into a folder that does not exist yet."""
    module = name.replace("-", "_").lower()
    if kind not in (known := kinds()):
        raise ParameterError(
            f"There is no template {kind!r}.{suggest(kind, known)} Available: {', '.join(known)}."
        )
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z0-9])?", name, re.ASCII):
        raise ParameterError(
            f"{name!r} cannot name a package. Start with a letter, end with a letter or a digit, "
            "and use only those, '-' and '_'."
        )
    if folder.exists():
        raise ParameterError(f"{str(folder)!r} exists already.")
    if keyword.iskeyword(module) or importlib.util.find_spec(module) is not None:
        raise ParameterError(f"Python has a keyword or a module named {module!r} already.")

    def renamed(text: str) -> str:
        return re.sub("my([-_])plugin", lambda match: name if match[1] == "-" else module, text)

    for place, text in _files(_TEMPLATES / kind).items():
        path = folder / renamed(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(renamed(text), encoding="utf-8")


def _files(template: Traversable) -> dict[str, str]:
    """Return the text of each of the package's files, by its path."""
    files = {"README.md": _README, "src/my_plugin/__init__.py": _PACKAGE}
    for path in (it for it in template.iterdir() if it.name.endswith(".py")):
        folder = "tests" if path.name.startswith("test_") else "src/my_plugin"
        files[f"{folder}/{path.name}"] = path.read_text("utf-8")
    code = "".join(files.values())
    extras = ",".join(extra for sign, extra in _EXTRAS.items() if sign in code)
    files["pyproject.toml"] = _PROJECT.format(
        extras=extras and f"[{extras}]",
        entry_points=(template / "entry-points.toml").read_text("utf-8"),
    )
    return files
