"""Dumps, scores and tables of a model's trees."""

import copy
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataError, ModelFileError, ParameterError
from graftboost.core.learner import Learner
from graftboost.core.model.tree import Forest, Member

FeatureMap = str | os.PathLike[str]

_COLUMNS = {
    **dict.fromkeys(["Tree", "Target", "Node"], "Int64"),
    **{"ID": "string", "Feature": "string", "Split": "Float64"},
    **dict.fromkeys(["Yes", "No", "Missing"], "string"),
    **{"Gain": "Float64", "Cover": "Float64", "Category": "object"},
}


def labelled(learner: Learner, fmap: FeatureMap) -> Learner:
    """Return a Learner that names features as a feature map does, and categories by their codes."""
    snapshot = learner.snapshot()
    levels = {at: attrs.evolve(known, names=None) for at, known in snapshot.schema.levels.items()}
    schema = attrs.evolve(snapshot.schema, levels=levels)
    if os.fspath(fmap):
        schema = attrs.evolve(schema, names=_mapped_names(fmap, schema.num_features))
    return copy.copy(learner).restore(attrs.evolve(snapshot, schema=schema))


def write_dump(parts: list[str], target: Any, format: str) -> None:
    if format == "json":
        text = "[\n" + ",\n".join(parts) + "\n]"
    else:
        text = "".join(f"booster[{index}]:\n{part}" for index, part in enumerate(parts))
    if isinstance(target, str | os.PathLike):
        with replacing(Path(target).expanduser()) as file:
            file.write(text.encode())
    else:
        target.write(text)


def scores(learner: Learner, kind: str) -> dict[str, Any]:
    """Return each coefficient of a linear model, or a score for each feature that trees use."""
    values = learner.importance(kind)
    is_listed = np.ones(len(values), bool)
    if isinstance(learner.snapshot().model, Forest):
        is_listed = learner.importance("weight") > 0
    named = zip(_names(learner), values.tolist(), is_listed, strict=True)
    return {name: value for name, value, listed in named if listed}


def node_table(learner: Learner) -> Any:
    """Return a pandas frame with a row for each node, and for each output of a vector leaf."""
    try:
        import pandas  # type: ignore[import-untyped,unused-ignore]
    except ImportError as error:
        raise ImportError("trees_to_dataframe needs pandas.") from error
    trees = zip(_members(learner), learner.dump("json", with_stats=True), strict=True)
    rows = [
        row
        for index, (member, text) in enumerate(trees)
        for node in sorted(_nodes(text), key=lambda node: node["nodeid"])
        for row in _rows(index, member, node)
    ]
    return pandas.DataFrame(
        {
            name: pandas.Series([row.get(name) for row in rows], dtype=dtype)
            for name, dtype in _COLUMNS.items()
        }
    )


def split_histogram(learner: Learner, feature: str, bins: int | None) -> Array:
    """Return the upper edge and the count of each bin that holds some of a feature's thresholds."""
    names, members = _names(learner), _members(learner)
    place = names.index(feature) if feature in names else None
    if place in learner.snapshot().schema.levels:
        raise DataError(f"{feature!r} is categorical, and so doesn't have thresholds to count.")
    of_trees = [
        np.where(np.isnan(tree.wide_threshold), tree.threshold, tree.wide_threshold)[
            (tree.feature == place) & (tree.left >= 0)
        ]
        for tree in (member.tree for member in members)
    ]
    thresholds = np.concatenate([np.empty(0), *of_trees])
    thresholds = thresholds[np.isfinite(thresholds)]  # Others only split off missing values.
    distinct = len(np.unique(thresholds))
    count = distinct if bins is None else min(distinct, bins)
    counts, edges = np.histogram(thresholds, max(1, count))
    return np.column_stack([edges[1:], counts])[counts > 0]


def _names(learner: Learner) -> list[str]:
    return list(learner.feature_names or (f"f{at}" for at in range(learner.num_features)))


def _members(learner: Learner) -> list[Member]:
    forest = learner.snapshot().model
    if not isinstance(forest, Forest):
        raise ParameterError("This method is not defined for a Booster that has no trees.")
    return forest.members(range(forest.num_rounds))


def _mapped_names(fmap: FeatureMap, count: int) -> tuple[str, ...]:
    """Read lines of an index, a name and a type."""
    try:
        lines = Path(fmap).expanduser().read_text("utf-8").splitlines()
    except OSError as error:
        raise ModelFileError(f"Cannot read the feature map: {error}") from error
    names = [f"f{at}" for at in range(count)]
    for index, words in enumerate(line.split() for line in lines if line.strip()):
        if len(words) < 3 or words[0] != str(index):
            raise ModelFileError(f"Line {index + 1} of the feature map is not '{index} name type'.")
        if index < count:
            names[index] = " ".join(words[1:-1])
    return tuple(names)


def _nodes(text: str) -> Iterator[dict[str, Any]]:
    waiting = [json.loads(text)]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.get("children", ())


def _rows(tree: int, member: Member, node: dict[str, Any]) -> list[dict[str, Any]]:
    number = node["nodeid"]
    row = {"Tree": tree, "Node": number, "ID": f"{tree}-{number}", "Cover": node["cover"]}
    if "leaf" in node:
        values = enumerate(np.ravel(node["leaf"]).tolist(), member.first_output)
        return [{**row, "Feature": "Leaf", "Target": at, "Gain": value} for at, value in values]
    condition = node["split_condition"]
    row |= {way: f"{tree}-{node[way.lower()]}" for way in ("Yes", "No", "Missing")}
    row |= {"Feature": node["split"], "Gain": node["gain"]}
    row["Category" if isinstance(condition, list) else "Split"] = condition
    row["Target"] = member.first_output if member.tree.num_outputs == 1 else None
    return [row]
