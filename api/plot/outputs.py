"""Choosing among a model's outputs, and telling them apart."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.plot.canvas import add_legend

Outputs = int | Sequence[int] | None

_COLOURS = 10  # In matplotlib's usual cycle


def checked_output(output: Any, count: int) -> int:
    if not isinstance(output, numbers.Integral) or not 0 <= int(output) < count:
        raise ParameterError(f"'output' must be an integer from 0 to {count - 1}; got {output!r}.")
    return int(output)


def chosen_outputs(output: Outputs, effects: Array) -> list[int]:
    """Return the outputs asked for, or else as many as there are colours, by largest effect."""
    if output is None:
        return sorted(np.argsort(-effects, kind="stable")[:_COLOURS].tolist())
    listed = np.ravel(output).tolist() or [output]
    return [checked_output(one, len(effects)) for one in listed]


def name_outputs(
    ax: Axes, handles: Sequence[Artist], outputs: Sequence[int], names: Sequence[str]
) -> None:
    """Put a legend beside the Axes, unless the model has just one output."""
    if len(names) > 1:
        title = f"{len(outputs)} of {len(names)}" if len(outputs) < len(names) else None
        labels = [names[output] for output in outputs]
        add_legend(ax, handles, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1))
