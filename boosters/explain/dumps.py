"""Describing trees as text, JSON or Graphviz's dot, laid out as XGBoost lays them out."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from graftboost.boosters.explain.outline import outline_of
from graftboost.core.base.errors import ParameterError
from graftboost.core.data.buckets import as_wide_thresholds
from graftboost.core.data.schema import Schema
from graftboost.core.model.tree import LEAF, Forest, Member

_SPARE = "(other)"  # Stands for the code that unseen categories take, which has no name.
# Names that would be misread if they stood bare.
_UNSAFE_FEATURE = re.compile(r'^$|["\\\[\]<]|:\{')
_UNSAFE_CATEGORY = re.compile(r'^$|["\\\[\]{},]')
_UNSAFE_DOT_CATEGORY = re.compile(r'^$|^"|,')
_UNSAFE_TERM = re.compile(r'^$|["\\\[\]{},:]')
_DOT_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "&": "&amp;"})
_DOT_STRETCH = 2000  # Graphviz may refuse a string with 16 KiB between backslashes.
# JSON has no infinity, and some parsers refuse what is beyond float64. This is beyond float32.
_JSON_SPELLINGS = {"inf": "1e39", "-inf": "-1e39", "nan": "null"}


class _Model(NamedTuple):
    intercept: list[float]
    terms: list[tuple[str, list[float]]]  # Features and their coefficients


class _Leaf(NamedTuple):
    number: int
    depth: int
    statistics: dict[str, float]
    values: list[float]
    model: _Model | None


class _Split(NamedTuple):
    number: int
    depth: int
    statistics: dict[str, float]
    feature: str
    condition: float | list[Any]  # A threshold, or the categories that answer yes
    children: tuple[int, int]
    yes: int
    no: int
    missing: int
    zero_is_missing: bool
    is_wide: bool  # Whether the threshold is float64, for the unrounded value


_Nodes = Iterator[_Leaf | _Split]


def dump(forest: Forest, schema: Schema, format: str, with_stats: bool) -> list[str]:
    """Return a description of each tree."""
    writers: dict[str, Callable[[_Nodes], str]] = {"text": _text, "json": _json, "dot": _dot}
    if not isinstance(format, str) or format not in writers:
        raise ParameterError(f"'format' must be 'text', 'json' or 'dot'; got {format!r}.")
    members = forest.members(range(forest.num_rounds))
    if not members:
        return []
    outline = outline_of(members, forest.num_features, forest.num_outputs)
    visits = np.split(np.stack([outline.number, outline.depth], axis=1), outline.starts[1:-1])
    wide = forest.wide_features()
    return [
        writers[format](_nodes(member, visit.tolist(), schema, wide, with_stats))
        for member, visit in zip(members, visits, strict=True)
    ]


def _nodes(
    member: Member, visits: list[list[int]], schema: Schema, wide: frozenset[int], with_stats: bool
) -> _Nodes:
    """Yield a description of each node, given (number, depth) pairs.

    All splits on a `wide` feature are given as wide ones, so that a reader has one rule for it.
    """
    tree = member.tree
    lefts, rights, features = tree.left.tolist(), tree.right.tolist(), tree.feature.tolist()
    gains, covers, values = tree.gain.tolist(), tree.cover.tolist(), member.values.tolist()
    thresholds, is_categorical = tree.threshold.tolist(), tree.is_categorical.tolist()
    if wide:
        is_narrow = np.isnan(tree.wide_threshold)
        unrounded = np.where(is_narrow, as_wide_thresholds(tree.threshold), tree.wide_threshold)
        thresholds = np.where(np.isin(features, list(wide)), unrounded, thresholds).tolist()
    takes_zero = (tree.zero_is_missing & ~tree.is_categorical).tolist()
    for node, depth in visits:
        left, right, feature = lefts[node], rights[node], features[node]
        if left == LEAF:
            statistics = {"cover": covers[node]} if with_stats else {}
            yield _Leaf(node, depth, statistics, values[node], _model(member, node, schema))
            continue
        condition, yes, no = thresholds[node], left, right
        if is_categorical[node]:
            condition, yes, no = tree.right_categories(node).tolist(), right, left
            levels = schema.levels.get(feature)
            if levels is not None and levels.names is not None:
                # Any further code is one that no row can have.
                names = (*levels.names, *[_SPARE] * levels.has_spare)
                condition = [names[code] for code in condition if code < len(names)]
        statistics = {"gain": gains[node], "cover": covers[node]} if with_stats else {}
        name = _name(feature, schema)
        missing = left if tree.default_left[node] else right
        ways = (yes, no, missing, takes_zero[node], feature in wide and not is_categorical[node])
        yield _Split(node, depth, statistics, name, condition, (left, right), *ways)


def _model(member: Member, node: int, schema: Schema) -> _Model | None:
    """Return a leaf's linear model, unless that is just its plain value."""
    linear, weight = member.tree.linear, np.float32(member.weight)
    if linear is None:
        return None
    terms = [
        (_name(linear.features[term], schema), (linear.coefficients[term] * weight).tolist())
        for term in range(linear.starts[node], linear.starts[node + 1])
    ]
    if not terms and (linear.intercepts[node] == member.tree.value[node]).all():
        return None
    return _Model((linear.intercepts[node] * weight).tolist(), terms)


def _name(feature: int, schema: Schema) -> str:
    return schema.names[feature] if schema.names else f"f{feature}"


