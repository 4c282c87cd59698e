"""`graftboost convert`."""

from pathlib import Path
from typing import Annotated

import typer

from graftboost.cli import options, terminal
from graftboost.core.base.errors import ParameterError
from graftboost.core.learner import Learner


def convert(
    model_file: options.Model,
    target: Annotated[
        Path | None,
        typer.Argument(metavar="[OUT]", help="A .json or .ubj file.", show_default=False),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The same as OUT.")] = None,
) -> None:
    """Write any readable model as JSON or UBJSON."""
    if (path := target or out) is None or (target and out):
        raise ParameterError("Name one file to write, as in: graftboost convert old.txt new.json")
    if path.suffix.lower() not in (".json", ".ubj"):
        raise ParameterError(f"The output must end in .json or .ubj; got {path.name!r}.")
    options.check_output(path, model_file)
    Learner.load(model_file).save(path)
    terminal.say(f"Wrote {path}.")
