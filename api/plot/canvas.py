"""The Axes, labels and legends that the plots share, and the checks of their arguments."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from graftboost.core.base.errors import ParameterError
from graftboost.plot.text import longest_line, plain

GREY = "#8c8c8c"
WIDTH = 7.0  # Inches
HEIGHT = 4.2

_MOST_INCHES = 100.0


def axes_for(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """Return the caller's Axes, or those of a new figure of that many inches."""
    if ax is None:
        from matplotlib import pyplot  # Imported late, because it picks a backend.

        size = (min(width, _MOST_INCHES), min(height, _MOST_INCHES))
        return pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ParameterError(f"'ax' must be one matplotlib Axes; got {type(ax).__name__}.")
    return ax


def axes_with_rows(ax: Axes | None, names: Sequence[str], inches: float) -> Axes:
    """Return Axes with a named row at each of 0, 1, 2, ... from the top down."""
    lines = max(name.count("\n") + 1 for name in names)
    height = 1.2 + max(4, len(names)) * max(inches, 0.17 * lines)
    ax = axes_for(ax, max(WIDTH, 5 + 0.08 * longest_line(names)), height)
    ax.set_yticks(range(len(names)), names, **plain(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def finish(ax: Axes, title: str, xlabel: str, ylabel: str, grid: Literal["x", "y"]) -> Axes:
    """Label the Axes, and leave them a light grid and no box."""
    properties = plain([title, xlabel, ylabel])
    ax.set_title(title, **properties)
    ax.set_xlabel(xlabel, **properties)
    ax.set_ylabel(ylabel, **properties)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **place: Any) -> None:
    # The labels go in afterwards, since older versions drop those that begin with "_".
    legend = ax.legend(handles, ["label"] * len(handles), edgecolor="none", framealpha=0.9, **place)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **plain([label]))


def limit(argument: str, value: int | None, unlimited: int, least: int = 1) -> int:
    """Check an argument such as `max_rows`, and return how many of `unlimited` it allows."""
    if value is None:
        return unlimited
    if not isinstance(value, numbers.Integral) or value < least:
        raise ParameterError(f"{argument!r} must be None or an integer >= {least}; got {value!r}.")
    return min(int(value), unlimited)


def some_of(shown: int, total: int, things: str) -> str:
    """Return the end of a title, saying how many items are shown if not all are."""
    return f" (top {shown} of {total:,} {things})" if shown < total else ""
