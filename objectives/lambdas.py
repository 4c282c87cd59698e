"""The compiled gradients (lambdas) of LambdaMART, summed over pairs of rows in each query."""

import math
from typing import NamedTuple

from graftboost.extend import Array
from graftboost.kernels import child_key, exp, inlined, kernel, subroutine, uniform, unsigned

PAIRWISE, NDCG, MAP = range(3)

# The rows of the scratch table, each with an entry for every rank of one query. Swapping two rows
# of the data changes the metric by their difference in gain times their difference in discount.
(
    _SCORE,
    _POWER,  # exp(score - a reference score)
    _GAIN,
    _DISCOUNT,  # What a unit of gain at this rank adds to the metric
    _DEMOTION_DISCOUNT,  # The same under MAP, when the relevant row of the pair moves down
    _GRADIENT,
    _HESSIAN,
    _ABS_LAMBDA_SUM,  # For XGBoost's lambdarank_normalization
    _PAIR_LAMBDA,  # The gradient of the pair with the current upper row,
    _PAIR_HESSIAN,  # and its hessian
    SCRATCH_ROWS,
) = range(11)

LEAST_BIAS = 1e-16
_LEAST_CURVATURE = 1e-16
_LEAST_GAP = 0.01
# Powers are relative to a reference score, and would underflow much further below it.
_WIDEST_SPREAD = 300.0


class PairSettings(NamedTuple):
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

    Index 0 is for a pair's more relevant row, and 1 for the other. No positions means no debiasing.
    """

    bias: Array
    costs: Array


@kernel
def write_lambdas(
    settings: PairSettings,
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
    float64 `work`, (SCRATCH_ROWS, longest query), and int64 `ranks`, (longest query,).
    """
    for query in range(len(weights)):
        start, stop = starts[query], starts[query + 1]
        size, order = stop - start, rows.order[start:stop]
        for rank in range(size):
            row = unsigned(start + order[rank])
            work[_SCORE, rank], work[_GAIN, rank] = rows.score[row], rows.gain[row]
            work[_GRADIENT, rank] = work[_HESSIAN, rank] = work[_ABS_LAMBDA_SUM, rank] = 0.0
        scale = weights[query]
        if scale > 0:
            if settings.measure == NDCG:
                inverse = 1 / ideal_gains[query] if ideal_gains[query] > 0 else 0.0
                for rank in range(size):
                    work[_DISCOUNT, rank] = discounts[rank] * inverse
            elif settings.measure == MAP:
                _set_map_discounts(work, size)
            if settings.draws_pairs:
                ideal_order = rows.ideal_order[start:stop]
                _add_drawn_pairs(
                    settings, work, start, rows.number[start], order, ideal_order, ranks, debiasing
                )
            else:
                _add_top_pairs(settings, work, start, order, debiasing)
            scale *= _normalizer(settings, work[_ABS_LAMBDA_SUM, :size])
        for rank in range(size):
            row = unsigned(start + order[rank])
            pairs[row, 0] = work[_GRADIENT, rank] * scale
            pairs[row, 1] = work[_HESSIAN, rank] * scale


@subroutine
def _set_map_discounts(work: Array, size: int) -> None:
    """Moving a relevant row changes its own precision, and that of each relevant row it passes."""
    share = 1 / max(1.0, _total(work[_GAIN, :size]))
    hits = passed = 0.0
    for rank in range(size):
        step = share / (rank + 1)
        work[_DISCOUNT, rank] = (hits + 1) * step - passed
        work[_DEMOTION_DISCOUNT, rank] = hits * step - passed
        hits += work[_GAIN, rank]
        passed += work[_GAIN, rank] * step


@subroutine
def _normalizer(settings: PairSettings, abs_sums: Array) -> float:
    if not settings.normalizes:
        return 1.0
    if settings.draws_pairs:
        return 1 / settings.pair_count
    total = 2 * _total(abs_sums)
    return math.log1p(total) / (math.log(2.0) * total) if total > 0 else 1.0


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
def _divides_by_gap(settings: PairSettings, work: Array, size: int) -> bool:
    return bool(settings.divides_by_gap and work[_SCORE, 0] != work[_SCORE, size - 1])


@inlined
def _discount_row(settings: PairSettings, work: Array, upper: int) -> int:
    return _DEMOTION_DISCOUNT if settings.measure == MAP and work[_GAIN, upper] > 0 else _DISCOUNT


@inlined
def _pair_weight(
    settings: PairSettings, by_gap: bool, gain_gap: float, discount: float, gap: float
) -> float:
    """Return a pair's weight from its differences in gain, in discount and in score."""
    change = (
        (1.0 if gain_gap != 0 else 0.0)
        if settings.measure == PAIRWISE
        else abs(gain_gap * discount)
    )
    return change / (gap + _LEAST_GAP if by_gap else 1.0)


@inlined
def _derivatives(gain_gap: float, upper_power: float, lower_power: float) -> tuple[float, float]:
    """Return the logistic loss's gradient by the lower row's score, and twice its hessian."""
    inverse = 1 / (upper_power + lower_power)
    kept, overturned = upper_power * inverse, lower_power * inverse
    return overturned if gain_gap > 0 else -kept, 2 * max(kept * overturned, _LEAST_CURVATURE)


