"""Learning to rank: LambdaMART, with the position debiasing of Unbiased LambdaMART."""

import abc
from typing import ClassVar

import attrs
import numpy as np

from graftboost import ParameterError, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, CompiledObjective, GradientRequest, Queries, warn
from graftboost.kernels import read_only
from graftboost.objectives import lambdas
from graftboost.objectives.binary import LIMITS_OF_LOG_ODDS

_BIAS_NAMES = ("clicked_bias", "unclicked_bias")
_DEFAULT_PAIR_COUNTS = {"topk": 32, "mean": 1}
_UNSET_PAIR_COUNT = 2**32 - 1  # As XGBoost's files spell it.
_POSITIONS_UNDER_MEAN = 32
_MOST_DRAWS = 65_535
_WORK_PER_DRAW = 16

_NO_ORDER = read_only(np.empty(0, np.int64))
_NO_NUMBERS = read_only(np.empty(0))


@attrs.frozen(kw_only=True)
class LambdaRank(CompiledObjective):
    """A logistic loss on pairs of rows in a query, each weighed by what a swap would change."""

    lambdarank_pair_method: str = parameter(
        "topk",
        "`topk` pairs each best-scored row with all below it; `mean` draws partners for every row.",
        choices=list(_DEFAULT_PAIR_COUNTS),
    )
    lambdarank_num_pair_per_sample: int | None = parameter(
        None,
        "The k of `topk` (unset, 32), or the draws for each row under `mean` (unset, 1).",
        at_least=1,
        at_most=_UNSET_PAIR_COUNT,
    )
    lambdarank_normalization: bool = parameter(
        True, "Damp queries with large gradients (`topk`), or divide by the draws (`mean`)."
    )
    lambdarank_score_normalization: bool = parameter(
        True, "Divide each pair's weight by the gap between its scores."
    )
    lambdarank_unbiased: bool = parameter(
        False, "Estimate and undo position bias, for clicks whose rows are in the order shown."
    )
    lambdarank_bias_norm: float = parameter(
        1.0, "How strongly the estimated position biases are drawn towards 1.", at_least=0
    )
    double_hessian: bool = parameter(True, "Double the hessian, as XGBoost does.")

    normalises_weights = True
    measure: ClassVar[int]
    metric_name: ClassVar[str] = "ndcg"

    def __attrs_post_init__(self) -> None:
        if self._draws_pairs and self._pair_count > _MOST_DRAWS:
            raise ParameterError(
                f"Parameter 'lambdarank_num_pair_per_sample' must be <= {_MOST_DRAWS} under "
                f"'mean'; got {self._pair_count}. For all pairs, use 'topk'."
            )

    @property
    def default_metric(self) -> str:
        return self.metric_name if self._draws_pairs else f"{self.metric_name}@{self._pair_count}"

    @property
    def learnt(self) -> tuple[str, ...]:
        return _BIAS_NAMES if self.lambdarank_unbiased else ()

    @property
    def _draws_pairs(self) -> bool:
        return self.lambdarank_pair_method == "mean"

    @property
    def _pair_count(self) -> int:
        count = self.lambdarank_num_pair_per_sample
        if count is None or count == _UNSET_PAIR_COUNT:
            return _DEFAULT_PAIR_COUNTS[self.lambdarank_pair_method]
        return int(count)

    @abc.abstractmethod
    def _gains(self, queries: Queries) -> Array:
        """Return float64 values in the order of the labels, or raise for a label without one."""

    def _ideal_gains(self, queries: Queries) -> Array:
        return _NO_NUMBERS

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        self._gains(Queries.of(targets))
        if self.lambdarank_bias_norm != 1 and not self.lambdarank_unbiased:
            warn("Parameter 'lambdarank_bias_norm' has no effect without 'lambdarank_unbiased'.")

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return np.zeros(1)  # Only differences between scores matter.

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    @shardwise
    def write_pairs(self, request: GradientRequest) -> None:
        queries = Queries.of(request.targets)
        score, gains = queries.scores(request.margin.reshape(-1)), self._gains(queries)
        weights, ideal_gains = queries.relative_weights, self._ideal_gains(queries)
        ideal_order = queries.ideal_order if self._draws_pairs else _NO_ORDER
        numbers = queries.row_numbers if self._draws_pairs else _NO_ORDER
        discounts, bias = queries.discounts, self._bias(queries)
        debiasing = lambdas.Debiasing(bias, np.zeros((2, len(score) if bias.size else 0)))
        settings = lambdas.PairSettings(
            measure=self.measure,
            draws_pairs=self._draws_pairs,
            pair_count=self._pair_count,
            normalizes=bool(self.lambdarank_normalization),
            divides_by_gap=bool(self.lambdarank_score_normalization),
            key=request.key,
        )

        def write(which: slice, starts: Array, order: Array) -> None:
            longest = queries.sizes[which].max()
            lambdas.write_lambdas(
                settings,
                lambdas.Rows(score, gains, order, ideal_order, numbers),
                starts,
                weights[which],
                ideal_gains[which],
                discounts,
                debiasing,
                np.zeros((lambdas.SCRATCH_ROWS, longest)),
                np.empty(longest, np.int64),
                request.pairs[0],
            )

        if self._draws_pairs:
            work_per_row = self._pair_count * _WORK_PER_DRAW
        else:
            work_per_row = min(self._pair_count, queries.longest)
        queries.map_ranked(score, request.context.threads, write, work_per_row)
        if not self.double_hessian:
            request.pairs[0, :, 1] /= 2
        if bias.size:
            self._estimate_bias(debiasing, queries, request)

    def _bias(self, queries: Queries) -> Array:
        """Return (2, positions) biases; a position that has no estimate yet starts at 1."""
        positions = _POSITIONS_UNDER_MEAN if self._draws_pairs else self._pair_count
        bias = np.ones((2, min(positions, queries.longest) if self.lambdarank_unbiased else 0))
        for own, name in zip(bias, _BIAS_NAMES, strict=True):
            known = getattr(self, name, _NO_NUMBERS)[: len(own)]
            own[: len(known)] = known
        return bias

    def _estimate_bias(
        self, debiasing: lambdas.Debiasing, queries: Queries, request: GradientRequest
    ) -> None:
        """A position's bias is its pairs' cost relative to that of the first position."""
        shard = request.targets.shard
        for name, bias, costs in zip(_BIAS_NAMES, debiasing.bias, debiasing.costs, strict=True):
            totals = shard.totals_by(queries.positions, costs, queries.longest)[: len(bias)]
            if totals[0] >= lambdas.LEAST_BIAS:
                bias = (totals / totals[0]) ** (1 / (1 + self.lambdarank_bias_norm))
            # Model files hold float32, and training must resume from them exactly.
            request.learnt[name] = bias.astype(np.float32)


