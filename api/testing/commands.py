"""The checks of a subcommand, which run it in another process as its users would."""

import subprocess
import sys
from collections.abc import Sequence

import attrs

from graftboost.testing.case import require


@attrs.define
class CommandCase:
    name: str
    arguments: Sequence[object]
    printed: str = ""


def check_loading(case: CommandCase) -> None:
    _, found, rest = _output("plugins", "show", case.name).partition(f"{case.name}: command from")
    require(found, f"No installed plugin has a command {case.name!r}.")
    require(rest.splitlines()[1], "Its function needs a docstring, which becomes its help.")


def check_help(case: CommandCase) -> None:
    _output(case.name, "--help")


def check_running(case: CommandCase) -> None:
    case.printed = _output(case.name, *case.arguments)


def _output(*arguments: object) -> str:
    words = ["graftboost", *map(str, arguments)]
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    fault = f"`{' '.join(words)}` exits with {done.returncode}: {done.stderr.strip()}"
    require(done.returncode == 0, fault)
    return done.stdout


CHECKS = {"loading": check_loading, "help": check_help, "running": check_running}
