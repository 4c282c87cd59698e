"""The package that `graftboost plugins new` writes."""

import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from graftboost.core.base.errors import ParameterError
from graftboost.plugins.hooks import PLUGIN_API_VERSION

_PROJECT = """\
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "$name"
version = "0.1.0"
description = "An objective and a metric for graftboost"
requires-python = ">=3.11"
dependencies = ["attrs", "graftboost[formula]"]

[project.optional-dependencies]
test = ["pytest"]

[project.entry-points."graftboost.objectives"]
$name = "$module.objective:Asymmetric"

[project.entry-points."graftboost.metrics"]
$name-within = "$module.metric:Within"
"""

_README = """\
# $name

An objective and a metric for graftboost.

    pip install -e ".[test]"
    pytest

Then `gb.Learner.create(objective="$name", eval_metric="$name-within")` uses them.
The names are in `pyproject.toml`; install again after changing that.
"""

_PACKAGE = '''\
"""An objective and a metric for graftboost."""

GRAFTBOOST_PLUGIN_API = $api
'''

_OBJECTIVE = '''\
"""The objective. Only its loss is written: graftboost derives the rest."""

import attrs
import graftboost as gb
from graftboost import formula as f


@attrs.frozen
class Asymmetric(f.FormulaObjective):
    """Squared error in which falling short costs more."""

    shortfall_cost: float = gb.parameter(3.0, "The factor on errors below the label.", above=0)

    def loss(self, margin, label):
        return f.where(margin < label, self.shortfall_cost, 1) * (margin - label) ** 2 / 2
'''

_METRIC = '''\
"""The metric."""

import attrs
import graftboost as gb


@attrs.frozen
class Within(gb.Metric):
    """The share of predictions that are close to their labels."""

    reach: float = gb.parameter(0.5, "The largest error that counts as close.", above=0)

    higher_is_better = True

    def evaluate(self, prediction, targets):
        return float(targets.mean(abs(prediction - targets.label) <= self.reach))
'''

_TESTS = """\
import graftboost as gb
import numpy as np
from graftboost import testing

DATA = testing.example_data("real")


def test_the_objective_keeps_its_contract():
    testing.check_objective({"objective": "$name"}, DATA)


def test_the_metric_keeps_its_contract():
    testing.check_metric({"eval_metric": "$name-within"}, DATA)


def test_a_costly_shortfall_is_rare():
    learner = gb.Learner.create(objective="$name", shortfall_cost=20).fit(DATA, 5)
    assert np.mean(learner.predict(DATA) < DATA.label) < 0.3
"""

_FILES = {
    "pyproject.toml": _PROJECT,
    "README.md": _README,
    "src/$module/__init__.py": _PACKAGE,
    "src/$module/objective.py": _OBJECTIVE,
    "src/$module/metric.py": _METRIC,
    "tests/test_$module.py": _TESTS,
}


def write_package(name: str, folder: Path) -> None:
    """Write the package into a folder that does not exist yet."""
    module = name.replace("-", "_").lower()
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z0-9])?", name, re.ASCII):
        raise ParameterError(
            f"{name!r} cannot name a package. Start with a letter, end with a letter or a digit, "
            "and use only those, '-' and '_'."
        )
    if folder.exists():
        raise ParameterError(f"{str(folder)!r} exists already.")
    if keyword.iskeyword(module) or importlib.util.find_spec(module) is not None:
        raise ParameterError(f"Python has a keyword or a module named {module!r} already.")
    words = {"name": name, "module": module, "api": PLUGIN_API_VERSION}
    for place, text in _FILES.items():
        path = folder / Template(place).substitute(words)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).substitute(words), encoding="utf-8")
