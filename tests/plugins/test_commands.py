"""Subcommands from plugins."""

import os
import re
import sys

import pytest

from graftboost import testing
from graftboost.cli import app, commands

GREET = '''
    import graftboost as gb

    def greet(name: str, times: int = 1):
        """Greet somebody."""
        if name == "nobody":
            raise gb.DataError("Nobody is there.")
        print(f"hello {name}" * times, 1 // times)

    @gb.hookimpl
    def graftboost_commands():
        return {"hooked": greet}
'''
ENTRY = "[graftboost.commands]\n"


@pytest.fixture
def run(capsys):
    return lambda *arguments: (app.run(arguments), "".join(capsys.readouterr()))


def test_a_command_is_listed_at_once_and_imported_when_run(install_plugin, run):
    install_plugin("greeter", ENTRY + "greet = greeter:greet", GREET)
    listed = re.findall(r"^  (\w+)  +(.*)", run("--help")[1], re.MULTILINE)
    assert {name for name, _ in listed} == {*commands.BUILT_IN, "greet"}
    assert ("greet", "From the plugin greeter.") in listed
    assert run("train", "--help")[0] == 0
    assert "greeter" not in sys.modules
    assert run("greet", "you", "--times", "2") == (0, "hello youhello you 0\n")
    assert "Greet somebody." in run("greet", "--help")[1]
    assert "greet: command from greeter\nGreet somebody." in run("plugins", "show", "greet")[1]
    assert run("greet", "nobody") == (1, "error: Nobody is there.\n")
    assert "in the command 'greet' from greeter" in run("greet", "you", "--times", "0")[1]


def test_a_hook_adds_commands(install_plugin, run):
    install_plugin("greeter", "[graftboost]\ngreeter = greeter", GREET)
    assert run("hooked", "you") == (0, "hello you 1\n")


def test_faulty_commands_harm_no_other(install_plugin, run):
    entries = "greet = {0}:greet\ntwice = {0}:greet\nplugins = {0}:greet\nmodule = {0}"
    install_plugin("greeter", ENTRY + entries.format("greeter"), GREET)
    broken = "twice = broken:f\nexits = broken:f\n[graftboost]\nbroken = broken"
    install_plugin("broken", ENTRY + broken, "raise SystemExit('no licence')")
    assert run("--help")[0] == run("greet", "you")[0] == 0
    listing = run("plugins", "list")[1]
    assert re.search(r"command +plugins +greeter +failed: .* built-in", listing)
    assert re.search(r"command +greet +greeter +ok", listing)
    for name, cause in {
        "twice": "claimed by (greeter and broken|broken and greeter)",
        "exits": "'exits' from broken failed to load: .*no licence",
        "module": "'module' from greeter must be a function",
        "lost": "failed to load: broken: .*no licence",
    }.items():
        status, printed = run(name)
        assert status == 1, printed
        assert re.search(cause, printed)


def test_check_command_returns_the_output_and_names_each_fault(install_plugin, monkeypatch):
    source = GREET + "\n    def odd(table: str):\n        pass\n"
    install_plugin("greeter", ENTRY + "greet = greeter:greet\nodd = greeter:odd", source)
    monkeypatch.setenv("PYTHONPATH", sys.path[0], prepend=os.pathsep)
    assert testing.check_command("greet", ["you"], skip=["help"]) == "hello you 1\n"
    faults = r"(?s)\[loading\] .* docstring.*\[running\] .* exits with 2: .*'table'"
    with pytest.raises(AssertionError, match=faults):
        testing.check_command("odd", [], skip=["help"])
    with pytest.raises(AssertionError, match=r"\[help\] .*No such command"):
        testing.check_command("absent", [], skip=["loading", "running"])
