"""Areas under curves, which depend on the order of the predictions alone."""

import abc
import itertools
import math
from typing import ClassVar

import attrs
import numpy as np

from graftboost import DataError, Metric, Targets, parameter
from graftboost.extend import Array, Queries, warn
from graftboost.kernels import allowed_threads, inlined, kernel, map_ranges
from graftboost.metrics.classification import binary_labels


def _weights(targets: Targets) -> Array:
    return np.ones(targets.num_rows) if targets.weight is None else targets.weight


def _running_totals(score: Array, label: Array, weight: Array) -> tuple[Array, Array]:
    """Return the weights of true and of false rows down to each distinct score, after a 0."""
    order = np.argsort(score)[::-1]
    score, label, weight = score[order], label[order].astype(np.float64), weight[order]
    ends_of_ties = np.append(np.flatnonzero(score[1:] != score[:-1]), len(score) - 1)
    true = np.append(0, np.cumsum(label * weight)[ends_of_ties])
    return true, np.append(0, np.cumsum((1 - label) * weight)[ends_of_ties])


def _roc_area(score: Array, label: Array, weight: Array) -> float:
    true, false = _running_totals(score, label, weight)
    whole = true[-1] * false[-1]
    return float(np.trapezoid(true, false) / whole) if whole > 0 else math.nan


class _Area(Metric):
    """The mean area over label columns, over classes against the rest, or over queries."""

    higher_is_better = True
    weighs_classes: ClassVar[bool]
    undefined_for_queries: ClassVar[str]

    @abc.abstractmethod
    def _of_rows(self, score: Array, label: Array, weight: Array) -> float:
        """Return the area for one column, or NaN if its labels are all of one class."""

    @abc.abstractmethod
    def _of_queries(self, prediction: Array, targets: Targets, threads: int) -> Array:
        """Return each query's area, or NaN where it has none."""

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        threads = allowed_threads()
        if targets.group_starts is not None:
            return self._over_queries(prediction, targets, threads)
        targets.require(~np.isnan(prediction), prediction, "Predictions must not be NaN")
        weight = _weights(targets)
        scores, shares = prediction.reshape(len(prediction), -1).T, None
        if prediction.shape == targets.label.shape:
            labels = binary_labels(targets).reshape(targets.num_rows, -1).T
        elif prediction.ndim == 2 and prediction.shape[:1] == targets.label.shape:
            classes = targets.classes(len(scores))
            mass = np.bincount(classes, weight, len(scores))
            present = np.flatnonzero(mass)
            scores, labels = scores[present], classes == present[:, None]
            shares = mass[present] if self.weighs_classes else None
        else:
            raise DataError(
                f"The predictions have shape {prediction.shape}, "
                f"but the labels {targets.label.shape}."
            )

        def of_columns(start: int, stop: int) -> list[float]:
            return [self._of_rows(scores[it], labels[it], weight) for it in range(start, stop)]

        areas = np.concatenate(map_ranges(threads, of_columns, len(scores), 1, 1))
        area = float(np.average(areas, weights=shares))
        if math.isnan(area):
            warn("The AUC is undefined, as the labels are all of one class.")
        return area

    def _over_queries(self, prediction: Array, targets: Targets, threads: int) -> float:
        weights = Queries.of(targets).weights
        areas = self._of_queries(prediction, targets, threads)
        counts = ~np.isnan(areas) & (weights > 0)
        if not counts.any():
            warn(f"The AUC is undefined, as {self.undefined_for_queries}.")
            return math.nan
        return float(np.average(areas[counts], weights=weights[counts]))


@attrs.frozen
class AreaUnderRoc(_Area):
    """The area under the ROC curve. Classes count one against the rest, by their weight.

    With queries, it is the share of a query's pairs of unequal labels that are scored in order,
    with ties as half, averaged over the queries that have such pairs. Label columns are averaged.
    Weights count as repeated rows or queries, and classes that are absent from the labels are left
    out.
    """

    weighs_classes = True
    undefined_for_queries = "no query has labels that differ"

    def _of_rows(self, score: Array, label: Array, weight: Array) -> float:
        return _roc_area(score, label, weight)

    def _of_queries(self, prediction: Array, targets: Targets, threads: int) -> Array:
        queries = Queries.of(targets)
        score, ideal_order = queries.scores(prediction), queries.ideal_order
        areas = np.empty(len(queries.sizes))

        def write(which: slice, starts: Array, order: Array) -> None:
            scratch = np.empty((2, queries.sizes[which].max() + 1), np.int64)
            _share_pairs_in_order(
                score, queries.label, starts, order, ideal_order, scratch, areas[which]
            )

        queries.map_ranked(score, threads, write)
        return areas