@attrs.frozen(kw_only=True)
class RankNdcg(LambdaRank):
    """LambdaMART for NDCG: ranks the rows of each query by graded relevance.

    Under the pair method "topk", each of the k best-scored rows is paired with every row below it;
    k is 32 by default. "mean" draws partners for every row, 1 by default, from the rows with
    another label. The draws depend on the seed, the round and the row alone.

    `lambdarank_normalization` scales a query's gradients by log2(1 + S) / S under "topk", where S
    is twice the sum of its pairs' absolute gradients. Under "mean" it divides by the number of
    draws. `lambdarank_score_normalization` divides a pair's weight by its gap in score plus 0.01,
    unless all of the query's scores tie.

    With `lambdarank_unbiased`, `Learner.objective_state` has each position's bias relative to the
    first: "clicked_bias" (XGBoost's `ti+`) for a pair's more relevant row, and "unclicked_bias"
    (`tj-`) for the other. They are raised to the power 1 / (1 + `lambdarank_bias_norm`), which
    draws them towards 1. The first k positions have biases under "topk", and the first 32 under
    "mean", or as many as the longest query has. Pairs that reach further are not corrected.

    All this holds for `rank:map` and `rank:pairwise` too. `label_gain` must not fall.
    """

    ndcg_exp_gain: bool = parameter(True, "A label's gain is 2^label - 1; otherwise the label.")
    label_gain: tuple[float, ...] | None = parameter(
        None, "The gains of the labels 0, 1, 2, ..., in place of `ndcg_exp_gain`.", at_least=0
    )

    measure = lambdas.NDCG

    @property
    def _gain(self) -> bool | tuple[float, ...]:
        return tuple(self.label_gain or ()) or self.ndcg_exp_gain

    def _gains(self, queries: Queries) -> Array:
        return queries.gains(self._gain)

    def _ideal_gains(self, queries: Queries) -> Array:
        cutoff = queries.longest if self._draws_pairs else self._pair_count
        return queries.ideal_gains(self._gain, cutoff)


@attrs.frozen(kw_only=True)
class RankMap(LambdaRank):
    """LambdaMART for mean average precision: ranks the rows of each query by labels 0 and 1."""

    measure = lambdas.MAP
    metric_name = "map"

    def _gains(self, queries: Queries) -> Array:
        return queries.relevance


@attrs.frozen(kw_only=True)
class RankPairwise(LambdaRank):
    """RankNet's loss: all pairs of unequal labels in a query count alike."""

    measure = lambdas.PAIRWISE

    def _gains(self, queries: Queries) -> Array:
        return read_only(queries.label.astype(np.float64))
