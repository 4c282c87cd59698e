"""Partial dependence: the mean prediction when every row is given one value of a feature."""

from typing import Any, Literal

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import AutoLocator

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.plot.canvas import GREY, HEIGHT, WIDTH, axes_for, finish, limit, some_of
from graftboost.plot.outputs import Outputs, chosen_outputs, name_outputs
from graftboost.plot.subjects import Subject, subject_of
from graftboost.plot.tables import Column
from graftboost.plot.text import longest_line, percentage, plain, shown

_POINTS, _CATEGORIES = 60, 20
_BINS = 30
_STRIP = 0.14  # The part of the Axes' height that shows the data's distribution
_LETTERS_ACROSS = 70
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def partial_dependence(
    model: Any,
    data: Any,
    feature: int | str,
    *,
    output: Outputs = None,
    scale: Literal["value", "margin"] = "value",
    max_points: int | None = None,
    max_rows: int | None = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean prediction for `data` as one feature is varied, above its distribution.

    Each point is the mean prediction with the feature set to one value in every row. Only values
    that the data holds are tried: all of them if they are few, else some between the 1st and 99th
    percentiles. Missing values, with categories that the model does not know, get a point of their
    own. The grey bars count all the rows of `data`, unweighted. A frame's dates get a date axis.

    Args:
        model: A Learner, a fitted estimator or a Booster.
        data: The rows to average over.
        feature: A name or an index.
        output: An output's index or a list of them. None is all, or the ten that vary most.
        scale: "value" averages predictions, which for any classifier are probabilities, and
            "margin" averages margins.
        max_points: How many values to try. None is 60 numbers, or the 20 commonest categories.
        max_rows: The size of the sample that is averaged, with a Dataset's weights.
        ax: The Axes to draw in; by default, those of a new figure.
    """
    if scale not in ("value", "margin"):
        raise ParameterError(f"'scale' must be 'value' or 'margin'; got {scale!r}.")
    subject = subject_of(model)
    index, table = subject.index_of(feature), subject.table(data)
    column, name = table.column(index), subject.name_of(index)
    if not np.isfinite(column.values).any():
        raise DataError(f"The data has no value of {name!r} that the model knows.")
    is_numeric = column.categories is None
    if max_points is None:
        max_points = _POINTS if is_numeric else _CATEGORIES
    count = limit("max_points", max_points, max(2, table.num_rows), least=2)
    present = column.values[np.isfinite(column.values)]
    tried = (_spaced if is_numeric else _commonest)(present, count)
    grid = np.append(tried, column.values[np.isnan(column.values)][:1])
    sample = table.sample(max_rows)
    means = np.array(
        [subject.mean_prediction(sample.with_value(index, value), scale) for value in grid]
    )
    outputs = chosen_outputs(output, np.ptp(means, axis=0))

    # A new figure grows by what the legend and slanted names take.
    legend = longest_line(subject.output_names) if len(subject.output_names) > 1 else 0
    slanted = 0 if is_numeric else longest_line(shown(column.name_of(code)) for code in grid)
    ax = axes_for(ax, WIDTH + 0.08 * legend + 0.03 * slanted, HEIGHT + 0.05 * slanted)
    ax.autoscale()  # An earlier curve on these Axes fixed their limits and ticks.
    ax.yaxis.set_major_locator(AutoLocator())
    draw = _draw_numbers if is_numeric else _draw_categories
    name_outputs(ax, draw(ax, column, grid, means[:, outputs]), outputs, subject.output_names)
    _make_room_for_strip(ax)
    title = "Partial dependence"
    if not is_numeric:
        title += some_of(len(tried), len(np.unique(present)), "categories")
    return finish(ax, title, shown(name), _meaning(subject, scale), grid="y")


def _meaning(subject: Subject, scale: str) -> str:
    if scale == "margin":
        return "Mean margin"
    if subject.model.task != "classification":
        return "Mean prediction"
    first, *others = subject.output_names
    return "Mean probability" if others else f"Mean probability of {first}"


def _spaced(values: Array, count: int) -> Array:
    """Return the distinct values, or if they are too many, some across the middle 98%."""
    distinct = np.unique(values)
    if len(distinct) <= count:
        return distinct
    # Half of the points are quantiles, and half are evenly spaced.
    dense = np.quantile(values, np.linspace(0.01, 0.99, max(2, count // 2)), method="nearest")
    dense = np.unique(dense) if dense[0] < dense[-1] else distinct[[0, -1]]
    even = np.linspace(float(dense[0]), float(dense[-1]), count - len(dense) + 2)
    return np.union1d(dense, distinct[np.searchsorted(distinct, even)])


def _commonest(codes: Array, count: int) -> Array:
    """Return the commonest codes, in the categories' own order."""
    distinct, counts = np.unique(codes, return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:count]])


