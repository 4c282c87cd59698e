"""Choosing arithmetic columns: useful pairs, principal components and linear fits."""

import itertools
from typing import Literal

import attrs
import numpy as np

from graftboost.auto.arithmetic import Arithmetic
from graftboost.auto.statistics import PseudoResiduals
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner

_MOST_COLUMNS, _MOST_ROWS = 48, 20_000
_MOST_PAIRED_COLUMNS, _MOST_PAIRS = 10, 12
_MOST_COMPONENTS, _MOST_OUTPUTS = 12, 8
_ALIKE_SPREADS = 3  # Columns whose spreads are within this factor probably have the same unit.
_RIDGE = 1.0  # In rows
# A short run on a sample, in which the pairs compete with each other and with their columns
_TRIAL_ROWS, _TRIAL_ROUNDS = 5000, 30
_TRIAL = {"eta": 0.2, "max_depth": 5, "min_data_in_leaf": 10, "max_bin": 32, "subsample": 0.7}


@attrs.frozen(eq=False, kw_only=True)
class NumericColumns:
    """A sample of the columns that may be combined, the most important first."""

    rows: Array
    columns: Array
    cells: Array  # float32 (rows, columns)
    centres: Array
    spreads: Array
    residuals: PseudoResiduals  # Of those rows

    @classmethod
    def of(cls, data: Dataset, gains: Array, residuals: PseudoResiduals) -> "NumericColumns | None":
        """Take columns that have gains, but no flags, small codes or mostly empty columns."""
        columns = np.argsort(-gains, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(gains))]
        rows = _spread_over(data.num_rows, _MOST_ROWS)
        cells = data.features.read(rows, columns)
        known = np.ma.masked_invalid(cells.astype(np.float64))
        centres, spreads = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        kept = np.array([len(np.unique(column)) > 4 for column in cells.T], bool)
        kept &= ((known.filled(0) != 0).mean(axis=0) > 0.1) & (spreads > 1e-30) & (spreads < 1e30)
        if kept.sum() < 2:
            return None
        return cls(
            rows=rows,
            columns=columns[kept],
            cells=cells[:, kept],
            centres=centres[kept],
            spreads=spreads[kept],
            residuals=PseudoResiduals(
                residuals.values[rows, :_MOST_OUTPUTS], residuals.weights[rows]
            ),
        )

    def best_pairs(self, context: Context) -> list[Arithmetic]:
        """Return the sums, differences, products and ratios from which trees gain the most."""
        rows, width = _spread_over(len(self.rows), _TRIAL_ROWS), len(self.columns)
        pairs, blocks = [], [self.cells[rows]]
        for pair in map(list, itertools.combinations(range(width)[:_MOST_PAIRED_COLUMNS], 2)):
            scale = self.spreads[pair[0]] / self.spreads[pair[1]]
            scale = 1 if 1 / _ALIKE_SPREADS < scale < _ALIKE_SPREADS else min(scale, 1e30)
            for each in (
                self._combined("sums", pair, [[1], [scale]]),
                self._combined("sums", pair, [[1], [-scale]]),
                self._combined("product", pair, [[1], [1]]),
                self._combined("ratio", pair, [[1], [1]]),
            ):
                pairs.append(each)
                blocks.append(each.compute(blocks[0][:, pair]))
        table, residuals = np.hstack(blocks), self.residuals
        table[np.isinf(table)] = np.nan
        trial = Learner.create(
            _TRIAL,
            colsample_bynode=0.5,
            multi_strategy="multi_output_tree",
            seed=context.seed,
            nthread=context.threads,
            verbosity=0,
        )
        labels = residuals.values[rows].astype(np.float32)
        trial.fit(Dataset(table, labels, weight=residuals.weights[rows]), _TRIAL_ROUNDS)
        gains = trial.importance("total_gain")[width:]
        best = np.argsort(-gains, kind="stable")[: min(_MOST_PAIRS, 2 * width)]
        return [pairs[index] for index in best if gains[index] > 0]

    def principal_components(self) -> Arithmetic:
        """Return the directions in which the standardised columns vary independently."""
        standard = self._standardised()
        vectors = np.linalg.eigh(_products(standard, standard))[1][:, ::-1][:, :_MOST_COMPONENTS]
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
        return self._sums(vectors * np.sign(largest))

    def linear_fits(self, mask: Array | None = None) -> Arithmetic:
        """Return a ridge regression for each output, and for pairs of classes that lie close.

        With a `mask` of the table's rows, the same regressions are fitted to those rows alone.
        """
        standard, targets = self._standardised(), self.residuals.values
        weights = self.residuals.weights * (1 if mask is None else mask[self.rows])
        fits = [_ridge(standard, targets, weights)]
        if (outputs := targets.shape[1]) > 2:
            classes = targets.argmax(axis=1)
            for first, second in _closest_classes(standard, classes)[:outputs]:
                sides = (classes == first).astype(float) - (classes == second)
                fits.append(_ridge(standard, sides[:, None], weights * np.abs(sides)))
        return self._sums(np.hstack(fits))

    def _standardised(self) -> Array:
        standard = (self.cells - self.centres) / self.spreads
        return np.where(np.isfinite(standard), standard, 0)

    def _sums(self, weights: Array) -> Arithmetic:
        # Rounding hides the last digits, in which builds of LAPACK differ.
        return self._combined("sums", slice(None), weights.round(5) / self.spreads[:, None])

    def _combined(
        self,
        kind: Literal["product", "ratio", "sums"],
        places: list[int] | slice,
        weights: Array | list[list[float]],
    ) -> Arithmetic:
        columns = tuple(self.columns[places].tolist())
        centres, spreads = self.centres[places], self.spreads[places]
        return Arithmetic(kind, columns, centres, spreads, np.asarray(weights))


def _spread_over(rows: int, most: int) -> Array:
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.intp)


def _ridge(standard: Array, targets: Array, weights: Array) -> Array:
    """Return (columns, outputs) slopes."""
    centred = standard - _products(weights[:, None], standard) / max(weights.sum(), 1e-30)
    weighted = centred * weights[:, None]
    penalised = _products(weighted, centred) + _RIDGE * np.eye(standard.shape[1])
    return np.linalg.solve(penalised, _products(weighted, targets))


def _closest_classes(standard: Array, classes: Array) -> list[tuple[int, int]]:
    """Return all pairs of classes, by the Mahalanobis distance of their means."""
    present, places = np.unique(classes, return_inverse=True)
    means = np.array([standard[classes == each].mean(axis=0) for each in present])
    within = standard - means[places]
    inverse = np.linalg.inv(_products(within, within) + _RIDGE * np.eye(standard.shape[1]))

    def distance(pair: tuple[int, int]) -> float:
        gap = means[pair[0]] - means[pair[1]]
        return float(gap @ inverse @ gap)

    pairs = sorted(itertools.combinations(range(len(present)), 2), key=distance)
    return [(present[first], present[second]) for first, second in pairs]


def _products(left: Array, right: Array) -> Array:
    """Return `left.T @ right` without BLAS, whose sums depend on its threads."""
    return np.asarray(np.einsum("ri,rj->ij", left, right))
