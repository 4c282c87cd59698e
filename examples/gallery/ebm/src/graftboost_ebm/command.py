"""The subcommand `graftboost plot-ebm`."""

from pathlib import Path

from matplotlib.figure import Figure

import graftboost as gb
from graftboost_ebm import Additive


def plot_ebm(model: Path, image: Path) -> None:
    """Draw what each feature of an additive model adds to the margin."""
    view = gb.Learner.load(model).view()
    if not isinstance(view.model, Additive) or not view.model.num_rounds:
        raise gb.ModelFileError(f"{model} holds no model that the booster 'ebm' has trained.")
    schema, shapes = view.schema, view.model.shapes()
    figure = Figure(figsize=(6, 2.5 * len(shapes)), layout="constrained")
    for at, axes in enumerate(figure.subplots(len(shapes), squeeze=False, sharey=True).flat):
        edges, shape = view.model.edges[at], shapes[at]
        axes.set_title(schema.names[at] if schema.names else f"f{at}", parse_math=False)
        if at in schema.levels:
            names = schema.levels[at].names or ()
            axes.plot(shape[1:], "o")
            axes.set_xticks(range(len(names)), map(str, names), rotation=90, parse_math=False)
        else:  # Each edge is drawn twice, with the values of the bins on its two sides.
            axes.plot(edges.repeat(2), shape[1:].repeat(2, axis=0)[1:-1])
    figure.savefig(image)