def _draw_numbers(ax: Axes, column: Column, grid: Array, means: Array) -> list[Line2D]:
    """Draw (points, outputs) means at a grid of rising values, of which the last may be NaN."""
    values, known = column.values.astype(float), grid[~np.isnan(grid)].astype(float)
    if column.is_date:
        values, known = _on_date_axis(ax, values, known)
    finite, low, high = values[np.isfinite(values)], known[0], known[-1]
    span = high - low or max(1.0, abs(low))
    if len(known) <= _BINS and np.isin(finite, known).all():
        style = "o-" if len(known) > 2 else "o"
        middles, counts = np.unique(finite, return_counts=True)
        width = np.clip(0.8 * np.diff(known).min(initial=span), span / 200, span / 15)
    else:
        style = "-"
        counts, edges = np.histogram(finite, _bin_edges(finite, low, high))
        middles, width = (edges[1:] + edges[:-1]) / 2, 0.92 * (edges[1] - edges[0])
    lines = ax.plot(known, means[: len(known)], style, linewidth=2)
    margin = span * (0.4 if style == "o" else 0.05)
    ax.set_xlim(low - margin, high + margin)
    if style == "o":
        ax.set_xticks(known)
    if len(known) < len(grid):
        absent = np.isnan(values)
        aside = _draw_missing(ax, lines, means[-1], absent.mean())
        middles, counts = np.append(middles, aside), np.append(counts, absent.sum())
    _draw_strip(ax, middles, counts, width)
    return lines


def _on_date_axis(ax: Axes, *seconds: Array) -> list[Array]:
    """Make the x axis one of dates, and return times in its units."""
    untyped: Any = dates
    ax.xaxis.set_major_locator(locator := untyped.AutoDateLocator(maxticks=8))
    ax.xaxis.set_major_formatter(untyped.ConciseDateFormatter(locator))
    epoch = untyped.date2num(np.datetime64("1970-01-01"))
    return [times / dates.SEC_PER_DAY + epoch for times in seconds]


def _draw_missing(ax: Axes, lines: list[Line2D], means: Array, share: float) -> float:
    """Draw the means for a missing value beyond the end of the x axis, and return their place."""
    start, end = ax.get_xlim()
    aside = end + 0.11 * (end - start)
    ax.set_xticks([tick for tick in ax.get_xticks() if start <= tick <= end])
    ax.set_xticks([aside], [f"missing\n{percentage(share)}"], minor=True)
    ax.tick_params(axis="x", which="minor", length=3.5)
    ax.set_xlim(start, aside + 0.08 * (end - start))
    for line, mean in zip(lines, means, strict=True):
        ax.plot(aside, mean, "D", markersize=5, color=line.get_color())
    ax.axvline(end + 0.03 * (end - start), color=GREY, linewidth=0.8, linestyle=":")
    return aside


def _bin_edges(values: Array, low: float, high: float) -> Array:
    """Give whole numbers bins of a whole width, so that each bin spans equally many."""
    if (values == np.round(values)).all():
        step = np.ceil((high - low + 1) / _BINS)
        return np.arange(low - 0.5, high + step, step)
    return np.linspace(low, high, _BINS + 1)


def _draw_categories(ax: Axes, column: Column, codes: Array, means: Array) -> list[Line2D]:
    """Draw (points, outputs) means for some codes, of which the last may be NaN."""
    places, outputs = np.arange(len(codes)), means.shape[1]
    shifts = (np.arange(outputs) - (outputs - 1) / 2) * min(0.12, 0.7 / outputs)
    lines = ax.plot(places[:, None] + shifts, means, "o")
    shares = np.array(
        [
            np.mean(np.isnan(column.values) if np.isnan(code) else column.values == code)
            for code in codes
        ]
    )
    where = ax.get_xaxis_transform()
    for place, top in enumerate(_draw_strip(ax, places, shares, 0.7)):
        share = percentage(shares[place])
        ax.text(place, top + 0.01, share, transform=where, ha="center", size="x-small")
    names = [shown(column.name_of(code)) for code in codes]
    is_crowded = (longest_line(names) + 1) * len(names) > _LETTERS_ACROSS
    ax.set_xticks(places, names, **plain(names), **(_SLANT if is_crowded else {}))
    ax.set_xlim(-0.6, len(codes) - 0.4)
    ax.grid(axis="x", color=GREY, alpha=0.12, linewidth=0.6)
    return lines


def _draw_strip(ax: Axes, middles: Array, counts: Array, width: float) -> Array:
    """Draw bars along the foot of the Axes, and return their heights as fractions of the Axes'."""
    heights: Array = _STRIP * counts / counts.max()
    limits, where = ax.get_ylim(), ax.get_xaxis_transform()
    ax.bar(middles, heights, width, transform=where, color=GREY, alpha=0.45, linewidth=0)
    ax.set_ylim(limits)
    return heights


def _make_room_for_strip(ax: Axes) -> None:
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    ax.set_yticks(ticks)  # Beside the strip, numbers would be read as its scale.
    room = _STRIP + 0.06
    ax.set_ylim(low - (high - low) * room / (1 - room), high)
