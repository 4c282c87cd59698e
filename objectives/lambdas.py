"""The compiled gradients of LambdaMART: each pair of rows pushes its two scores apart."""

import math
from typing import NamedTuple

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key, uniform
from graftboost.core.compute.exponential import exp
from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned

PAIRWISE, NDCG, MAP = range(3)

# The lines of the scratch table, each with a place for every rank of one query. Swapping two rows
# changes the metric by their difference in gain times their difference in worth.
(
    _SCORE,
    _POWER,
    _GAIN,
    _WORTH,
    _WORTH_OF_DEMOTION,
    _GRADIENT,
    _HESSIAN,
    _FORCE,
    _LATEST_PUSH,
    _LATEST_CURVATURE,
    SCRATCH_LINES,
) = range(11)

LEAST_BIAS = 1e-16
_LEAST_CURVATURE = 1e-16
_LEAST_GAP = 0.01
# Powers are relative to a reference score, and would underflow much further below it.
_WIDEST_SPREAD = 300.0


class Recipe(NamedTuple):
    """How pairs are chosen and weighed. `pair_count` is the k of top-k, or the draws for a row."""

    measure: int
    draws_pairs: bool
    pair_count: int
    normalizes: bool
    divides_by_gap: bool
    key: int


class Rows(NamedTuple):
    """One value for each row. The last three are as `Queries` gives them."""

    score: Array
    gain: Array
    order: Array
    ideal_order: Array
    number: Array


class Debiasing(NamedTuple):
    """Position biases, (2, positions), and the costs to re-estimate them from, (2, rows).

    Line 0 is for a pair's more relevant row, line 1 for the other. No positions means no debiasing.
    """

    bias: Array
    costs: Array


@kernel
def write_lambdas(
    recipe: Recipe,
    rows: Rows,
    starts: Array,
    weights: Array,
    ideal_gains: Array,
    discounts: Array,
    debiasing: Debiasing,
    work: Array,
    ranks: Array,
    pairs: Array,
) -> None:
    """Fill (rows, 2) `pairs` for the queries that `starts` bounds, and add to their rows' costs.

    `weights` and, for NDCG, `ideal_gains` have a value for each of those queries. The scratch is
    float64 `work`, (SCRATCH_LINES, longest query), and int64 `ranks`, (longest query,).
    """
    for query in range(len(weights)):
        start, stop = starts[query], starts[query + 1]
        size, order = stop - start, rows.order[start:stop]
        for rank in range(size):
            row = unsigned(start + order[rank])
            work[_SCORE, rank], work[_GAIN, rank] = rows.score[row], rows.gain[row]
            work[_GRADIENT, rank] = work[_HESSIAN, rank] = work[_FORCE, rank] = 0.0
        scale = weights[query]
        if scale > 0:
            if recipe.measure == NDCG:
                inverse = 1 / ideal_gains[query] if ideal_gains[query] > 0 else 0.0
                for rank in range(size):
                    work[_WORTH, rank] = discounts[rank] * inverse
            elif recipe.measure == MAP:
                _set_precision_worths(work, size)
            if recipe.draws_pairs:
                ideal_order = rows.ideal_order[start:stop]
                _add_drawn_pairs(
                    recipe, work, start, rows.number[start], order, ideal_order, ranks, debiasing
                )
            else:
                _add_top_pairs(recipe, work, start, order, debiasing)
            scale *= _normalizer(recipe, work[_FORCE, :size])
        for rank in range(size):
            row = unsigned(start + order[rank])
            pairs[row, 0] = work[_GRADIENT, rank] * scale
            pairs[row, 1] = work[_HESSIAN, rank] * scale


@subroutine
def _set_precision_worths(work: Array, size: int) -> None:
    """Moving a relevant row changes its own precision, and that of each relevant row it passes."""
    share = 1 / max(1.0, _total(work[_GAIN, :size]))
    hits = passed = 0.0
    for rank in range(size):
        step = share / (rank + 1)
        work[_WORTH, rank] = (hits + 1) * step - passed
        work[_WORTH_OF_DEMOTION, rank] = hits * step - passed
        hits += work[_GAIN, rank]
        passed += work[_GAIN, rank] * step


