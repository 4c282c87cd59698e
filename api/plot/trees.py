"""A tree, drawn from left to right so that its labels stack and a deep one still fits a page."""

import itertools
import json
import numbers
import sys
from typing import Any

import attrs
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from graftboost.core.base.errors import ParameterError
from graftboost.core.model.tree import Forest
from graftboost.plot.canvas import GREY, axes_for, limit
from graftboost.plot.subjects import Subject, subject_of
from graftboost.plot.text import plain
from graftboost.plot.tree_labels import Box, Node, boxes_of

# Lengths are in points, at the full size of the letters.
_LETTERS, _SMALL_LETTERS = 9.0, 7.5
_LINE_HEIGHT, _PADDING, _ROW_GAP, _ELBOW = 11.5, 3.5, 7.0, 8.0
_SHARE_WIDTH = 34.0
_MOST_STRETCH = 2.0  # The most that row spacing grows to fill Axes taller than the tree
_SHADES = matplotlib.colormaps["RdBu_r"]


@attrs.frozen
class _Layout:
    """Each box's left edge, middle height and width. Heights are measured from the top down."""

    places: dict[Box, tuple[float, float, float]]
    elbows: list[float]  # For each depth, where the edges to its children turn
    width: float
    height: float


def tree(
    model: Any,
    index: int = 0,
    *,
    max_depth: int | None = 4,
    max_categories: int | None = 8,
    ax: Axes | None = None,
) -> Axes:
    """Draw one tree, without Graphviz. A linear model is refused.

    The root is on the left. The edge marked `missing` is the one that missing values and unknown
    categories take. A leaf shows what it adds to the margin, with the learning rate and any `dart`
    weight applied, and beside it its share of the cover. Thresholds are exact, and leaves are
    rounded. A threshold on a column that held dates in training is shown as a date, in UTC if they
    had a zone.

    Args:
        model: A Learner, a fitted estimator or a Booster.
        index: The tree's place in `dump`; negative ones count from the end.
        max_depth: The splits to follow from the root. A dashed box sums up the leaves beyond.
        max_categories: The categories to name at a split; the rest are counted.
        ax: The Axes to draw in. The letters shrink to fit, so give their figure its size first. By
            default, a new figure is sized to the tree.
    """
    subject = subject_of(model)
    root, title = _read_tree(subject, index)
    depth = limit("max_depth", max_depth, sys.maxsize)
    listed = limit("max_categories", max_categories, sys.maxsize)
    boxes = boxes_of(root, depth, listed, set(map(subject.name_of, subject.known_dates)))
    properties = plain([title, *(box.text for box in boxes)])
    layout = _lay_out(boxes, FontProperties(family=properties["fontfamily"], size=_LETTERS))

    is_ours = ax is None
    ax = axes_for(ax, max(4.5, layout.width / 72 + 0.15), layout.height / 72 + 0.75)
    ax.set_axis_off()
    ax.set_title(title, **properties)
    note = "Leaves add to the margin; percentages are of the cover."
    ax.annotate(
        note, (0.5, 0), (0, -4), "axes fraction", "offset points",
        ha="center", va="top", size=_SMALL_LETTERS, color=GREY,
    )  # fmt: skip
    if is_ours:
        ax.figure.figure.draw_without_rendering()  # So that the Axes have their final size.
    across, down = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    scale = min(1.0, across / layout.width, down / layout.height)
    ax.set_xlim((layout.width - across / scale) / 2, (layout.width + across / scale) / 2)
    rows = max(layout.height, down / scale / _MOST_STRETCH)
    ax.set_ylim((layout.height + rows) / 2, (layout.height - rows) / 2)
    _draw_edges(ax, layout, scale)
    _draw_boxes(ax, layout, scale, properties)
    return ax


