"""`graftboost plugins`. The packages that it writes are tested in tests/plugins/."""

import re

import pytest
from typer.testing import CliRunner

import graftboost as gb
from graftboost.cli.plugins import app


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


def test_an_unknown_kind_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gb.ParameterError, match="Did you mean 'metric'"):
        run("new", "mine", "--kind", "metrics")
    assert not list(tmp_path.iterdir())
