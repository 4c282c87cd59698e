"""Cross-validation of a Learner's parameters."""

import copy
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.data.shared import checked_once
from graftboost.core.dataset import Dataset
from graftboost.core.learner.learner import Learner
from graftboost.core.learner.scorers import prediction_kind
from graftboost.core.learner.splitting import Split, Splitter
from graftboost.core.model.snapshot import Snapshot


@attrs.frozen(eq=False, kw_only=True)
class CrossValidation:
    """What `cv` found.

    Attributes:
        scores: Each metric's mean over the folds.
        fold_scores: Each metric's (folds,) scores.
        history: Each metric's mean over the folds after each round that was run.
        num_rounds: The rounds that the scores and the predictions are for.
        predictions: Each row's prediction by the model that held it out. It is NaN for a row
            that none did, such as the earliest of a table in time, or the only one of its class.
        folds: The index of the fold that held each row out, or -1.
        learners: Each fold's model.
        validation: Where the rows' "groups" and their "time" came from, or None for each.
    """

    scores: dict[str, float]
    fold_scores: dict[str, Array] = attrs.field(repr=False)
    history: dict[str, list[float]] = attrs.field(repr=False)
    num_rounds: int
    predictions: Array = attrs.field(repr=False)
    folds: Array = attrs.field(repr=False)
    learners: list[Learner] = attrs.field(repr=False)
    validation: dict[str, str | None]


def cv(
    learner: Learner,
    data: Dataset,
    num_rounds: int,
    folds: int | Iterable[tuple[Any, Any]] = 5,
    groups: Any = None,
    time: Any = None,
    *,
    early_stopping_rounds: int | None = None,
    callbacks: Sequence[Callback] = (),
) -> CrossValidation:
    """Train a new model for each fold, and score it on the rows that it has not seen.

    Queries and repeated rows stay in one fold, and a table in time is judged on its future:
    successive periods of the last 60% of the rows, each from all before it.

    Args:
        learner: Gives the parameters and the seed. It is not changed, and its model is not used.
        data: The labelled rows.
        num_rounds: The rounds of each model.
        folds: Their number, or pairs of row indices to train on and to hold out.
        groups: Each row's group, or a column's name. None looks for groups, and False does not.
        time: Each row's time, or a column's name. None looks for a time, and False does not.
        early_stopping_rounds: Stop once the last metric's mean over the folds has not improved
            for so many rounds, and keep the best round.
        callbacks: Callbacks that have `after_folds`, such as Optuna's `PruningCallback`.

    Examples:
        >>> import numpy as np, graftboost as gb
        >>> X = np.random.default_rng(0).normal(size=(200, 3))
        >>> result = gb.cv(gb.Learner.create(max_depth=2), gb.Dataset(X, X[:, 0]), 20)
        >>> result.scores["rmse"] < 0.5, result.predictions.shape
        (True, (200,))
    """
    if not isinstance(learner, Learner) or not isinstance(data, Dataset):
        raise DataTypeError("cv takes a Learner and a Dataset: cv(Learner.create(), data, 100).")
    _require_count("num_rounds", num_rounds, 1)
    if early_stopping_rounds is not None:
        _require_count("early_stopping_rounds", early_stopping_rounds, 1)
        if not learner.metrics:
            raise ParameterError("Early stopping needs a metric. Set 'eval_metric'.")
    for callback in callbacks:
        if getattr(type(callback), "after_folds", Callback.after_folds) is Callback.after_folds:
            raise ParameterError(f"cv calls only 'after_folds', which {callback!r} lacks.")
    if isinstance(folds, Iterable):
        if groups is not None or time is not None:
            raise ParameterError("With folds of your own, 'groups' and 'time' have no effect.")
        splits, validation = _stated_splits(folds, data.num_rows), dict.fromkeys(("groups", "time"))
    else:
        _require_count("folds", folds, 2)
        parts = learner.components
        has_classes = prediction_kind(parts.objective_name, parts.objective) != "values"
        splitter = Splitter.of(
            data, groups=groups, time=time, seed=learner.context.seed, has_classes=has_classes
        )
        splits, validation = splitter.folds(folds), splitter.description

    sets = [(data.subset(split.train), data.subset(split.valid)) for split in splits]
    learners = [Learner.create(learner.params, verbosity=0).fit(train, 0) for train, _ in sets]
    shared = {arrays for pair in sets for part in pair for arrays in part.features.shared}
    with checked_once(shared, learner.context.threads):
        curves = _train_in_step(learners, sets, num_rounds, early_stopping_rounds, callbacks)

    parts_held_out = [each.predict(valid) for each, (_, valid) in zip(learners, sets, strict=True)]
    first, kept = parts_held_out[0], learners[0].num_rounds
    predictions = np.full((data.num_rows, *first.shape[1:]), np.nan, np.result_type(first, "f4"))
    fold_of = np.full(data.num_rows, -1)
    for index, (split, part) in enumerate(zip(splits, parts_held_out, strict=True)):
        predictions[split.valid], fold_of[split.valid] = part, index
    return CrossValidation(
        scores={name: float(curve[kept - 1].mean()) for name, curve in curves.items()},
        fold_scores={name: curve[kept - 1] for name, curve in curves.items()},
        history={name: curve.mean(axis=1).tolist() for name, curve in curves.items()},
        num_rounds=kept,
        predictions=predictions,
        folds=fold_of,
        learners=[
            each.reset().set_params(verbosity=learner.params.get("verbosity")) for each in learners
        ],
        validation=validation,
    )


