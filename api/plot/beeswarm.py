"""The SHAP summary: a swarm of rows for each feature."""

import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D

from graftboost.core.base.arrays import Array
from graftboost.plot.canvas import GREY, add_legend, axes_with_rows, finish, limit, some_of
from graftboost.plot.outputs import checked_output
from graftboost.plot.subjects import Subject, subject_of
from graftboost.plot.tables import Column, Table
from graftboost.plot.text import shown

_SCALE = LinearSegmentedColormap.from_list("value", ["#1e88e5", "#8e4bb8", "#f5254f"])
_MISSING, _CATEGORY = "#b0b0b0", "#1b9e8a"
_BLOCK_CELLS = 1 << 24
_STACKS = 120  # Bins along the x axis. The dots in one are spread out vertically.
_REACH = 0.4  # The largest vertical offset, as a fraction of a row's height


def shap_summary(
    model: Any,
    data: Any,
    *,
    output: int = 0,
    max_features: int | None = 15,
    max_rows: int | None = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot for each row and feature at its SHAP value, coloured by the feature's value.

    Colours run from a feature's 5th percentile to its 95th. Categories have no order, so they are
    all green; missing values are grey. Each row is one dot, and rows of weight 0 are left out.

    Args:
        model: A Learner, a fitted estimator or a Booster.
        data: The rows to explain.
        output: The index of the output or class. Two classes have one, the margin of the second.
        max_features: How many features to show, by mean absolute SHAP value.
        max_rows: Larger data is sampled, in the same way every time.
        ax: The Axes to draw in; by default, those of a new figure.
    """
    subject = subject_of(model)
    output = checked_output(output, len(subject.output_names))
    count = limit("max_features", max_features, subject.model.num_features)
    table = subject.table(data).sample(max_rows)
    top, values = _largest_values(subject, table, output, count)
    columns = [table.column(feature) for feature in top]

    ax = axes_with_rows(ax, [shown(subject.name_of(feature)) for feature in top], 0.38)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    # Sorted data would otherwise have one colour painted over the others.
    order = np.random.default_rng(0).permutation(table.num_rows)
    width = (np.ptp(values[np.isfinite(values)]) or 1.0) / _STACKS
    for row, column in enumerate(columns):
        across = values[order, row]
        heights, colours = row + _spread(across, width), _colours(column)[order]
        ax.scatter(across, heights, s=11, c=colours, linewidths=0, alpha=0.85, zorder=2)
    _explain_colours(ax, columns)
    title = "SHAP values" + some_of(count, subject.model.num_features, "features")
    is_named = len(subject.output_names) > 1 or subject.model.classes is not None
    whose = f" of {subject.output_names[output]}" if is_named else ""
    return finish(ax, title, f"Effect on the margin{whose}", "", grid="y")


def _largest_values(subject: Subject, table: Table, output: int, count: int) -> tuple[Array, Array]:
    """Return the features that matter most and their (rows, count) SHAP values.

    Wide data is explained twice, a block at a time, rather than held whole.
    """
    step = max(1, _BLOCK_CELLS // (subject.model.learner.num_features * len(subject.output_names)))
    starts = range(0, table.num_rows, step)

    @functools.lru_cache(maxsize=1)
    def explain(start: int) -> Array:
        block = table.take(np.arange(table.num_rows)[start : start + step])
        return subject.contributions(block)[:, output]

    sizes = np.sum([np.abs(explain(start)).sum(axis=0, dtype=float) for start in starts], axis=0)
    top = np.argsort(-sizes, kind="stable")[:count]
    return top, np.concatenate([explain(start)[:, top] for start in starts])


def _spread(values: Array, width: float) -> Array:
    """Return vertical offsets that pile close values on either side of a line."""
    stacks = np.round(values / width)
    order = np.argsort(stacks, kind="stable")
    ranks = np.empty(len(values))
    ranks[order] = np.arange(len(values)) - np.searchsorted(stacks[order], stacks[order])
    layers = np.ceil(ranks / 2) * np.where(ranks % 2, 1, -1)
    return np.asarray(layers * _REACH / max(8, np.abs(layers).max()))


def _colours(column: Column) -> Array:
    """Return (rows, 4) colours. The scale spans the middle 90% of values, and clips outliers."""
    values = column.values.astype(float)
    colours = np.tile(to_rgba(_CATEGORY), (len(values), 1))
    if column.categories is None:
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = np.percentile(finite, [5, 95])
        if low == high:
            low, high = finite.min(), finite.max()
        places = (values - low) / (high - low) if low < high else np.full(len(values), 0.5)
        colours = _SCALE(np.clip(places, 0, 1))
    colours[np.isnan(values)] = to_rgba(_MISSING)
    return colours


def _explain_colours(ax: Axes, columns: list[Column]) -> None:
    keys = {}
    if any(column.categories is not None for column in columns):
        keys["categorical"] = _CATEGORY
    if any(np.isnan(column.values).any() for column in columns):
        keys["missing"] = _MISSING
    if keys:
        dots = [Line2D([], [], color=key, marker="o", ms=4, linestyle="") for key in keys.values()]
        add_legend(ax, dots, list(keys), loc="lower right", fontsize="small", handletextpad=0)
    if any(column.categories is None for column in columns):
        bar = ax.figure.colorbar(ScalarMappable(cmap=_SCALE), ax=ax, aspect=40, pad=0.02)
        bar.set_ticks([0, 1], labels=["Low", "High"])
        bar.set_label("Feature value", labelpad=-14)
        bar.ax.tick_params(length=0)
        bar.ax.spines[:].set_visible(False)
