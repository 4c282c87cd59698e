"""The package works however it is deployed, or says what it lacks."""

import importlib.metadata
import shutil
from pathlib import Path

import pytest

import graftboost as gb
from graftboost.core.learner.registries import discovery
from support.processes import run_python

TRAIN = """
import numpy as np, graftboost as gb
X = np.arange(40.0)[:, None]
try:
    print(gb.Learner.create(nthread=1).fit(gb.Dataset(X, X[:, 0]), 2).num_rounds)
except gb.GraftboostError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zipped")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gb.__file__).parent, folder / "libraries" / "graftboost", ignore=ignored)
    return shutil.make_archive(folder / "libraries", "zip", folder / "libraries")


def test_from_a_zip_file_it_trains_with_the_patches_and_finds_its_templates(archive, tmp_path):
    code = f"""{TRAIN}
from graftboost.cli import scaffold
from graftboost.core.compute import jit
scaffold.write_package("zipped-loss", scaffold.Path({str(tmp_path / "new")!r}), "objective")
print(jit._patches.__file__)
"""
    place = {"PYTHONPATH": archive, "XDG_CACHE_HOME": tmp_path, "GRAFTBOOST_ALWAYS_COMPILE": 0}
    rounds, source = run_python(code, **place).splitlines()
    assert rounds == "2"
    assert source.startswith(archive)
    assert list((tmp_path / "new" / "tests").glob("test_*.py"))


def test_missing_metadata_is_named(monkeypatch, install_plugin):
    install_plugin("bystander", "", "")  # This also makes the registries look again.
    monkeypatch.setattr(importlib.metadata, "distributions", lambda: iter(()))
    with pytest.raises(gb.PluginError, match="package metadata, which is missing"):
        gb.Learner.create()
    monkeypatch.undo()
    assert discovery.offers("objectives")


def test_numbas_switch_for_coverage_is_named():
    assert "NUMBA_DISABLE_JIT" in run_python(TRAIN, NUMBA_DISABLE_JIT=1)