def _train_in_step(
    learners: list[Learner],
    sets: list[tuple[Dataset, Dataset]],
    num_rounds: int,
    patience: int | None,
    callbacks: Sequence[Callback],
) -> dict[str, Array]:
    """Add a round to each Learner in turn. Return (rounds, folds) scores by metric."""
    metrics = learners[0].metrics
    curves: dict[str, list[list[float]]] = {name: [] for name in metrics}
    best_loss, best_round, best_models = np.inf, 0, []

    def first_scores(snapshot: Snapshot) -> Scores:
        return copy.copy(learners[0]).restore(snapshot).evaluate({"validation": sets[0][1]})

    validation = Training(
        learner=learners[0],
        rounds=range(num_rounds),
        round=0,
        eval_names=("validation",),
        scores_of=first_scores,
    )
    for index in range(num_rounds):
        scores = [
            learner.update(train).evaluate({"fold": valid})["fold"]
            for learner, (train, valid) in zip(learners, sets, strict=True)
        ]
        for name, curve in curves.items():
            curve.append([fold[name] for fold in scores])
        validation.round = index
        validation.record({"validation": {it: float(np.mean(curves[it][-1])) for it in curves}})
        for callback in callbacks:
            callback.after_folds(validation)
        if patience is None:
            continue
        name, metric = list(metrics.items())[-1]
        loss = float(np.mean(curves[name][-1])) * (-1 if metric.higher_is_better else 1)
        if np.isnan(loss):
            raise DataError(f"Early stopping needs {name!r}, which is undefined on some fold.")
        if loss < best_loss:
            best_loss, best_round, best_models = loss, index, [it.snapshot() for it in learners]
        elif index - best_round >= patience:
            break
    for learner, snapshot in zip(learners, best_models, strict=False):
        learner.restore(snapshot)
    return {name: np.array(curve) for name, curve in curves.items()}


def _require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ParameterError(f"{name!r} must be an integer >= {least}; got {value!r}.")


def _stated_splits(pairs: Iterable[tuple[Any, Any]], num_rows: int) -> list[Split]:
    splits = []
    try:
        for train, valid in pairs:
            splits.append(split := Split(np.zeros(num_rows, bool), np.zeros(num_rows, bool)))
            split.train[train], split.valid[valid] = True, True
    except (TypeError, ValueError, IndexError) as error:
        raise ParameterError(f"'folds' must be a number or pairs of rows: {error}") from None
    if not splits or any((split.train & split.valid).any() for split in splits):
        raise ParameterError("'folds' needs one or more pairs, each with no row on both sides.")
    return splits
