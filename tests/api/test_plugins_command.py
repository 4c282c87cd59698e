"""`graftboost plugins`, and the packages that are offered as models for one's own."""

import ast
import importlib
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import graftboost as gb
from graftboost.cli.plugins import app
from support import ROOT

PUBLIC = ["graftboost", "graftboost.extend", "graftboost.formula", "graftboost.testing"]


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_list_has_every_component():
    rows = [line.split() for line in run("list").splitlines()]
    for kind in gb.registry.__all__:
        for name in getattr(gb.registry, kind).names():
            assert [kind[:-1], name, "graftboost", "ok"] in rows


def test_show_has_the_parameters_of_groups_too():
    assert re.search(r"\neta, learning_rate +0.3 +a finite number >= 0 +The", run("show", "hist"))
    assert "no parameters" in run("show", "rmse")
    with pytest.raises(gb.PluginError, match="Did you mean 'hist'"):
        run("show", "hisst")


def test_a_new_package_installs_and_passes_its_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("new", "My-loss")
    assert_public(tmp_path / "My-loss")
    pip = ["pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", *pip, "./My-loss"], check=True)
    environment = {**os.environ, "PYTHONPATH": "site"}
    subprocess.run([sys.executable, "-m", "pytest", "My-loss"], check=True, env=environment)


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken", "exists"), ("a/b", "cannot name"), ("1st", "cannot name"), ("json", "module named")],
)
def test_a_bad_name_writes_nothing(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    with pytest.raises(gb.ParameterError, match=message):
        run("new", name)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]


def test_the_example_uses_public_names_alone():
    assert_public(ROOT / "examples" / "extension")


def assert_public(folder):
    used = []
    for file in folder.rglob("*.py"):
        aliases = {}
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                aliases |= {item.asname or item.name: prefix + item.name for item in node.names}
            elif isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                assert owner == "self" or not node.attr.startswith("_"), (file, node.attr)
                used += [f"{aliases[owner]}.{node.attr}"] if owner in aliases else []
        used += aliases.values()
    ours = {name for name in used if name.partition(".")[0] == "graftboost"}
    exported = {f"{at}.{name}" for at in PUBLIC for name in importlib.import_module(at).__all__}
    assert "graftboost.parameter" in ours
    assert ours <= {*PUBLIC, *exported}
