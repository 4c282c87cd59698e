"""The packages that are offered as models for one's own: the gallery and the templates."""

import ast
import importlib
import os
import re
import shutil
import subprocess
import sys

import pytest

from graftboost.cli import scaffold
from graftboost.cli.app import run
from support import ROOT

GALLERY = sorted(path.parent for path in ROOT.glob("examples/gallery/*/pyproject.toml"))
TEMPLATES = sorted(path.parent for path in ROOT.glob("api/cli/templates/*/entry-points.toml"))
PUBLIC = ["graftboost", *(f"graftboost.{it}" for it in ("extend", "formula", "kernels", "testing"))]
MOST_LINES = 100


def by_name(folder):
    return folder.name


def test_all_packages_install_and_pass_their_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["plugins", "new", "My-loss"]) == 0
    for kind in {*scaffold.kinds()} - {"default"}:
        assert run(["plugins", "new", f"new-{kind}", "--kind", kind]) == 0
    for folder in GALLERY:  # Copies, since building writes into the source.
        shutil.copytree(folder, folder.name, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    packages = [f"./{folder}" for folder in sorted(os.listdir())]
    assert len(packages) == len(GALLERY) + len(TEMPLATES)

    pip = ["pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", *pip, "--target", "site", *packages], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    tests = [f"{package}/tests" for package in packages]
    options = ["-q", "--import-mode=importlib", "--rootdir=.", "--durations=5"]
    subprocess.run([sys.executable, "-m", "pytest", *options, *tests], check=True)


@pytest.mark.parametrize("folder", GALLERY, ids=by_name)
def test_a_gallery_package_is_short_and_listed(folder):
    modules = [path for path in sources(folder) if "tests" not in path.relative_to(folder).parts]
    assert 0 < sum(lines_of_code(path.read_text("utf-8")) for path in modules) <= MOST_LINES
    assert list(folder.glob("tests/test_*.py"))
    assert f"]({folder.name}/README.md)" in (folder.parent / "README.md").read_text("utf-8")


@pytest.mark.parametrize("folder", [*GALLERY, *TEMPLATES], ids=by_name)
def test_a_package_uses_public_names_alone(folder):
    used = {name for path in sources(folder) for name in names_from_graftboost(path)}
    assert used
    for name in used - {*PUBLIC}:
        module, _, member = name.rpartition(".")
        assert module in PUBLIC, name
        assert member in importlib.import_module(module).__all__, name


def test_lines_of_code_leave_out_only_blanks_comments_and_docstrings():
    text = '"""Doc."""\n\n# Why\ndef f():\n    """More\n    doc."""\n    return """a\nb"""  # So\n'
    assert lines_of_code(text) == 3


def sources(folder):
    return [path for path in folder.rglob("*.py") if "build" not in path.relative_to(folder).parts]


def lines_of_code(text):
    docstrings = {
        line
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for line in range(node.lineno, node.end_lineno + 1)
    }
    return sum(
        number not in docstrings and line.strip()[:1] not in ("", "#")
        for number, line in enumerate(text.splitlines(), 1)
    )


def names_from_graftboost(path):
    """Return the dotted names that a file imports, or reads from a public module."""
    nodes, imported = list(ast.walk(ast.parse(path.read_text("utf-8")))), {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {item.asname or item.name: prefix + item.name for item in node.names}
    used = [*imported.values()]
    for node in nodes:
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            assert owner == "self" or not re.match("_[a-z]", node.attr), (path, node.attr)
            if imported.get(owner) in PUBLIC:
                used.append(f"{imported[owner]}.{node.attr}")
    return {name for name in used if name.partition(".")[0] == "graftboost"}
