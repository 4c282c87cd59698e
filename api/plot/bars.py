"""Feature importance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from graftboost.core.base.errors import ParameterError
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.tree import Forest
from graftboost.plot.canvas import GREY, axes_with_rows, finish, limit, some_of
from graftboost.plot.outputs import Outputs, chosen_outputs, name_outputs
from graftboost.plot.subjects import subject_of
from graftboost.plot.text import number, shown

_MEANINGS = {
    (Forest, None): "Mean gain of a split",
    (Forest, "gain"): "Mean gain of a split",
    (Forest, "total_gain"): "Total gain",
    (Forest, "cover"): "Mean cover of a split",
    (Forest, "total_cover"): "Total cover",
    (Forest, "weight"): "Number of splits",
    (LinearModel, None): "Coefficient",
    (LinearModel, "weight"): "Coefficient",
}
_BARS_HEIGHT = 0.72  # As a fraction of a row's height


def importance(
    model: Any,
    kind: str | None = None,
    *,
    max_features: int | None = 20,
    output: Outputs = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the model's `importance(kind)` as bars, the largest first.

    Coefficients keep their signs, are ranked by size, and depend on their features' units.

    Args:
        model: A Learner, a fitted estimator or a Booster.
        kind: As for `Learner.importance`. By default, mean gain or a linear model's coefficients.
        max_features: How many features to show.
        output: For a linear model, an output's index or a list of them; each has its own bars.
        ax: The Axes to draw in; by default, those of a new figure.
    """
    subject = subject_of(model)
    snapshot, scores = subject.model.learner.snapshot(), subject.model.importance(kind)
    if scores.ndim == 1 and snapshot.num_outputs > 1 and output is not None:
        raise ParameterError("This model's importance covers all outputs; leave out 'output'.")
    scores = scores.reshape(len(scores), -1)
    outputs = chosen_outputs(output, np.abs(scores).sum(axis=0))
    order = np.argsort(-np.abs(scores[:, outputs]).sum(axis=1), kind="stable")
    top = order[: limit("max_features", max_features, len(order))]

    names = [shown(subject.name_of(feature)) for feature in top]
    ax = axes_with_rows(ax, names, max(0.27, 0.15 * len(outputs)))
    height, groups = _BARS_HEIGHT / len(outputs), []
    for place, chosen in enumerate(outputs):
        middles = np.arange(len(top)) + (place + 0.5) * height - _BARS_HEIGHT / 2
        bars = ax.barh(middles, scores[top, chosen], height, color=f"C{place}")
        size = "small" if len(outputs) == 1 else "x-small"
        ax.bar_label(bars, [number(score) for score in scores[top, chosen]], padding=3, size=size)
        groups.append(bars[0])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.xaxis.set_major_formatter(lambda score, _: number(score))
    ax.margins(x=0.14)  # Room for the numbers beside the bars
    if scores.shape[1] > 1:
        name_outputs(ax, groups, outputs, subject.output_names)
    title = "Feature importance" + some_of(len(top), len(order), "features")
    meaning = _MEANINGS.get((type(snapshot.model), kind), kind or "Importance")
    return finish(ax, title, meaning, "", grid="x")
