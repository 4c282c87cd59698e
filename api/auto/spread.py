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
_KNOT_ROWS, _MOST_KNOTS = 100, 12
_LARGE, _USUAL_COVERAGE = 0.8, 0.9  # Quantiles of the errors
_LEAST_SIZE = 0.02  # As a share of the size over all rows
_NARROW_ENOUGH = 0.92  # A mean width, as a share of a constant one


@attrs.frozen(eq=False)
class Spread:
    """The Learner rates each row from some encoded `columns` and the prediction itself.

    `knots`, (labels, 2, knots), have some ratings and the sizes of the errors at those.
    """

    columns: tuple[int, ...]
    learner: Learner
    knots: Array

    def predict(self, data: Dataset, prediction: Array) -> Array:
        """Return the relative size of the error of each of (rows, labels) predictions."""
        return _sizes(self.learner.predict(_inputs(data, self.columns, prediction)), self.knots)


def learn(
    model: Learner, data: Dataset, prediction: Array, errors: Array, splitter: Splitter
) -> tuple[Spread | None, Array]:
    """Learn from the (rows, labels) errors of a `model` on held-out rows.

    Return None if errors are alike everywhere, and each row's size as predicted without that row.
    """
    count, large = len(errors), np.quantile(errors, _LARGE, axis=0)
    if splitter.time is not None:  # Every row needs a size, so hold out periods and not futures.
        periods = np.searchsorted(np.sort(splitter.time), splitter.time) * _TIME_BLOCKS
        splitter = attrs.evolve(splitter, groups=periods // count, time=None)
        splitter = splitter.take(np.arange(count))
    splits = splitter.cover(_FOLDS, "spread")
    if count < _LEAST_ROWS or len(splits) < _FOLDS or not large.all():
        return None, np.ones_like(errors)
    columns = np.sort(np.argsort(-_use_of_columns(model), kind="stable")[:_MOST_COLUMNS])
    numbering = row_numbers(Dataset(data.features.read_wide(slice(None), columns)))
    chosen = tuple(
        at for at in np.delete(columns, [*numbering]).tolist() if at != splitter.group_column
    )
    # An interval's width hangs on how often errors are large, and not on how large the worst are.
    rating = (errors > large) + np.minimum(errors / large, 1) / 2
    train = Dataset(_inputs(data, chosen, prediction), rating)
    learner = Learner.create(
        eta=0.15,
        max_depth=3,
        min_data_in_leaf=max(_LEAST_LEAF_ROWS, count // 100),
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
    ratings = result.predictions.reshape(errors.shape)
    knots = np.array([_knots(*pair) for pair in zip(ratings.T, errors.T, strict=True)])
    return Spread(chosen, learner.reset(), knots), _sizes(ratings, knots)


def _knots(ratings: Array, errors: Array) -> Array:
    """Return the middle ratings of equal parts of the rows, and a high quantile of their errors."""
    count = np.clip(len(errors) // _KNOT_ROWS, 2, _MOST_KNOTS)
    parts = np.array_split(np.argsort(ratings, kind="stable"), count)
    places = [np.median(ratings[part]) for part in parts]
    overall = np.quantile(errors, _USUAL_COVERAGE)
    sizes = np.array([np.quantile(errors[part], _USUAL_COVERAGE) for part in parts]) / overall
    rising = (np.maximum.accumulate(sizes) + np.minimum.accumulate(sizes[::-1])[::-1]) / 2
    # Following the errors in full may leave the mean interval wide. Then follow them in part.
    trials = []
    for power in (1, 0.75, 0.5):
        knots = np.array([places, np.maximum(rising, _LEAST_SIZE) ** power]).round(4)
        own = np.interp(ratings, *knots)
        width = own.mean() * np.quantile(errors / own, _USUAL_COVERAGE) / overall
        trials.append((max(width, _NARROW_ENOUGH), -power, knots))
    return np.asarray(min(trials)[2])


def _use_of_columns(model: Learner) -> Array:
    """Return the importances, or zeros if the booster has none."""
    if not hasattr(model.components.booster, "importance"):
        return np.zeros(model.num_features)
    return np.asarray(np.abs(model.importance()).reshape(model.num_features, -1).sum(axis=1))


def _inputs(data: Dataset, columns: tuple[int, ...], prediction: Array) -> Array:
    cells = data.features.read(slice(None), np.array(columns, np.intp))
    return np.concatenate([cells, prediction[:, :_MOST_PREDICTIONS]], axis=1, dtype=np.float32)


def _sizes(ratings: Array, knots: Array) -> Array:
    columns = zip(ratings.reshape(len(ratings), -1).T, knots, strict=True)
    return np.column_stack([np.interp(column, *own) for column, own in columns])
