"""Metrics of the order in which each query's rows are scored."""

import abc
import re
from typing import Any

import attrs
import numpy as np

from graftboost import Metric, ParameterError, Targets, parameter, shardwise
from graftboost.extend import Array, Queries
from graftboost.kernels import allowed_threads, kernel

_SUFFIX = re.compile(r"(?:@(?P<cutoff>[0-9]+))?(?P<minus>-)?")


@attrs.frozen(kw_only=True)
class _TopKMetric(Metric):
    """The weighted mean of a score for each query. Tied predictions rank in the order given."""

    rank_cutoff: int = parameter(
        32, "The top rows of a query that count, as `@k` sets.", at_least=1, below=2**32
    )

    higher_is_better = True

    @classmethod
    def parse_suffix(cls, suffix: str) -> dict[str, Any]:
        parts = _SUFFIX.fullmatch(suffix)
        if parts is None:
            raise ParameterError(
                f"A ranking metric's name may end in '@k', '-' or '@k-', where k is a whole "
                f"number; got {suffix!r}."
            )
        values = {"rank_cutoff": parts["cutoff"], "score_without_relevant": parts["minus"] and 0}
        return {name: value for name, value in values.items() if value is not None}

    @abc.abstractmethod
    def _by_query(self, queries: Queries, score: Array, threads: int) -> Array:
        """Return each query's score."""

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        queries = Queries.of(targets)
        scores = self._by_query(queries, queries.scores(prediction), allowed_threads())
        return queries.mean(scores, queries.weights)

    def _top_sums(
        self, queries: Queries, score: Array, threads: int, gains: Array, discounts: Array
    ) -> Array:
        sums, discounts = np.empty(len(queries.sizes)), discounts[: self.rank_cutoff].copy()

        def write(which: slice, starts: Array, order: Array) -> None:
            _sum_discounted(gains, discounts, starts, order, sums[which])

        queries.map_ranked(score, threads, write)
        return sums


@attrs.frozen(kw_only=True)
class Precision(_TopKMetric):
    """The share of relevant rows among each query's top k, as in `pre@10`; labels are 0 or 1."""

    def _by_query(self, queries: Queries, score: Array, threads: int) -> Array:
        hits = self._top_sums(queries, score, threads, queries.relevance, np.ones(queries.longest))
        return np.asarray(hits / np.minimum(queries.sizes, self.rank_cutoff))


@attrs.frozen(kw_only=True)
class _NormalisedTopKMetric(_TopKMetric):
    score_without_relevant: float = parameter(
        1.0,
        "The score of a query that has no relevant row; a trailing `-` makes it 0.",
        at_least=0,
        at_most=1,
    )

    def _shares(self, reached: Array, best: Array) -> Array:
        shares = np.full(len(best), self.score_without_relevant, np.float64)
        return np.asarray(np.minimum(np.divide(reached, best, out=shares, where=best > 0), 1))


@attrs.frozen(kw_only=True)
class Ndcg(_NormalisedTopKMetric):
    """The normalised discounted cumulative gain of each query's top k, as in `ndcg@10`."""

    ndcg_exp_gain: bool = parameter(True, "A label's gain is 2^label - 1; otherwise the label.")
    label_gain: tuple[float, ...] | None = parameter(
        None, "The gains of the labels 0, 1, 2, ..., in place of `ndcg_exp_gain`.", at_least=0
    )

    @property
    def _gain(self) -> bool | tuple[float, ...]:
        return tuple(self.label_gain or ()) or self.ndcg_exp_gain

    def _by_query(self, queries: Queries, score: Array, threads: int) -> Array:
        gains = queries.gains(self._gain)
        reached = self._top_sums(queries, score, threads, gains, queries.discounts)
        return self._shares(reached, queries.ideal_gains(self._gain, self.rank_cutoff))


@attrs.frozen(kw_only=True)
class MeanAveragePrecision(_NormalisedTopKMetric):
    """The average precision of each query's top k, as in `map@10`; labels are 0 or 1."""

    def _by_query(self, queries: Queries, score: Array, threads: int) -> Array:
        relevance, sums = queries.relevance, np.empty(len(queries.sizes))

        def write(which: slice, starts: Array, order: Array) -> None:
            _sum_precisions(relevance, self.rank_cutoff, starts, order, sums[which])

        queries.map_ranked(score, threads, write)
        relevant = np.add.reduceat(relevance, queries.starts[:-1])
        return self._shares(sums, np.minimum(relevant, self.rank_cutoff))


@kernel
def _sum_discounted(
    gains: Array, discounts: Array, starts: Array, order: Array, sums: Array
) -> None:
    """Weigh `gains`, (rows,), by `discounts`, (ranks that count,), into `sums`, (queries,)."""
    for query in range(len(sums)):
        start, total = starts[query], 0.0
        for rank in range(min(len(discounts), starts[query + 1] - start)):
            total += gains[start + order[start + rank]] * discounts[rank]
        sums[query] = total


@kernel
def _sum_precisions(
    relevance: Array, cutoff: int, starts: Array, order: Array, sums: Array
) -> None:
    """Add up the precision at each relevant rank before `cutoff` into `sums`, (queries,)."""
    for query in range(len(sums)):
        start, hits, total = starts[query], 0.0, 0.0
        for rank in range(min(cutoff, starts[query + 1] - start)):
            hit = relevance[start + order[start + rank]]
            hits += hit
            total += hit * hits / (rank + 1)
        sums[query] = total
