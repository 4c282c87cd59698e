"""`train` and `cv`."""

import contextlib
import copy
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from graftboost.core.base.errors import DataTypeError, ParameterError
from graftboost.core.contracts.callback import Scores
from graftboost.core.learner import Learner
from graftboost.core.model.snapshot import Snapshot
from graftboost.xgboost import parameters
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.booster import Booster, CustomMetric, Evals
from graftboost.xgboost.callback import (
    CallbackContainer,
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    TrainingCallback,
)
from graftboost.xgboost.folds import CVPack, Folds, split
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.objective import CustomObjective
from graftboost.xgboost.plugin_callbacks import watching

__all__ = ["CVPack", "cv", "train"]


@keywords_preferred
def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    evals: Evals | None = None,
    obj: CustomObjective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: CustomMetric | None = None,
) -> Booster:
    """Train a new Booster, or one that continues from `xgb_model`, which stays as it is.

    `evals` holds pairs of a DMatrix and its name; their scores are put in `evals_result`.
    `custom_metric` is given margins if there is an `obj`, and otherwise predictions.

    `params` are the Booster's, `dtrain` is the DMatrix to train on, and `num_boost_round` the most
    rounds. `early_stopping_rounds` stops after so many without a better score, which with
    `maximize` is a higher one. `verbose_eval` prints the scores, or those of every so many rounds.
    `callbacks` are TrainingCallbacks.

    Examples:
        >>> import graftboost.xgboost as xgb
        >>> rows = xgb.DMatrix([[1], [2], [3], [4]], label=[1, 1, 9, 9])
        >>> xgb.train({"max_depth": 1}, rows, 30).predict(rows).round().tolist()
        [1.0, 1.0, 9.0, 9.0]
    """
    evals = list(evals or ())
    for pair in evals:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], DMatrix)):
            raise DataTypeError("Invalid type for the `evals`: give pairs of a DMatrix and a name.")
    booster = Booster(params, [dtrain, *(matrix for matrix, _ in evals)], xgb_model)
    _check_sets(dtrain, evals)
    if is_resumed := booster.num_boosted_rounds() and num_boost_round:
        _call_before_fit(booster.learner)
    all_callbacks = with_built_in(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    scorer, rounds = (
        _Scorer(booster, evals, custom_metric, obj is not None),
        epochs(num_boost_round),
    )
    with watching(booster, len(rounds), evals, scorer.scores_of) as hooked:
        container = CallbackContainer([*hooked, *all_callbacks], custom_metric, obj is not None)
        booster = scorer.booster = container.before_training(booster)
        is_over = is_resumed and container.resume(booster, scorer.scores_of)
        if not (evals or obj or callbacks or hooked or early_stopping_rounds or is_over):
            booster.update_rounds(dtrain, len(rounds))
            is_over = True
        for epoch in () if is_over else rounds:
            if container.before_iteration(booster, epoch, dtrain, evals):
                break
            booster.update(dtrain, epoch, obj)
            if container.after_iteration(booster, epoch, dtrain, evals):
                break
        if evals_result is not None:
            evals_result.update(container.history)
        trained: Booster = container.after_training(booster)
        if trained.num_boosted_rounds():  # End a finished pass of process_type="update".
            _call_before_fit(trained.learner)
    return trained.reset()


@keywords_preferred
def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    *,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: CustomObjective | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[[DMatrix, DMatrix, Any], tuple[DMatrix, DMatrix, Any]] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: CustomMetric | None = None,
) -> Any:
    """Return each round's mean and deviation over the folds, as a pandas frame or a dict of lists.

    `folds` is a scikit-learn splitter or pairs of lists of rows. `metrics` replace `eval_metric`.
    `fpreproc(dtrain, dtest, params)` returns those three anew for each fold.

    Without `folds` there are `nfold`, of rows that `shuffle` mixes by `seed`, and with `stratified`
    they follow the classes. `as_pandas` asks for the frame, and `show_stdv` prints the deviations.
    `params`, `num_boost_round`, `obj`, `custom_metric`, `early_stopping_rounds`, `maximize`,
    `verbose_eval` and `callbacks` are as for `train`.
    """
    if not isinstance(dtrain, DMatrix):
        raise DataTypeError(f"dtrain must be a DMatrix; got {type(dtrain).__name__}.")
    if dtrain.dataset.mappers is not None:
        raise ParameterError(
            "A `QuantileDMatrix` is binned on all its rows, and so is not supported by cv."
        )
    settings = parameters.merged({}, params)
    if metrics:
        settings["eval_metric"] = parameters.as_list(metrics)
    prepare = fpreproc or (lambda *fold: fold)
    parts = split(dtrain, nfold, seed, stratified, folds, shuffle)
    model = Folds([CVPack(*prepare(*part, copy.copy(settings))) for part in parts])
    all_callbacks = with_built_in(
        callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize
    )
    rounds, hooked = epochs(num_boost_round), []
    with contextlib.ExitStack() as watches:
        for fold in model.cvfolds:
            scorer = _Scorer(fold.bst, fold.watchlist, custom_metric, obj is not None)
            watch = watching(fold.bst, len(rounds), fold.watchlist, scorer.scores_of, scorer.latest)
            hooked += watches.enter_context(watch)
        container = CallbackContainer(
            [*hooked, *all_callbacks], custom_metric, obj is not None, is_cv=True
        )
        model, kept = container.before_training(model), None
        for epoch in rounds:
            if container.before_iteration(model, epoch, dtrain, None):
                break
            model.update(epoch, obj)
            if container.after_iteration(model, epoch, dtrain, None):
                kept = int(model.attr("best_iteration") or epoch) + 1
                break
        container.after_training(model)
    return _table(container.history, kept, as_pandas)


