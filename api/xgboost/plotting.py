"""XGBoost's plotting functions. matplotlib and graphviz are imported only when they are called."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any

from graftboost.core.base.errors import DataTypeError, ParameterError, warn
from graftboost.core.base.extras import require_extra
from graftboost.xgboost.arguments import keywords_preferred

__all__ = ["plot_importance", "plot_tree", "to_graphviz"]

# The statements of a dot dump. A label's own quotes and line breaks are escaped, so cannot match.
_NODE = re.compile(r'^(    (\d+) \[ label="(?:[^"\\]|\\.)*") \]$', re.MULTILINE | re.DOTALL)
_EDGE = re.compile(r'^(    (\d+) -> \d+ \[label="([a-z, ]+)") color=("#\w+")\]$', re.MULTILINE)
_HEADER = "    graph [ rankdir=TB ]\n"


@keywords_preferred
def plot_importance(
    booster: Any,
    *,
    ax: Any = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: str | os.PathLike[str] = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draw a bar for each score of a Booster, an estimator or a dict, and return the Axes.

    The highest score is at the top.

    Args:
        booster: A Booster, an estimator, or scores by name.
        ax: The Axes to draw in; by default, those of a new figure.
        height: The thickness of a bar.
        xlim: The limits of the scores' axis.
        ylim: The limits of the features' axis.
        title: The title, or None.
        xlabel: The label of the scores' axis, or None.
        ylabel: The label of the features' axis, or None.
        fmap: A file of feature names.
        importance_type: As for `Booster.get_score`.
        max_num_features: How many to show; by default, all.
        grid: Whether to draw a grid.
        show_values: Whether to write each score beside its bar.
        values_format: How to spell that number, `v`.
        **kwargs: Further arguments of `Axes.barh`.
    """
    require_extra("matplotlib", "plot", "Plotting")
    from graftboost.plot.text import escaped, plain

    scores = _scores_of(booster, importance_type, fmap)
    for name, limits in (("xlim", xlim), ("ylim", ylim)):
        if limits is not None and not (isinstance(limits, tuple) and len(limits) == 2):
            raise ParameterError(f"{name} must be a tuple of 2 elements; got {limits!r}.")
    ranked = sorted(scores, key=scores.__getitem__)[-(max_num_features or 0) :]
    names, values = list(map(escaped, ranked)), [scores[name] for name in ranked]
    low, high = 1.1 * min(0, *values), 1.1 * max(0, *values)

    ax = _axes_for(ax)
    ax.barh(range(len(values)), values, height=height, **{"align": "center", **kwargs})
    if show_values:
        gap = min(1, (high - low) / 100)
        for row, value in enumerate(values):
            ax.text(max(0, value) + gap, row, values_format.format(v=value), va="center")
    ax.set_yticks(range(len(names)), names, **plain(names))
    ax.set_xlim(xlim or (low, high if low < high else 1))
    ax.set_ylim(ylim or (-1, len(values)))
    texts = {"title": title, "xlabel": xlabel, "ylabel": ylabel}
    ax.set(**{place: text for place, text in texts.items() if text is not None})
    ax.grid(grid)
    return ax


@keywords_preferred
def to_graphviz(
    booster: Any,
    *,
    fmap: str | os.PathLike[str] = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: dict[str, Any] | None = None,
    leaf_node_params: dict[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Return the tree `tree_idx` of a Booster or an estimator as a `graphviz.Source`.

    Args:
        booster: A Booster or an estimator.
        fmap: A file of feature names.
        num_trees: The deprecated name of `tree_idx`.
        rankdir: The direction of the layout, such as "LR".
        yes_color: As in XGBoost, the colour of the edge that missing values take, whichever its
            answer.
        no_color: The colour of the other edge.
        condition_node_params: Graphviz attributes of the splits.
        leaf_node_params: Graphviz attributes of the leaves.
        with_stats: Whether to show gains and covers.
        tree_idx: The tree's place in the dump.
        **kwargs: Attributes of the graph.
    """
    require_extra("graphviz", "plot", "Drawing a tree with Graphviz")
    import graphviz  # type: ignore[import-untyped]

    if num_trees is not None:
        warn("The `num_trees` parameter is deprecated; use `tree_idx`.", FutureWarning)
        if tree_idx not in (0, num_trees):
            raise ParameterError("Both `num_trees` and `tree_idx` are given, and they differ.")
        tree_idx = num_trees
    dumps = _booster_of(booster).get_dump(fmap=fmap, with_stats=with_stats, dump_format="dot")
    if not -len(dumps) <= tree_idx < len(dumps):
        raise IndexError(f"The model has {len(dumps)} trees, and none at index {tree_idx}.")
    dot = dumps[tree_idx]
    splits = {edge[2] for edge in _EDGE.finditer(dot)}

    def styled_node(node: re.Match[str]) -> str:
        params = condition_node_params if node[2] in splits else leaf_node_params
        return " ".join([node[1], *_attributes(params or {}), "]"])

    def styled_edge(edge: re.Match[str]) -> str:
        color = yes_color if "missing" in edge[3] else no_color
        return f"{edge[1]} color={edge[4] if color is None else _quoted(color)}]"

    settings = _attributes(kwargs if rankdir is None else {**kwargs, "rankdir": rankdir})
    header = _HEADER + "".join(f"    graph [ {setting} ]\n" for setting in settings)
    dot = _EDGE.sub(styled_edge, _NODE.sub(styled_node, dot))
    return graphviz.Source(dot.replace(_HEADER, header, 1))


@keywords_preferred
def plot_tree(
    booster: Any,
    *,
    fmap: str | os.PathLike[str] = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: Any = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Show Graphviz's picture of `to_graphviz`, whose keywords this takes, and return the Axes.

    It needs the program `dot`; `graftboost.plot.tree` does not.

    `ax` is where to draw. `booster`, `fmap`, `num_trees`, `rankdir`, `with_stats`, `tree_idx` and
    `kwargs` go to `to_graphviz`.
    """
    require_extra("matplotlib", "plot", "Plotting")
    from matplotlib.image import imread

    graph = to_graphviz(
        booster,
        fmap=fmap,
        num_trees=num_trees,
        rankdir=rankdir,
        with_stats=with_stats,
        tree_idx=tree_idx,
        **kwargs,
    )
    picture = imread(io.BytesIO(graph.pipe(format="png")))
    ax = _axes_for(ax)
    ax.imshow(picture)
    ax.set_axis_off()
    return ax


def _booster_of(given: Any) -> Any:
    booster = given.get_booster() if hasattr(given, "get_booster") else given
    if not hasattr(booster, "get_dump"):
        raise DataTypeError(f"Expected a Booster or an XGBModel; got {type(given).__name__}.")
    return booster


def _scores_of(given: Any, kind: str, fmap: str | os.PathLike[str]) -> Mapping[Any, float]:
    if not isinstance(given, Mapping):
        given = _booster_of(given).get_score(fmap=fmap, importance_type=kind)
    if not given:
        raise ParameterError("There are no scores to plot. The trees may have no splits.")
    if any(isinstance(score, list) for score in given.values()):
        raise ParameterError(
            "This model has a score for each output; graftboost.plot.importance draws those."
        )
    scores: Mapping[Any, float] = given
    return scores


def _axes_for(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _attributes(params: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_quoted(params[name])}" for name in sorted(params)]


def _quoted(value: Any) -> str:
    """Quote an attribute's value. Its backslashes stay, since Graphviz gives them meanings."""
    return '"' + re.sub(r'(?<!\\)"', r'\\"', str(value)) + '"'