@subroutine
def _normalizer(recipe: Recipe, forces: Array) -> float:
    if not recipe.normalizes:
        return 1.0
    if recipe.draws_pairs:
        return 1 / recipe.pair_count
    force = 2 * _total(forces)
    return math.log1p(force) / (math.log(2.0) * force) if force > 0 else 1.0


@inlined
def _total(values: Array) -> float:
    """Add up in four chains, which the processor overlaps."""
    first = second = third = fourth = 0.0
    for step in range(len(values) // 4):
        first += values[4 * step]
        second += values[4 * step + 1]
        third += values[4 * step + 2]
        fourth += values[4 * step + 3]
    for index in range(len(values) // 4 * 4, len(values)):
        first += values[index]
    return (first + second) + (third + fourth)


@inlined
def _divides_by_gap(recipe: Recipe, work: Array, size: int) -> bool:
    return bool(recipe.divides_by_gap and work[_SCORE, 0] != work[_SCORE, size - 1])


@inlined
def _worth_line(recipe: Recipe, work: Array, upper: int) -> int:
    return _WORTH_OF_DEMOTION if recipe.measure == MAP and work[_GAIN, upper] > 0 else _WORTH


@inlined
def _stake(recipe: Recipe, by_gap: bool, lead: float, worth: float, gap: float) -> float:
    """Return a pair's weight from its differences in gain, in worth and in score."""
    change = (1.0 if lead != 0 else 0.0) if recipe.measure == PAIRWISE else abs(lead * worth)
    return change / (gap + _LEAST_GAP if by_gap else 1.0)


@inlined
def _derivatives(lead: float, upper_power: float, lower_power: float) -> tuple[float, float]:
    """Return the logistic loss's gradient by the lower row's score, and twice its hessian."""
    inverse = 1 / (upper_power + lower_power)
    kept, overturned = upper_power * inverse, lower_power * inverse
    return overturned if lead > 0 else -kept, 2 * max(kept * overturned, _LEAST_CURVATURE)


@subroutine
def _add_top_pairs(
    recipe: Recipe, work: Array, start: int, order: Array, debiasing: Debiasing
) -> None:
    """Pair each of the best-scored rows with all rows below it."""
    size, reference = len(order), math.inf
    by_gap = _divides_by_gap(recipe, work, size)
    for upper in range(min(recipe.pair_count, size - 1)):
        # An exponential for each row, where the plain formula takes one for each pair.
        if not reference - work[_SCORE, upper] < _WIDEST_SPREAD:
            reference = work[_SCORE, upper]
            scores, powers = work[_SCORE, upper:size], work[_POWER, upper:size]
            for index in range(len(scores)):
                powers[index] = exp(scores[index] - reference)
        _weigh_rows_below(recipe, by_gap, work, upper, size)
        pushes = work[_LATEST_PUSH, upper + 1 : size]
        curvatures = work[_LATEST_CURVATURE, upper + 1 : size]
        if order[upper] < debiasing.bias.shape[1]:
            for lower in range(upper + 1, size):
                if order[lower] < debiasing.bias.shape[1]:
                    factor = _debias(recipe, by_gap, work, upper, lower, start, order, debiasing)
                    work[_LATEST_PUSH, lower] *= factor
                    work[_LATEST_CURVATURE, lower] *= factor
        gradients, hessians = work[_GRADIENT, upper + 1 :], work[_HESSIAN, upper + 1 :]
        forces = work[_FORCE, upper + 1 :]
        for index in range(len(pushes)):
            gradients[index] += pushes[index]
            hessians[index] += curvatures[index]
            forces[index] += abs(pushes[index])
        work[_GRADIENT, upper] -= _total(pushes)
        work[_HESSIAN, upper] += _total(curvatures)


@inlined
def _weigh_rows_below(recipe: Recipe, by_gap: bool, work: Array, upper: int, size: int) -> None:
    """The hot loop. It has no sums and no branches, so that it vectorises."""
    line, first = _worth_line(recipe, work, upper), upper + 1
    score, scores = work[_SCORE, upper], work[_SCORE, first:size]
    power, powers = work[_POWER, upper], work[_POWER, first:]
    gain, gains = work[_GAIN, upper], work[_GAIN, first:]
    worth, worths = work[line, upper], work[line, first:]
    pushes, curvatures = work[_LATEST_PUSH, first:], work[_LATEST_CURVATURE, first:]
    for index in range(len(scores)):
        lead = gain - gains[index]
        stake = _stake(recipe, by_gap, lead, worth - worths[index], score - scores[index])
        push, curvature = _derivatives(lead, power, powers[index])
        pushes[index], curvatures[index] = push * stake, curvature * stake


@subroutine
def _add_drawn_pairs(
    recipe: Recipe,
    work: Array,
    start: int,
    first_number: int,
    order: Array,
    ideal_order: Array,
    ranks: Array,
    debiasing: Debiasing,
) -> None:
    """Pair each row with rows drawn evenly from those that have another label."""
    size, tracked = len(order), debiasing.bias.shape[1]
    by_gap = _divides_by_gap(recipe, work, size)
    for rank in range(size):
        ranks[order[rank]] = rank
    # Rows of one label are a run in the ideal order, which a draw steps over.
    run_start = run_stop = 0
    for place in range(size):
        own = ranks[ideal_order[place]]
        if place == run_stop:
            run_start, run_stop = place, place + 1
            while run_stop < size and work[_GAIN, ranks[ideal_order[run_stop]]] == work[_GAIN, own]:
                run_stop += 1
        others = size - (run_stop - run_start)
        key = child_key(recipe.key, first_number + ideal_order[place])
        for draw in range(recipe.pair_count if others else 0):
            drawn = min(int(uniform(key, draw) * others), others - 1)
            other = ranks[ideal_order[drawn + (size - others) * (drawn >= run_start)]]
            upper, lower = min(own, other), max(own, other)
            lead, gap, stake = _compare(recipe, by_gap, work, upper, lower)
            if max(order[upper], order[lower]) < tracked:
                stake *= _debias(recipe, by_gap, work, upper, lower, start, order, debiasing)
            push, curvature = _derivatives(lead, 1.0, exp(-gap))
            work[_GRADIENT, upper] -= push * stake
            work[_GRADIENT, lower] += push * stake
            work[_HESSIAN, upper] += curvature * stake
            work[_HESSIAN, lower] += curvature * stake


@inlined
def _compare(
    recipe: Recipe, by_gap: bool, work: Array, upper: int, lower: int
) -> tuple[float, float, float]:
    """Return the differences in gain and in score between two ranks, and their pair's weight."""
    line = _worth_line(recipe, work, upper)
    lead, gap = work[_GAIN, upper] - work[_GAIN, lower], work[_SCORE, upper] - work[_SCORE, lower]
    return lead, gap, _stake(recipe, by_gap, lead, work[line, upper] - work[line, lower], gap)


@inlined
def _debias(
    recipe: Recipe,
    by_gap: bool,
    work: Array,
    upper: int,
    lower: int,
    start: int,
    order: Array,
    debiasing: Debiasing,
) -> float:
    """Record the cost of a pair whose positions both have biases; return its inverse propensity."""
    lead, gap, stake = _compare(recipe, by_gap, work, upper, lower)
    if lead == 0:
        return 1.0
    better, worse = (order[upper], order[lower]) if lead > 0 else (order[lower], order[upper])
    # XGBoost's cost: the softplus of the better row's advantage in score.
    cost = stake * (math.log(1 + exp(-gap)) + (gap if lead > 0 else 0.0))
    clicked, unclicked = debiasing.bias[0, better], debiasing.bias[1, worse]
    if unclicked >= LEAST_BIAS:
        debiasing.costs[0, start + better] += cost / unclicked
    if clicked >= LEAST_BIAS:
        debiasing.costs[1, start + worse] += cost / clicked
    return float(1 / (clicked * unclicked)) if min(clicked, unclicked) >= LEAST_BIAS else 1.0