@attrs.frozen
class AreaUnderPrecisionRecall(_Area):
    """The area under the precision-recall curve. Classes count alike, one against the rest.

    Ties are interpolated in true and false positives. With queries, it is the mean over those that
    have both classes. Label columns, weights and absent classes count as in `auc`.
    """

    weighs_classes = False
    undefined_for_queries = "no query has labels of both classes"

    def _of_rows(self, score: Array, label: Array, weight: Array) -> float:
        order = np.argsort(score)[::-1]
        ranked = score[order]
        ends_of_ties = np.append(ranked[1:] != ranked[:-1], True)
        return _precision_recall_area(
            ends_of_ties, label[order].astype(np.float64), weight[order].astype(np.float64)
        )

    def _of_queries(self, prediction: Array, targets: Targets, threads: int) -> Array:
        queries = Queries.of(targets)
        binary_labels(targets)
        score, areas = queries.scores(prediction), np.empty(len(queries.sizes))

        def write(which: slice, starts: Array, order: Array) -> None:
            _precision_recall_areas(score, queries.label, starts, order, areas[which])

        queries.map_ranked(score, threads, write)
        return areas


@attrs.frozen
class AveragePrecision(AreaUnderPrecisionRecall):
    """The mean precision at the true rows' scores: `aucpr` without its interpolation."""

    def _of_rows(self, score: Array, label: Array, weight: Array) -> float:
        true, false = _running_totals(score, label, weight)
        if not (true[-1] > 0 and false[-1] > 0):
            return math.nan
        precision = true / np.where(true > 0, true + false, 1)
        return float(np.sum(np.diff(true) * precision[1:]) / true[-1])

    def _of_queries(self, prediction: Array, targets: Targets, threads: int) -> Array:
        queries = Queries.of(targets)
        scores, labels = (
            np.split(values, queries.starts[1:-1])
            for values in (queries.scores(prediction), binary_labels(targets))
        )
        return np.array(list(map(self._of_rows, scores, labels, map(np.ones, queries.sizes))))


@attrs.frozen(kw_only=True)
class AucMu(Metric):
    """The mean AUC over all pairs of classes (Kleiman and Page, 2019).

    It scores the margins.
    """

    auc_mu_weights: tuple[float, ...] | None = parameter(
        None,
        "The costs of confusing each two classes, as a flattened matrix. Unset, 1.",
        at_least=0,
    )

    higher_is_better = True
    scores_margins = True

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        if prediction.ndim != 2:
            raise DataError("It needs a prediction for each class, as multi:softprob gives.")
        count, weight = prediction.shape[1], _weights(targets)
        classes, costs = targets.classes(count), np.array(self.auc_mu_weights or [1.0] * count**2)
        if len(costs) != count**2:
            raise DataError(f"For {count} classes, auc_mu_weights needs {count**2} values.")
        costs = costs.reshape(count, count) * (1 - np.eye(count))
        present = np.flatnonzero(np.bincount(classes, weight, count)).tolist()
        members = {own: np.flatnonzero(classes == own) for own in present}

        def area(first: int, second: int) -> float:
            rows = np.append(members[first], members[second])
            direction = costs[second] - costs[first]
            used = np.flatnonzero(direction)
            score = (prediction[np.ix_(rows, used)] * direction[used]).sum(axis=1)
            return _roc_area(score, classes[rows] == first, weight[rows])

        if len(present) < 2:
            warn("The AUC is undefined, as the labels are all of one class.")
            return math.nan
        return float(np.mean([area(*pair) for pair in itertools.combinations(present, 2)]))


