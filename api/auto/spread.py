"""A second, small model that predicts how large a regression's errors are."""

import attrs
import numpy as np

from graftboost.auto.cleaning import row_numbers
from graftboost.core.base.arrays import Array
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.cross_validation import cv
from graftboost.core.learner.splitting import Splitter

_MOST_COLUMNS, _MOST_PREDICTIONS = 40, 8
_LEAST_ROWS, _LEAST_LEAF_ROWS = 100, 20
_FOLDS, _MOST_ROUNDS, _PATIENCE = 3, 80, 5
_TIME_BLOCKS = 12
_LEAST_ROOT = 0.25  # As a share of its mean


@attrs.frozen(eq=False)
class Spread:
    """Predicts from some encoded `columns` and the prediction itself.

    The Learner's label is the square root of an error's size, which outliers sway little.
    """

    columns: tuple[int, ...]
    learner: Learner

    def predict(self, data: Dataset, prediction: Array) -> Array:
        """Return the relative size of the error of each of (rows, labels) predictions."""
        roots = self.learner.predict(_inputs(data, self.columns, prediction))
        return _sizes(roots).reshape(prediction.shape)


def learn(
    model: Learner, data: Dataset, prediction: Array, errors: Array, splitter: Splitter
) -> tuple[Spread | None, Array]:
    """Learn from the (rows, labels) errors of a `model` on held-out rows.

    Return None if errors are alike everywhere, and each row's size as predicted without that row.
    """
    roots = np.sqrt(errors)
    if splitter.time is not None:  # Every row needs a size, so hold out periods and not futures.
        periods = np.searchsorted(np.sort(splitter.time), splitter.time) * _TIME_BLOCKS
        splitter = attrs.evolve(splitter, groups=periods // len(roots), time=None)
        splitter = splitter.take(np.arange(len(roots)))
    splits = splitter.cover(_FOLDS, "spread")
    if len(roots) < _LEAST_ROWS or len(splits) < _FOLDS or not roots.any(axis=0).all():
        return None, np.ones_like(errors)
    no_features = {splitter.group_column, *row_numbers(data)}
    by_use = np.argsort(-_use_of_columns(model), kind="stable").tolist()
    chosen = tuple(sorted([at for at in by_use if at not in no_features][:_MOST_COLUMNS]))
    train = Dataset(_inputs(data, chosen, prediction), roots / roots.mean(axis=0))
    learner = Learner.create(
        eta=0.15,
        max_depth=3,
        min_data_in_leaf=max(_LEAST_LEAF_ROWS, len(roots) // 100),
        max_bin=32,
        nthread=model.context.threads,
        verbosity=0,
    )
    folds = [(split.train, split.valid) for split in splits]
    result = cv(learner, train, _MOST_ROUNDS, folds, early_stopping_rounds=_PATIENCE)
    if result.num_rounds == 1:
        return None, np.ones_like(errors)
    for _ in range(
        result.num_rounds
    ):  # Unlike `fit`, this is no run for plugins' callbacks to log.
        learner.update(train)
    return Spread(chosen, learner.reset()), _sizes(result.predictions).reshape(errors.shape)


def _use_of_columns(model: Learner) -> Array:
    """Return the importances, or zeros if the booster has none."""
    if not hasattr(model.components.booster, "importance"):
        return np.zeros(model.num_features)
    return np.asarray(np.abs(model.importance()).reshape(model.num_features, -1).sum(axis=1))


def _inputs(data: Dataset, columns: tuple[int, ...], prediction: Array) -> Array:
    cells = data.features.read(slice(None), np.array(columns, np.intp))
    return np.concatenate([cells, prediction[:, :_MOST_PREDICTIONS]], axis=1, dtype=np.float32)


def _sizes(roots: Array) -> Array:
    return np.asarray(np.square(np.maximum(roots, _LEAST_ROOT), dtype=np.float64))
