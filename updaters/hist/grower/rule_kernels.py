"""Compiling a split rule: the loops that call its functions. `rule_calls.py` calls three of them.

    scan         The best split key of a column's candidates, in place of `best_split_key`
    order        The leaf values by which categories are sorted
    set_leaf     A new node's value and score
    fill_rows    The channels of the rule's own sums, called before each tree

A rule's own sums fill the channels after the gradients', two in each. Its parameters are passed in
an array, so they are no part of the compiled code.
"""

import contextlib
import functools
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import blaming
from graftboost.core.base.parameters import fields_of
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute import jit
from graftboost.core.compute.draws import child_key, uniform
from graftboost.core.compute.freezing import frozen, kernel
from graftboost.core.compute.jit import bookkeeping, inlined, signed, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.compute.references import FAILED, Pinned, kernel_address
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.dataset import Dataset
from graftboost.plugins.errors import PluginError
from graftboost.updaters.constraints import LOWER, UPPER, separate_bounds
from graftboost.updaters.feature_choice import RULE_DRAWS
from graftboost.updaters.hist.grower.search import child_lambda
from graftboost.updaters.hist.grower.split_scoring import Scratch, split_key_of
from graftboost.updaters.hist.grower.state import HESSIAN, Grower
from graftboost.updaters.scoring import leaf_score, leaf_weight
from graftboost.updaters.split_rules import row_fields

_GIVEN = ("depth", "parent_value", "reg_lambda", "reg_alpha", "newton_step")
_PARTS = ("gradient", "hessian")
# How each type of parameter is read. The first numbers are the parameters, or for a tuple where
# its items begin and end.
_READERS: dict[Any, str] = {
    float: "numbers[{0}]",
    int: "signed(numbers[{0}])",
    bool: "numbers[{0}] != 0",
    tuple[float, ...]: "numbers[signed(numbers[{0}]) : signed(numbers[{0} + 1])]",
}
_ROWS_PER_THREAD = 50_000


class Feature(NamedTuple):
    """See SplitRule."""

    index: int  # type: ignore[assignment]
    is_categorical: bool
    direction: int
    draw: float
    count: int  # type: ignore[assignment]
    start: int
    stop: int


class _State(NamedTuple):
    grower: Grower
    numbers: Array


class _Names(NamedTuple):
    """All that a rule's kernels depend on, besides its functions."""

    parameters: tuple[tuple[str, Any], ...]  # With their types
    fields: tuple[str, ...]
    sums: tuple[str, ...]
    counts_rows: bool