@subroutine
def _add_top_pairs(
    settings: PairSettings, work: Array, start: int, order: Array, debiasing: Debiasing
) -> None:
    """Pair each of the best-scored rows with all rows below it."""
    size, reference = len(order), math.inf
    by_gap = _divides_by_gap(settings, work, size)
    for upper in range(min(settings.pair_count, size - 1)):
        # An exponential for each row, where the plain formula takes one for each pair.
        if not reference - work[_SCORE, upper] < _WIDEST_SPREAD:
            reference = work[_SCORE, upper]
            scores, powers = work[_SCORE, upper:size], work[_POWER, upper:size]
            for index in range(len(scores)):
                powers[index] = exp(scores[index] - reference)
        _weigh_rows_below(settings, by_gap, work, upper, size)
        lambdas = work[_PAIR_LAMBDA, upper + 1 : size]
        curvatures = work[_PAIR_HESSIAN, upper + 1 : size]
        if order[upper] < debiasing.bias.shape[1]:
            for lower in range(upper + 1, size):
                if order[lower] < debiasing.bias.shape[1]:
                    factor = _debias(settings, by_gap, work, upper, lower, start, order, debiasing)
                    work[_PAIR_LAMBDA, lower] *= factor
                    work[_PAIR_HESSIAN, lower] *= factor
        gradients, hessians = work[_GRADIENT, upper + 1 :], work[_HESSIAN, upper + 1 :]
        abs_sums = work[_ABS_LAMBDA_SUM, upper + 1 :]
        for index in range(len(lambdas)):
            gradients[index] += lambdas[index]
            hessians[index] += curvatures[index]
            abs_sums[index] += abs(lambdas[index])
        work[_GRADIENT, upper] -= _total(lambdas)
        work[_HESSIAN, upper] += _total(curvatures)


@inlined
def _weigh_rows_below(
    settings: PairSettings, by_gap: bool, work: Array, upper: int, size: int
) -> None:
    """The hot loop. It has no sums and no branches, so that it vectorises."""
    which, first = _discount_row(settings, work, upper), upper + 1
    score, scores = work[_SCORE, upper], work[_SCORE, first:size]
    power, powers = work[_POWER, upper], work[_POWER, first:]
    gain, gains = work[_GAIN, upper], work[_GAIN, first:]
    discount, lower_discounts = work[which, upper], work[which, first:]
    lambdas, curvatures = work[_PAIR_LAMBDA, first:], work[_PAIR_HESSIAN, first:]
    for index in range(len(scores)):
        gain_gap = gain - gains[index]
        weight = _pair_weight(
            settings, by_gap, gain_gap, discount - lower_discounts[index], score - scores[index]
        )
        lambda_, curvature = _derivatives(gain_gap, power, powers[index])
        lambdas[index], curvatures[index] = lambda_ * weight, curvature * weight


@subroutine
def _add_drawn_pairs(
    settings: PairSettings,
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
    by_gap = _divides_by_gap(settings, work, size)
    for rank in range(size):
        ranks[order[rank]] = rank
    # Rows of one label are a run in the ideal order, which a draw steps over.
    run_start = run_stop = 0
    for index in range(size):
        own = ranks[ideal_order[index]]
        if index == run_stop:
            run_start, run_stop = index, index + 1
            while run_stop < size and work[_GAIN, ranks[ideal_order[run_stop]]] == work[_GAIN, own]:
                run_stop += 1
        others = size - (run_stop - run_start)
        key = child_key(settings.key, first_number + ideal_order[index])
        for draw in range(settings.pair_count if others else 0):
            drawn = min(int(uniform(key, draw) * others), others - 1)
            other = ranks[ideal_order[drawn + (size - others) * (drawn >= run_start)]]
            upper, lower = min(own, other), max(own, other)
            gain_gap, gap, weight = _compare(settings, by_gap, work, upper, lower)
            if max(order[upper], order[lower]) < tracked:
                weight *= _debias(settings, by_gap, work, upper, lower, start, order, debiasing)
            lambda_, curvature = _derivatives(gain_gap, 1.0, exp(-gap))
            work[_GRADIENT, upper] -= lambda_ * weight
            work[_GRADIENT, lower] += lambda_ * weight
            work[_HESSIAN, upper] += curvature * weight
            work[_HESSIAN, lower] += curvature * weight


@inlined
def _compare(
    settings: PairSettings, by_gap: bool, work: Array, upper: int, lower: int
) -> tuple[float, float, float]:
    """Return the differences in gain and in score between two ranks, and their pair's weight."""
    which = _discount_row(settings, work, upper)
    gain_gap, gap = (
        work[_GAIN, upper] - work[_GAIN, lower],
        work[_SCORE, upper] - work[_SCORE, lower],
    )
    return (
        gain_gap,
        gap,
        _pair_weight(settings, by_gap, gain_gap, work[which, upper] - work[which, lower], gap),
    )


@inlined
def _debias(
    settings: PairSettings,
    by_gap: bool,
    work: Array,
    upper: int,
    lower: int,
    start: int,
    order: Array,
    debiasing: Debiasing,
) -> float:
    """Record the cost of a pair whose positions both have biases; return its inverse propensity."""
    gain_gap, gap, weight = _compare(settings, by_gap, work, upper, lower)
    if gain_gap == 0:
        return 1.0
    better, worse = (order[upper], order[lower]) if gain_gap > 0 else (order[lower], order[upper])
    # XGBoost's cost: the softplus of the better row's advantage in score.
    cost = weight * (math.log(1 + exp(-gap)) + (gap if gain_gap > 0 else 0.0))
    clicked, unclicked = debiasing.bias[0, better], debiasing.bias[1, worse]
    if unclicked >= LEAST_BIAS:
        debiasing.costs[0, start + better] += cost / unclicked
    if clicked >= LEAST_BIAS:
        debiasing.costs[1, start + worse] += cost / clicked
    return float(1 / (clicked * unclicked)) if min(clicked, unclicked) >= LEAST_BIAS else 1.0