def _read_tree(subject: Subject, index: int) -> tuple[Node, str]:
    """Return a tree's dump, and a title that says where in the model it is."""
    forest = subject.model.learner.snapshot().model
    if not isinstance(forest, Forest):
        raise ParameterError("This model has no trees. Plot its importance instead.")
    places = [(at, place) for at, trees in enumerate(forest.rounds) for place in range(len(trees))]
    if not isinstance(index, numbers.Integral) or not -len(places) <= index < len(places):
        raise ParameterError(f"The model has {len(places)} trees, and none at index {index!r}.")
    at, place = places[index]
    title, member = f"Tree {index % len(places)}", forest.rounds[at][place]
    if len(places) > forest.num_rounds:
        title += f": round {at}"
    if member.tree.num_outputs < forest.num_outputs:
        title += ", " + ", ".join(subject.output_names[member.outputs])
    return json.loads(subject.model.learner[at].dump("json", with_stats=True)[place]), title


def _lay_out(boxes: list[Box], font: FontProperties) -> _Layout:
    """Give each depth a column and each leaf a row, with every split between its children."""

    def measure(text: str) -> float:
        sizes = (
            text_to_path.get_text_width_height_descent(line, font, False)
            for line in text.split("\n")
        )
        return 1.04 * max(size[0] for size in sizes)  # Hinting widens letters a little.

    def half_height(box: Box) -> float:
        return ((box.text.count("\n") + 1) * _LINE_HEIGHT + _ROW_GAP) / 2 + _PADDING

    widths = {box: measure(box.text) + 2 * _PADDING for box in boxes}
    levels: list[list[Box]] = [[] for _ in range(1 + max(box.depth for box in boxes))]
    for box in boxes:
        levels[box.depth].append(box)
    lefts, elbows = [_PADDING], []
    for level, following in itertools.pairwise(levels):
        elbows.append(lefts[-1] + max(widths[box] for box in level if box.children) + _ELBOW)
        answers = max(measure(box.answer) for box in following) * _SMALL_LETTERS / _LETTERS
        lefts.append(elbows[-1] + answers + _ELBOW)

    middles, height = {}, 0.0
    path: list[Box] = []
    for box in boxes:
        path[box.depth :] = [box]
        if not box.children:
            # A split lies between two leaves, so this spacing keeps it clear of its neighbours.
            half = max([half_height(box), *(half_height(above) / 2 for above in path)])
            middles[box], height = height + half, height + 2 * half
    for box in reversed(boxes):
        if box.children:
            middles[box] = sum(middles[child] for child in box.children) / 2
    places = {box: (lefts[box.depth], middles[box], widths[box]) for box in boxes}
    width = max(left + across for left, _, across in places.values()) + _SHARE_WIDTH
    return _Layout(places, elbows, width, height)


def _draw_edges(ax: Axes, layout: _Layout, scale: float) -> None:
    for box, (left, middle, width) in layout.places.items():
        for child in box.children:
            elbow, (end, level, _) = layout.elbows[box.depth], layout.places[child]
            across, down = [left + width / 2, elbow, elbow, end], [middle, middle, level, level]
            ax.plot(across, down, color=GREY, linewidth=0.9 * scale)
            size = _SMALL_LETTERS * scale
            ax.text(elbow + 3, level - 0.5, child.answer, size=size, va="bottom", in_layout=False)


def _draw_boxes(ax: Axes, layout: _Layout, scale: float, properties: dict[str, Any]) -> None:
    largest = np.abs([box.value or 0 for box in layout.places]).max() or 1.0
    for box, (left, middle, width) in layout.places.items():
        frame: dict[str, Any] = {
            "boxstyle": f"round,pad={_PADDING / _LETTERS}",
            "facecolor": "#eef0f3" if box.kind == "split" else "white",
            "edgecolor": GREY,
            "linewidth": 0.8 * scale,
            "linestyle": "--" if box.kind == "cut" else "-",
        }
        if box.value is not None:  # Only the pale shades, on which black can be read.
            frame["facecolor"] = _SHADES(0.5 + 0.27 * box.value / largest)
        text = ax.text(left + _PADDING, middle, box.text, color="black", bbox=frame, **properties)
        text.set(size=_LETTERS * scale, va="center", in_layout=False)
        if not box.children:
            share = ax.text(left + width + 4, middle, box.share, size=_SMALL_LETTERS * scale)
            share.set(color=GREY, va="center", in_layout=False)
