"""`graftboost inspect` and `graftboost convert`, which need only a model file."""

from pathlib import Path
from typing import Annotated

import typer

from graftboost.cli import options, terminal
from graftboost.core.base.errors import ParameterError
from graftboost.core.learner import model_files

_MOST_CLASSES = 20


def inspect(
    model_file: options.Model,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="The features to list.")] = 10,
) -> None:
    """Describe a model: its task, parameters, scores and top features."""
    from graftboost.auto import AutoModel, uncertainty

    model = AutoModel.load(model_file)
    components = model.learner.components
    facts = {
        "task": model.task,
        "booster": components.booster_name,
        "objective": components.objective_name,
        "rounds": model.num_rounds,
        "features": model.num_features,
        "outputs": len(model.learner.intercept),
    }
    if (classes := model.classes) is not None:
        more = ", ..." if len(classes) > _MOST_CLASSES else ""
        facts["classes"] = ", ".join(map(str, classes[:_MOST_CLASSES])) + more
    terminal.show_section("Model", facts)
    params = {name: value for name, value in sorted(model.params.items()) if name not in facts}
    terminal.show_section("Parameters", params)
    terminal.show_section("Scores on held-out rows", model.validation_scores)
    terminal.say_how_split(uncertainty.validation_of(model))
    terminal.show_top_features(model, top)


def convert(
    model_file: options.Model,
    target: Annotated[
        Path | None,
        typer.Argument(metavar="[OUT]", help="Its end tells the format.", show_default=False),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The same as OUT.")] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="The format, whatever OUT ends in.")
    ] = None,
) -> None:
    """Write any readable model as JSON, UBJSON or ONNX, or in a plugin's format."""
    from graftboost.auto import AutoModel

    if (path := target or out) is None or (target and out):
        raise ParameterError("Name one file to write, as in: graftboost convert old.txt new.json")
    if format is None and model_files.format_for(path) == "ubj" and path.suffix.lower() != ".ubj":
        raise ParameterError(
            "The output must end in .json, .ubj or .onnx, or as a plugin's files do; "
            f"got {path.name!r}."
        )
    options.check_output(path, model_file)
    AutoModel.load(model_file).save(path, format)
    terminal.say(f"Wrote {path}.")
