"""`graftboost inspect`."""

from typing import Annotated

import typer

from graftboost.cli import options, terminal

_MOST_CLASSES = 20


def inspect(
    model_file: options.Model,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="The features to list.")] = 10,
) -> None:
    """Describe a model: its task, parameters, scores and top features."""
    from graftboost.auto import AutoModel
    from graftboost.core.learner.wiring import wire

    model = AutoModel.load(model_file)
    components = wire({**model.params, "verbosity": 0})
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
    terminal.show_top_features(model, top)