@attrs.define
class _Scorer:
    """Scores a Booster on its evaluation sets, in the form that native callbacks take."""

    booster: Booster
    evals: Evals
    metric: CustomMetric | None
    output_margin: bool

    def scores_of(self, snapshot: Snapshot) -> Scores:
        other = self.booster.copy()
        other.learner.restore(snapshot)
        return self._scores(other)

    def latest(self, _: EvalsLog) -> Scores:
        """Return one fold's scores, of which the log of `cv` has only the means."""
        return self._scores(self.booster)

    def _scores(self, booster: Booster) -> Scores:
        scores: Scores = {}
        for name, metric, score in booster.scores(self.evals, self.metric, self.output_margin):
            scores.setdefault(name, {})[metric] = score
        return scores


def epochs(count: Any) -> range:
    if not isinstance(count, numbers.Integral):
        raise DataTypeError(f"num_boost_round must be an integer; got {count!r}.")
    if int(count) < 0:
        raise ParameterError(f"num_boost_round, or n_estimators, must be >= 0; got {count!r}.")
    return range(count)


def _call_before_fit(learner: Learner) -> None:
    """Let the booster start a new pass over its model, as `Learner.fit` does."""
    snapshot = learner.snapshot()
    model = learner.components.booster.before_fit(snapshot.model)
    learner.restore(attrs.evolve(snapshot, model=model))


def _check_sets(dtrain: DMatrix, evals: Evals) -> None:
    names = [name for _, name in evals]
    if len(set(names)) < len(names):
        raise ParameterError(f"The names of evaluation sets must differ; got {names}.")
    for matrix, name in evals:
        bins, own = matrix.dataset.mappers, dtrain.dataset.mappers
        if bins is not own and hasattr(matrix, "ref") and matrix.ref is None:
            raise ParameterError(
                f"Training dataset should be used as a reference for the bins of {name!r}. "
                "Give it as `ref` to that `QuantileDMatrix`."
            )


def with_built_in(
    callbacks: Sequence[TrainingCallback] | None,
    verbose_eval: bool | int | None,
    show_stdv: bool,
    early_stopping_rounds: int | None,
    maximize: bool | None,
) -> list[TrainingCallback]:
    """Add the callbacks that `verbose_eval` and `early_stopping_rounds` ask for."""
    all_callbacks = list(callbacks or ())
    if verbose_eval:
        all_callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        all_callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    return all_callbacks


def _table(history: EvalsLog, kept: int | None, as_pandas: bool) -> Any:
    columns = {
        f"{name}-{metric}-{statistic}": [entry[place] for entry in log[:kept]]
        for name, by_metric in history.items()
        for metric, log in by_metric.items()
        for place, statistic in enumerate(("mean", "std"))
    }
    if as_pandas:
        with contextlib.suppress(ImportError):
            import pandas  # type: ignore[import-untyped,unused-ignore]

            return pandas.DataFrame(columns)
    return columns