@attrs.frozen
class Gini(Metric):
    """The normalised Gini coefficient: 1 for the labels' own order, and 0 for a random one.

    For two classes it is 2 AUC - 1.
    """

    higher_is_better = True

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        targets.require_one_column()
        if prediction.ndim != 1:
            raise DataError(f"It takes one prediction for each row, not {prediction.shape[1]}.")
        targets.require(~np.isnan(prediction), prediction, "Predictions must not be NaN")
        label, weight = targets.label.astype(np.float64), _weights(targets)
        if np.ptp(label[weight > 0]) == 0:
            warn("The Gini coefficient is undefined, as the labels are all the same.")
            return math.nan
        excess = weight * (label - targets.mean(label))

        def lorenz_area(score: Array) -> float:
            """Return the area between the curve and its diagonal, but for a constant factor."""
            _, tie = np.unique(score, return_inverse=True)
            mass = np.bincount(tie, weight)
            return float(np.sum((np.cumsum(mass) - mass / 2)[tie] * excess))

        return lorenz_area(prediction) / lorenz_area(label)


@inlined
def _precision_integral(true: float, false: float, more_true: float, more_false: float) -> float:
    """Integrate precision over the true positives of one tie, mixed evenly with its false ones.

    `true` and `false` are the weights ranked above the tie.
    """
    if more_true <= 0:
        return 0.0
    above, more = true + false, more_true + more_false
    purity = more_true / more
    carried = (true - purity * above) * math.log1p(more / above) if above > 0 else 0.0
    return purity * (more_true + carried)


@kernel
def _precision_recall_area(ends_of_ties: Array, label: Array, weight: Array) -> float:
    """All three are (rows,), from the best score down; `ends_of_ties` is boolean."""
    integral = true = false = more_true = more_false = 0.0
    for row in range(len(label)):
        more_true += label[row] * weight[row]
        more_false += (1.0 - label[row]) * weight[row]
        if ends_of_ties[row]:
            integral += _precision_integral(true, false, more_true, more_false)
            true, false, more_true, more_false = true + more_true, false + more_false, 0.0, 0.0
    return integral / true if true > 0 and false > 0 else math.nan


@kernel
def _precision_recall_areas(
    score: Array, label: Array, starts: Array, order: Array, areas: Array
) -> None:
    """Fill `areas`, (queries,). The others are as `Queries.map_ranked` has them."""
    for query in range(len(areas)):
        start, stop = starts[query], starts[query + 1]
        integral = true = false = more_true = more_false = 0.0
        for index in range(start, stop):
            row = start + order[index]
            more_true += label[row]
            more_false += 1.0 - label[row]
            if index + 1 == stop or score[start + order[index + 1]] != score[row]:
                integral += _precision_integral(true, false, more_true, more_false)
                true, false, more_true, more_false = true + more_true, false + more_false, 0.0, 0.0
        areas[query] = integral / true if true > 0 and false > 0 else math.nan


@kernel
def _share_pairs_in_order(
    score: Array,
    label: Array,
    starts: Array,
    order: Array,
    ideal_order: Array,
    scratch: Array,
    areas: Array,
) -> None:
    """Fill `areas`, (queries,), with the share of pairs of unequal labels that are scored in order.

    A tie of scores counts half. `scratch` is int64, (2, longest query + 1).
    """
    # A row's label rank is 1 + the number of rows with higher labels, so equal labels share one.
    # `seen` is a Fenwick tree that counts, by label rank, the rows that scored higher.
    label_ranks, seen = scratch[0], scratch[1]
    for query in range(len(areas)):
        start, size = starts[query], starts[query + 1] - starts[query]
        pairs = higher = 0
        for rank in range(size):
            position = ideal_order[start + rank]
            if label[start + position] < label[start + ideal_order[start + higher]]:
                higher = rank
            label_ranks[position], seen[rank + 1] = higher + 1, 0
            pairs += higher
        in_order = out_of_order = first_tied = 0
        for rank in range(size):
            position = order[start + rank]
            while score[start + order[start + first_tied]] > score[start + position]:
                node = label_ranks[order[start + first_tied]]
                while node <= size:
                    seen[node] += 1
                    node += node & -node
                first_tied += 1
            in_order += _count_up_to(seen, label_ranks[position] - 1)
            out_of_order += first_tied - _count_up_to(seen, label_ranks[position])
        areas[query] = (pairs + in_order - out_of_order) / (2 * pairs) if pairs else math.nan


@inlined
def _count_up_to(seen: Array, node: int) -> int:
    count = 0
    while node > 0:
        count += seen[node]
        node -= node & -node
    return count