class CompiledRule:
    """A rule's kernels, with its parameters and the row fields that it reads."""

    def __init__(self, rule: SplitRule, subject: str, data: Dataset) -> None:
        self._rule, self._subject, self.has_sums = rule, subject, bool(rule.sums)
        with self._blaming():
            self._names, self._numbers = _names_of(rule), _numbers_of(rule)
            self._fields = row_fields(rule, data)
            rule.check_data(data)
        self._weight = read_only(np.empty(0, np.float32) if data.weight is None else data.weight)

    def attach(self, grower: Grower, scratch: Pinned[Scratch]) -> None:
        """Make a Grower call the rule, until its arrays are replaced."""
        self._state, kind = Pinned(_State(grower, self._numbers)), type(self._rule)
        scan, order, set_leaf = _search_kernels(
            self._names, frozen(kind.leaf_value), frozen(kind.gain), frozen(kind.is_candidate)
        )
        node = (numba.typeof(self._state), types.int64)
        column = (*node, numba.from_dtype(grower.columns.dtype), numba.typeof(scratch), types.int64)
        with self._blaming():
            grower.rules["rule_scan"] = kernel_address(scan, (*column, types.int64))
            grower.rules["rule_leaf"] = kernel_address(set_leaf, node)
            if grower.columns["is_categorical"].any():
                grower.rules["rule_order"] = kernel_address(order, column)
        grower.rules["rule_state"] = self._state.address
        grower.rules["has_own_sums"] = self.has_sums

    def raise_if_failed(self) -> None:
        if self._state.value.grower.rules["rule_failed"]:
            with self._blaming():
                raise PluginError(
                    "One of its functions raised, or a leaf_value was not finite. "
                    "With updater='reference' they run as plain Python, and can be debugged."
                )

    def address_of(self, function: Any, *arguments: Any) -> int:
        """Return the address by which `call_rule` can run a kernel on such arguments."""
        return kernel_address(function, tuple(map(numba.typeof, (self._state, *arguments))))

    def fill_channels(self, pairs: Array, channels: Array, marks: Array, threads: int) -> bool:
        """Write the (rows, 2) `pairs` and the rule's own sums to the first `channels`.

        Return whether the second channel has each row's pair or else zeros. The uint8 `marks` then
        have 1 for the rows with a pair.
        """
        fill_rows = _row_kernel(self._names, frozen(type(self._rule).row_sums))
        flat = channels.reshape(len(channels), -1)

        def fill(start: int, stop: int) -> Any:
            cells = slice(2 * start, 2 * stop)
            targets = tuple(flat[: 1 + (len(self._names.sums) + 1) // 2, cells])
            fields = tuple(values[start:stop] for values in self._fields)
            source = read_only(pairs.reshape(-1)[cells])
            faults = fill_rows(self._numbers, source, self._weight[start:stop], fields, targets)
            return faults, _mark_subset(targets[0], targets[1], marks[start:stop])

        with self._blaming():
            faults, strays = np.sum(map_ranges(threads, fill, len(pairs), _ROWS_PER_THREAD), axis=0)
            if faults and np.isfinite(pairs).all():
                raise PluginError("Its row_sums returned a number that is NaN or beyond float32.")
        return not strays

    @contextlib.contextmanager
    def _blaming(self) -> Iterator[None]:
        with blaming(self._subject):
            try:
                yield
            except NumbaError as error:
                raise PluginError(
                    "It cannot be compiled. Its functions must work on numbers, and see in `self` "
                    f"its parameters alone: no methods, and no `super()`. numba says: {error}"
                ) from None


@jit.kernel
def _mark_subset(pairs: Array, own: Array, marks: Array) -> int:
    """Mark the rows whose flat `own` pair is not zero. Return 1 if any differs from `pairs`."""
    strays = False
    for row in range(len(marks)):
        gradient, hessian = own[2 * row], own[2 * row + 1]
        is_inside = (gradient != 0) | (hessian != 0)
        marks[row] = is_inside
        strays |= is_inside & ((gradient != pairs[2 * row]) | (hessian != pairs[2 * row + 1]))
    return int(strays)


def _names_of(rule: SplitRule) -> _Names:
    parameters = tuple((field.name, field.type) for field in fields_of(type(rule)))
    for name, kind in parameters:
        if kind not in _READERS:
            raise PluginError(f"{name!r} must be declared a float, int, bool or tuple[float, ...].")
    taken = {"fields": ("weight",), "sums": ("rows", "value", "score", *_GIVEN)}
    for member, others in taken.items():
        names = getattr(rule, member)
        try:
            if not isinstance(names, tuple):
                raise ValueError(f"got {names!r}")
            namedtuple("Names", (*_PARTS, *others, *names))
        except ValueError as error:
            raise PluginError(f"Its {member!r} must be a tuple of new names: {error}.") from None
    return _Names(parameters, rule.fields, rule.sums, bool(rule.counts_rows))


def _numbers_of(rule: SplitRule) -> Array:
    """Return the parameters as `_READERS` reads them: two places for each, then tuples' items."""
    fields = fields_of(type(rule))
    numbers = [0.0] * (2 * len(fields))
    for place, field in enumerate(fields):
        value = getattr(rule, field.name)
        if field.type in (float, int, bool):
            numbers[2 * place] = value
        else:
            numbers[2 * place : 2 * place + 2] = len(numbers), len(numbers) + len(value)
            numbers.extend(value)
    return np.array(numbers, np.float64)


def _tuple_maker(arguments: str, items: Iterable[str]) -> Callable[..., Any]:
    """Return a function that makes a tuple of those expressions, as no compiled loop can."""
    source = f"lambda {arguments}: ({''.join(f'{item}, ' for item in items)})"
    return inlined(eval(source, {"signed": signed, "real": np.float64}))  # type: ignore[no-any-return]


def _parameter_reader(names: _Names) -> Callable[[Array], Any]:
    # numba cannot make a named tuple without fields.
    Parameters = namedtuple("Parameters", [*dict(names.parameters), "all_numbers"])  # type: ignore[misc]
    items = (_READERS[kind].format(2 * at) for at, (_, kind) in enumerate(names.parameters))
    read = _tuple_maker("numbers", [*items, "numbers"])

    @inlined
    def parameters_in(numbers: Array) -> Any:
        return Parameters(*read(numbers))

    return parameters_in


@functools.cache
def _row_kernel(names: _Names, row_sums: Callable[..., Any]) -> Callable[..., Any]:
    Row = namedtuple("Row", (*_PARTS, "weight", *names.fields))  # type: ignore[misc]
    parameters_in, count = _parameter_reader(names), len(names.sums)
    fields_at = _tuple_maker(
        "fields, row", (f"real(fields[{at}][row])" for at in range(len(names.fields)))
    )
    as_floats = _tuple_maker("sums", [f"real(sums[{at}])" for at in range(count)] + ["0.0"])
    padding = (0.0,) * count  # So that too short a result compiles, and gets its own error

    def fill_rows(numbers: Array, pairs: Array, weight: Array, fields: Any, channels: Any) -> int:
        """`pairs` and each of `channels` are flat, so that the loop vectorises."""
        parameters, is_weighted, faults = parameters_in(numbers), len(weight) > 0, 0
        for row in range(len(pairs) // 2):
            gradient, hessian = pairs[2 * row], pairs[2 * row + 1]
            channels[0][2 * row], channels[0][2 * row + 1] = gradient, hessian
            own = np.float64(weight[row]) if is_weighted else 1.0
            given = (np.float64(gradient), np.float64(hessian), own) + fields_at(fields, row)  # noqa: RUF005
            returned = row_sums(parameters, Row(*given))
            if len(returned) != count:
                raise PluginError("Its row_sums must return a number for each name in `sums`.")
            sums = as_floats(returned + padding)
            for place in range(count + count % 2):
                value = np.float32(sums[place] if own > 0 else 0.0)
                channels[1 + place // 2][2 * row + place % 2] = value
                faults += not abs(value) < np.inf
        return faults

    return kernel(fill_rows)


@functools.cache
def _search_kernels(
    names: _Names,
    leaf_value: Callable[..., float],
    gain: Callable[..., float],
    is_candidate: Callable[..., bool],
) -> tuple[Any, ...]:
    summed = {name: divmod(place, 2) for place, name in enumerate((*_PARTS, *names.sums))}
    if names.counts_rows:
        summed["rows"] = (1 + (len(names.sums) + 1) // 2, HESSIAN)
    node_type: Any = namedtuple  # Its fields are not known to a type checker.
    Node = node_type("Node", (*summed, *_GIVEN))
    Valued = node_type("Node", (*summed, *_GIVEN, "value", "score"))
    parameters_in = _parameter_reader(names)

    def reader(arguments: str, quantised: str) -> Callable[..., Any]:
        items = (
            f"({quantised} * steps[{{at}}])".format(
                at=f"{channel}, {part}", channel=channel, part=_PARTS[part]
            )
            for channel, part in summed.values()
        )
        return _tuple_maker(f"{arguments}, steps", items)

    sums_of_node = reader("sums", "sums[{at}]")
    sums_of_bin = reader("histogram, place", "histogram[{channel}, place].{part}")
    sums_on_left = reader("sides, extra, place", "(sides[{at}, place] + extra[{at}])")
    difference = _tuple_maker("all, part", (f"all[{at}] - part[{at}]" for at in range(len(summed))))

    @inlined
    def valued(parameters: Any, given: Any, lower: float, upper: float) -> Any:
        node = Node(*given)
        value = np.float64(leaf_value(parameters, node)) if node.hessian > 0 else 0.0
        value = lower if value < lower else upper if value > upper else value
        score = leaf_score(node.gradient, node.hessian, node.reg_lambda, node.reg_alpha, value)
        return Valued(*(given + (value, score)))  # noqa: RUF005

    def scan(state: Any, index: int, column: Any, scratch: Scratch, count: int, tag: int) -> int:
        grower, parameters, sides = state.grower, parameters_in(state.numbers), scratch.sides
        feature = _feature_of(grower, index, column, count)
        first, stop = count, 0
        for place in range(count):
            if is_candidate(parameters, _public_place(place, column), feature):
                first, stop = min(first, place), max(stop, place + 1)

        rules, nodes, steps = grower.rules[0], grower.nodes, grower.step_sizes
        node, value = nodes.records[index], nodes.weights[index, 0]
        total = sums_of_node(nodes.sums[index], steps)
        given = _given(total, node.depth, _parent_value(nodes, index), rules.reg_lambda, rules)
        parent = Valued(*(given + (value, node.score)))  # noqa: RUF005
        lower, upper = nodes.bounds[index, 0, LOWER], nodes.bounds[index, 0, UPPER]
        children = (node.depth + 1, value, child_lambda(column, rules), rules)
        direction, least, last = (
            grower.directions[column.feature],
            rules.least_hessian,
            len(steps) - 1,
        )
        # If `min_data_in_leaf` is set, the last channel's hessians count rows.
        least_rows = rules.min_data_in_leaf / steps[last, HESSIAN] or -np.inf
        all_rows, best = float(nodes.sums[index, last, HESSIAN]), 0
        counted, extra_rows = sides[last, HESSIAN], scratch.extra[last, HESSIAN]
        for offset in range(stop - first):
            place = unsigned(first + offset)
            on_left = sums_on_left(sides, scratch.extra, place, steps)
            left = valued(parameters, _given(on_left, *children), lower, upper)
            right = valued(parameters, _given(difference(total, on_left), *children), lower, upper)
            rows = counted[place] + extra_rows
            found = np.float64(gain(parameters, left, right, parent, feature))
            is_valid = (left.hessian >= least) & (right.hessian >= least) & (found < np.inf)
            is_valid &= (rows >= least_rows) & (all_rows - rows >= least_rows)
            is_valid &= (direction == 0) | (direction * (right.value - left.value) >= 0)
            is_valid &= bool(
                is_candidate(parameters, _public_place(signed(place), column), feature)
            )
            best = max(best, split_key_of(found, is_valid, signed(place), tag))
        return best

    def order(state: Any, index: int, column: Any, scratch: Scratch, count: int) -> int:
        """Value the first `count` bins of `scratch.keys[0]`, each as if it were a root."""
        grower, parameters, rules = (
            state.grower,
            parameters_in(state.numbers),
            state.grower.rules[0],
        )
        histogram, largest = (
            grower.histograms[grower.nodes.records[index].slot],
            rules.max_leaf_weight,
        )
        for place in range(count):
            sums = sums_of_bin(histogram, column.offset + scratch.keys[0, place], grower.step_sizes)
            given = _given(sums, 0, 0.0, rules.reg_lambda + rules.cat_smooth, rules)
            value = valued(parameters, given, -largest, largest).value
            scratch.tallies[0, place] = value if value == value else 0.0
        return count

    def set_leaf(state: Any, index: int) -> int:
        grower, parameters = state.grower, parameters_in(state.numbers)
        rules, nodes = grower.rules[0], grower.nodes
        node, bounds = nodes.records[index], nodes.bounds[index, 0]
        sums, above = (
            sums_of_node(nodes.sums[index], grower.step_sizes),
            _parent_value(nodes, index),
        )
        for is_penalised in range(2):  # The value includes `cat_l2`, and the score does not.
            penalty = rules.reg_lambda
            if is_penalised and index:
                penalty = nodes.records[node.parent].child_lambda
            given = _given(sums, node.depth, above, penalty, rules)
            leaf = valued(parameters, given, bounds[LOWER], bounds[UPPER])
            nodes.weights[index, 0] = leaf.value
            node.score = node.score if is_penalised else leaf.score
        if index and index != nodes.records[node.parent].left:  # Both siblings have their values.
            direction = grower.directions[grower.columns[nodes.records[node.parent].column].feature]
            weights = (nodes.weights[index - 1, 0], nodes.weights[index, 0])
            separate_bounds(direction, *weights, nodes.bounds[index - 1, 0], bounds)
        return index if abs(nodes.weights[index, 0]) < np.inf else FAILED

    return kernel(scan), kernel(order), kernel(set_leaf)


@inlined
def _given(sums: Any, depth: int, parent_value: float, reg_lambda: float, rules: Any) -> Any:
    """Return a node's sums, followed by the fields in _GIVEN."""
    largest = rules.max_leaf_weight
    step = leaf_weight(sums[0], sums[1], reg_lambda, rules.reg_alpha, -largest, largest)
    return sums + (signed(depth), parent_value, reg_lambda, rules.reg_alpha, step)  # noqa: RUF005


@inlined
def _parent_value(nodes: Any, index: int) -> float:
    return float(nodes.weights[nodes.records[index].parent, 0]) if index else 0.0


@inlined
def _public_place(place: int, column: Any) -> int:
    """Return the place that a rule knows for a place in a scan.

    A numeric scan begins with nothing but missing values on the left. For a rule that is the last
    place, at which all other values are on one side.
    """
    return int(place if column.is_categorical else place - 1 if place else column.size - 2)


@bookkeeping
def _feature_of(grower: Grower, index: int, column: Any, count: int) -> Feature:
    node, feature = grower.nodes.records[index], signed(column.feature)
    draw = uniform(child_key(node.key, RULE_DRAWS), feature)
    direction = signed(grower.directions[feature])
    if column.is_categorical:
        return Feature(feature, True, direction, draw, count, signed(0), count)
    histogram, has_missing = grower.histograms[node.slot], False
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_BIN]
        has_missing |= missing.gradient | missing.hessian != 0
    bins, thresholds = histogram[0, column.offset + 1 :], signed(column.size) - 2
    lowest, highest = 0, thresholds
    while lowest < highest and bins[lowest].hessian == 0:
        lowest += 1
    while lowest < highest and bins[highest].hessian == 0:
        highest -= 1
    count, stop = thresholds + has_missing, highest + has_missing
    return Feature(feature, False, direction, draw, count, lowest, stop)
