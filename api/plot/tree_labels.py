"""What a drawing of a tree says at each node, from the tree's JSON dump."""

from collections.abc import Callable, Container, Iterator
from fractions import Fraction
from typing import Any, Literal

import attrs
import numpy as np

from graftboost.plot.text import exact, number, percentage, shown

Node = dict[str, Any]

_DAY = 86_400
_LINE = 30  # The longest line, in letters
_MOST_OUTPUTS, _MOST_TERMS = 10, 6


@attrs.frozen(eq=False, kw_only=True)
class Box:
    """A node as it is drawn. The kind "cut" stands for a subtree below the depth limit."""

    kind: Literal["split", "leaf", "cut"]
    text: str
    depth: int
    answer: str  # On the edge from its parent
    share: str  # Its share of the root's cover
    value: float | None = None  # The mean of its leaves, if they have one output
    children: list["Box"] = attrs.Factory(list)


def boxes_of(root: Node, max_depth: int, max_categories: int, dates: Container[str]) -> list[Box]:
    """Return the boxes depth first, with each "yes" before its "no"."""
    boxes = []
    waiting: list[tuple[Node, Box | None, str]] = [(root, None, "")]
    while waiting:
        node, parent, answer = waiting.pop()
        depth = parent.depth + 1 if parent else 0
        share = percentage(node["cover"] / root["cover"]) if root["cover"] else ""
        place: dict[str, Any] = {"depth": depth, "answer": answer, "share": share}
        if "leaf" in node:
            box = Box(kind="leaf", text=_leaf_text(node), value=_mean_value(node), **place)
        elif depth == max_depth:
            box = Box(kind="cut", text=_cut_text(node), value=_mean_value(node), **place)
        else:
            text = _question(node, max_categories, node["split"] in dates)
            box = Box(kind="split", text=text, **place)
            children = {child["nodeid"]: child for child in node["children"]}
            for word in ("no", "yes"):
                also = [way for way in ("missing", "zero") if node.get(way) == node[word]]
                waiting.append((children[node[word]], box, ", ".join([word, *also])))
        boxes.append(box)
        if parent:
            parent.children.append(box)
    return boxes


def _question(node: Node, max_categories: int, is_date: bool) -> str:
    name, condition = shown(node["split"]), node["split_condition"]
    if not isinstance(condition, list):
        test = f"< {(_date if is_date else exact)(condition, 'wide' in node)}"
    elif len(condition) == 1:
        test = f"is {_category(condition[0])}"
    else:
        test = f"in {{{_listed(list(map(_category, condition)), max_categories)}}}"
    return f"{name} {test}" if len(name) + len(test) < _LINE * 0.7 else f"{name}\n{test}"


def _date(seconds: float, is_wide: bool) -> str:
    """Spell a threshold to the minute, or as a day if float32 cannot tell it from midnight.

    A wide one is spelled as the first microsecond that is not before it.
    """
    if not abs(seconds) < (1e12 if is_wide else 1e15):
        return exact(seconds, is_wide)
    if is_wide:
        micros = round(Fraction(seconds) * 10**6)
        moment = np.datetime64(micros + (micros / 10**6 < seconds), "us")
        return str(np.datetime_as_string(moment, "auto")).replace("T", " ")
    day = round(seconds / _DAY)
    if np.float32(day * _DAY) == np.float32(seconds):
        return str(np.datetime64(day, "D"))
    return str(np.datetime64(round(seconds / 60), "m")).replace("T", " ")


def _category(name: object) -> str:
    text = shown(name)
    return f'"{text}"' if "," in text or text != text.strip() or not text else text


def _leaf_text(node: Node) -> str:
    if "terms" not in node:
        return _values(node["leaf"])
    precise = "{:.6g}".format  # An intercept may all but cancel the terms.
    terms = [
        f"{_values(term['coefficient'], precise)} · {shown(term['feature'])}"
        for term in node["terms"]
    ]
    lines = [f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[:_MOST_TERMS]]
    if len(terms) > _MOST_TERMS:
        lines.append(f"+ {len(terms) - _MOST_TERMS} more terms")
    otherwise = [f"({_values(node['leaf'])} if a value is missing)"] if terms else []
    return "\n".join([_values(node["intercept"], precise), *lines, *otherwise])


def _cut_text(node: Node) -> str:
    leaves = list(_leaves(node))
    if any("terms" in leaf or isinstance(leaf["leaf"], list) for leaf in leaves):
        return f"{len(leaves)} leaves"
    values = [leaf["leaf"] for leaf in leaves]
    return f"{len(leaves)} leaves: {number(min(values))} to {number(max(values))}"


def _mean_value(node: Node) -> float | None:
    leaves = list(_leaves(node))
    if isinstance(leaves[0]["leaf"], list):
        return None
    covers = np.abs([leaf["cover"] for leaf in leaves])
    weights = covers if covers.any() else None
    return float(np.average([leaf["leaf"] for leaf in leaves], weights=weights))


def _leaves(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        waiting += node.get("children", [])
        if "leaf" in node:
            yield node


def _values(values: float | list[float], spell: Callable[[float], str] = number) -> str:
    if isinstance(values, list):
        return f"[{_listed(list(map(spell, values)), _MOST_OUTPUTS)}]"
    return spell(values)


def _listed(items: list[str], most: int) -> str:
    """Join items with commas, and break lines between them."""
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most} more"]
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _LINE - 4:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return ",\n".join(lines)
