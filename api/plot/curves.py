"""Learning curves."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from graftboost.core.base.errors import ParameterError
from graftboost.plot.canvas import GREY, add_legend, axes_for, finish
from graftboost.plot.subjects import Subject, subject_of
from graftboost.plot.text import shown


def learning_curves(model: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each evaluation set's score after each round of the latest fit, and mark the best.

    After early stopping, the legend gives each set's score at the best round. A model that was
    loaded from a file has no scores, and after a resumed fit the axis counts that fit's rounds
    alone. A Graft estimator without `X_val` shows the run that chose its rounds, whose best round
    is not `n_estimators_`; with fixed rounds it has no curves.

    Args:
        model: A model, or the scores by set and metric, such as XGBoost's `evals_result`.
        metric: By default the last one, which early stopping watches.
        ax: The Axes to draw in; by default, those of a new figure.
    """
    subject = None if isinstance(model, Mapping) else subject_of(model)
    history = model if subject is None else subject.history
    if not all(isinstance(scores, Mapping) for scores in history.values()):
        raise ParameterError("Scores must be by set and metric, as in {'valid': {'auc': [...]}}.")
    metrics = list({name: None for scores in history.values() for name in scores})
    if not metrics:
        raise ParameterError(
            "The model has no scores to draw. They come from a fit with evaluation sets, "
            "as in fit(train, evals={'valid': valid}), and model files do not keep them. "
            "After graftboost.xgboost.train, pass its evals_result."
        )
    metric = metrics[-1] if metric is None else metric
    if metric not in metrics:
        raise ParameterError(f"'metric' must be one of {metrics}; got {metric!r}.")
    curves = {name: scores[metric] for name, scores in history.items() if metric in scores}
    rounds = max(map(len, curves.values()))

    ax = axes_for(ax)
    lines = [ax.plot(curve, marker="o" if rounds == 1 else "")[0] for curve in curves.values()]
    labels = [shown(name) for name in curves]
    is_whole = subject is None or subject.model.num_rounds == rounds
    if subject and (best := _best_round(subject)) is not None:
        place, index = best
        lines.append(ax.axvline(place, color=GREY, linestyle="--", linewidth=1))
        labels = [
            f"{label}: {curve[place]:.4g}" if place < len(curve) else label
            for label, curve in zip(labels, curves.values(), strict=True)
        ]
        labels.append(f"best round: {index}")
        is_whole = place == index
    add_legend(ax, lines, labels)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    xlabel = "Round" if is_whole else "Round of the latest fit"
    return finish(ax, "Learning curves", xlabel, shown(metric), grid="y")


def _best_round(subject: Subject) -> tuple[int, int] | None:
    """Return the best round's place in the curves and its index, which differ after resuming."""
    notes, chosen = subject.model.learner.attributes, subject.model.validation_scores
    if "best_iteration" in notes and "best_score" in notes:
        index, score = int(notes["best_iteration"]), float(notes["best_score"])
    elif chosen:  # The rounds were chosen by an earlier fit, on part of the rows.
        index, score = None, list(chosen.values())[-1]
    else:
        return None
    curves = [list(curve) for scores in subject.history.values() for curve in scores.values()]
    if index is not None and any(curve[index : index + 1] == [score] for curve in curves):
        return index, index
    place = next((curve.index(score) for curve in reversed(curves) if score in curve), None)
    if place is None and index is None:  # The score is an average's, and the curves its pilot's.
        metric = [*subject.model.learner.metrics.values()][-1]
        place = curves[-1].index((max if metric.higher_is_better else min)(curves[-1]))
    return None if place is None else (place, place if index is None else index)
