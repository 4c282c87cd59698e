"""Learning to rank with a loss of each query's whole list: XE-NDCG (Bruch, 2021)."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost import StepLimits, Targets, shardwise
from graftboost.extend import Array, CompiledObjective, GradientRequest, Queries
from graftboost.kernels import exp, kernel, map_ranges, uniform
from graftboost.objectives.binary import LIMITS_OF_LOG_ODDS

_LEAST_COMPLEMENT = 1e-10
_ROWS_PER_THREAD, _MOST_ROWS_PER_CALL = 10_000, 1 << 20


@attrs.frozen
class CrossEntropyNdcg(CompiledObjective):
    """The cross-entropy between the softmax of a query's scores and its rows' shares of the gain.

    A row's gain is 2^label less a uniform draw, which is made anew in each round.

    A query's hessians add up to less than 1, so `min_child_weight` defaults to 0.001.
    """

    default_metric = "ndcg"
    normalises_weights = True

    def implied_parameters(self) -> Mapping[str, Any]:
        return {"min_child_weight": 1e-3}  # The hessians of a whole query add up to less than 1.

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        label = Queries.of(targets).label
        targets.require_labels(np.isin(label, np.arange(32)), "whole numbers from 0 to 31")

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return np.zeros(1)  # Only differences between scores matter.

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    @shardwise
    def write_pairs(self, request: GradientRequest) -> None:
        queries, key, pairs = Queries.of(request.targets), request.key, request.pairs[0]
        score, gains = queries.scores(request.margin.reshape(-1)), queries.gains(True)
        weights, numbers = queries.relative_weights, queries.row_numbers

        def write(start: int, stop: int) -> None:
            first, last = np.searchsorted(queries.starts, (start, stop))
            starts, scratch = queries.starts[first : last + 1], np.empty((3, queries.longest))
            _write_queries(score, gains, numbers, key, starts, weights[first:last], scratch, pairs)

        threads = request.context.threads
        map_ranges(threads, write, len(score), _ROWS_PER_THREAD, _MOST_ROWS_PER_CALL)


@kernel
def _write_queries(
    score: Array,
    gains: Array,
    numbers: Array,
    key: int,
    starts: Array,
    weights: Array,
    scratch: Array,
    pairs: Array,
) -> None:
    """Fill `pairs`, (rows, 2), for the queries between `starts`. `scratch` is (3, longest query).

    Trees take only the hessian's diagonal. So the gradient has two more terms of the series for the
    inverse of the whole matrix, each of which is found from the term before it.
    """
    shares, terms, gradients = scratch[0], scratch[1], scratch[2]
    for query in range(len(weights)):
        start, size = starts[query], starts[query + 1] - starts[query]
        largest, total_power, total_gain = -math.inf, 0.0, 0.0
        for place in range(size):
            largest = max(largest, score[start + place])
        for place in range(size):
            row = start + place
            shares[place] = exp(score[row] - largest)
            terms[place] = gains[row] + 1.0 - uniform(key, numbers[row])
            total_power += shares[place]
            total_gain += terms[place]
        for place in range(size):
            shares[place] /= total_power
            terms[place] = gradients[place] = shares[place] - terms[place] / total_gain
        for _ in range(2):
            total = 0.0
            for place in range(size):
                terms[place] /= max(1.0 - shares[place], _LEAST_COMPLEMENT)
                total += terms[place]
            for place in range(size):
                terms[place] = shares[place] * (total - terms[place])
                gradients[place] += terms[place]
        for place in range(size):
            pairs[start + place, 0] = weights[query] * gradients[place]
            pairs[start + place, 1] = weights[query] * shares[place] * (1.0 - shares[place])
