import importlib.metadata
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

import graftboost as gb
from support import ROOT
from support.processes import run_python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def test_importing_and_listing_load_nothing_heavy():
    printed = run_python(
        """
        import sys, graftboost
        graftboost.registry.objectives.names()
        heavy = {"numba", "llvmlite", "sklearn", "dask", "scipy", "pandas", "narwhals", "tqdm"}
        print(heavy & set(sys.modules))
        """
    )
    assert printed == "set()"


def test_the_version_is_the_distributions():
    assert gb.__version__ == importlib.metadata.version("graftboost")


# The built-in split rules are chosen by their parameters, and have no names.
@pytest.mark.parametrize("kind", sorted(set(gb.registry.__all__) - {"split_rules"}))
def test_built_ins_come_through_entry_points(kind):
    registry, declared = getattr(gb.registry, kind), PROJECT["project"]["entry-points"]
    assert set(declared[f"graftboost.{kind}"]) <= set(registry.names())
    for name, target in declared[f"graftboost.{kind}"].items():
        assert registry.get(name).__name__ == target.partition(":")[2]


def test_the_wheel_holds_every_source_file_and_nothing_outside_the_namespace(tmp_path):
    expected = {"graftboost/py.typed"}
    for package, folder in FOLDERS.items():
        shutil.copytree(ROOT / folder, tmp_path / folder)
        sources = [*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("*.toml")]
        files = [path.relative_to(ROOT / folder) for path in sources]
        expected |= {f"{package.replace('.', '/')}/{file.as_posix()}" for file in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