def _text(nodes: _Nodes) -> str:
    lines = []
    for node in nodes:
        if isinstance(node, _Leaf):
            body = _leaf_text(node, ",")
        else:
            feature = _bare_or_quoted(node.feature, _UNSAFE_FEATURE)
            question = _question(feature, node, _UNSAFE_CATEGORY)
            body = f"[{question}] yes={node.yes},no={node.no},missing={node.missing}"
            body += f",zero={node.missing}" if node.zero_is_missing else ""
        statistics = "".join(f",{key}={_number(value)}" for key, value in node.statistics.items())
        lines.append("\t" * node.depth + f"{node.number}:{body}{statistics}\n")
    return "".join(lines)


def _json(nodes: _Nodes) -> str:
    parts: list[str] = []
    open_splits = 0

    def close_down_to(depth: int) -> None:
        parts.extend("\n" + "  " * level + "]}" for level in range(open_splits, depth, -1))

    follows_leaf = False
    for node in nodes:
        close_down_to(node.depth)
        parts.append(", \n" if follows_leaf else "\n" if node.depth else "")
        parts.append("  " * (node.depth + 1) + f'{{ "nodeid": {node.number}, ')
        statistics = "".join(
            f', "{key}": {_json_number(value)}' for key, value in node.statistics.items()
        )
        follows_leaf = isinstance(node, _Leaf)
        open_splits = node.depth + (not follows_leaf)
        if isinstance(node, _Leaf):
            values = _outputs(node.values, _json_number) + _json_model(node.model)
            parts.append(f'"leaf": {values} {statistics}{" " if statistics else ""}}}')
            continue
        if isinstance(node.condition, list):
            condition = f"[{', '.join(map(_json_category, node.condition))}]"
        else:
            condition = _json_number(node.condition, node.is_wide)
        zero = f', "zero": {node.missing}' if node.zero_is_missing else ""
        wide = ', "wide": true' if node.is_wide else ""
        parts.append(
            f'"depth": {node.depth}, "split": {_quoted(node.feature)}, '
            f'"split_condition": {condition}, "yes": {node.yes}, "no": {node.no}, '
            f'"missing": {node.missing}{zero}{wide} {statistics}, "children": ['
        )
    close_down_to(0)
    return "".join(parts)


def _dot(nodes: _Nodes) -> str:
    lines = ["digraph {", "    graph [ rankdir=TB ]"]
    for node in nodes:
        if isinstance(node, _Leaf):
            label = _leaf_text(node, "\n")
        else:
            can_be_drawn = node.feature.replace("\n", "").isprintable()
            feature = node.feature if can_be_drawn else _quoted(node.feature)
            label = _question(feature, node, _UNSAFE_DOT_CATEGORY)
        label = "\\\n".join(
            label[start : start + _DOT_STRETCH].translate(_DOT_ESCAPES)
            for start in range(0, len(label), _DOT_STRETCH)
        )
        statistics = "".join(f"\n{key}={_number(value)}" for key, value in node.statistics.items())
        lines.append(f'\n    {node.number} [ label="{label}{statistics}" ]')
        if isinstance(node, _Split):
            for child in node.children:
                answer = "yes" if child == node.yes else "no"
                note, color = (", missing", "0000FF") if child == node.missing else ("", "FF0000")
                note += ", zero" if note and node.zero_is_missing else ""
                lines.append(
                    f'    {node.number} -> {child} [label="{answer}{note}" color="#{color}"]'
                )
    return "\n".join([*lines, "}"])


def _question(feature: str, split: _Split, unsafe: re.Pattern[str]) -> str:
    if isinstance(split.condition, list):
        names = (_bare_or_quoted(str(name), unsafe) for name in split.condition)
        return f"{feature}:{{{','.join(names)}}}"
    return f"{feature}<{_number(split.condition, split.is_wide)}"


def _number(value: float, is_wide: bool = False) -> str:
    """Nine digits tell any two float32 apart. A wide threshold has 17, which also mark it."""
    return f"{value:#.17g}" if is_wide else f"{value:.9g}"


def _json_number(value: float, is_wide: bool = False) -> str:
    text = repr(value) if is_wide else _number(value)
    return _JSON_SPELLINGS.get(text, text)


def _outputs(values: list[float], spell: Callable[[float], str] = repr) -> str:
    """Linear models are float64, and with a large offset in a feature every digit counts."""
    listed = ", ".join(map(spell, values))
    return listed if len(values) == 1 else f"[{listed}]"


def _leaf_text(leaf: _Leaf, separator: str) -> str:
    parts = [f"leaf={_outputs(leaf.values, _number)}"]
    if leaf.model is not None:
        terms = ",".join(
            f"{_bare_or_quoted(name, _UNSAFE_TERM)}:{_outputs(coefficients)}"
            for name, coefficients in leaf.model.terms
        )
        parts += [f"intercept={_outputs(leaf.model.intercept)}", f"terms={{{terms}}}"]
    return separator.join(parts)


def _json_model(model: _Model | None) -> str:
    if model is None:
        return ""
    terms = ", ".join(
        f'{{ "feature": {_quoted(name)}, "coefficient": {_outputs(coefficients)} }}'
        for name, coefficients in model.terms
    )
    return f', "intercept": {_outputs(model.intercept)}, "terms": [{terms}]'


def _json_category(name: Any) -> str:
    name = name.item() if isinstance(name, np.number | np.bool_) else name
    if isinstance(name, int) or (isinstance(name, float) and math.isfinite(name)):
        return json.dumps(name)
    return _quoted(str(name))


def _bare_or_quoted(name: str, unsafe: re.Pattern[str]) -> str:
    return name if name.isprintable() and not unsafe.search(name) else _quoted(name)


def _quoted(name: str) -> str:
    """Spell a name as a JSON string, on one line and in its own script if it can be printed."""
    return json.dumps(name, ensure_ascii=not name.isprintable())
