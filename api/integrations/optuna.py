"""Tuning with Optuna: pruning a trial while it trains, and a search space."""

from typing import Any, Self

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.extras import require_extra
from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.learner import Learner
from graftboost.xgboost.callback import EvalsLog, TrainingCallback

require_extra("optuna", "optuna", "Tuning")

import optuna  # noqa: E402

__all__ = ["PruningCallback", "suggest_params"]


def suggest_params(trial: optuna.trial.BaseTrial) -> dict[str, Any]:
    """Draw tree parameters that a Learner, every estimator and `graftboost.xgboost` take.

    They have the same names in the study, so `study.best_params` can be passed on as it is. The
    rounds are not among them: leave those to early stopping.

    Args:
        trial: The trial that draws and records them.
    """
    return {
        "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
        "max_depth": trial.suggest_int("max_depth", 2, 10),
        "min_child_weight": trial.suggest_float("min_child_weight", 0.1, 50, log=True),
        "reg_lambda": trial.suggest_float("reg_lambda", 0.01, 100, log=True),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
    }


class PruningCallback(Callback, TrainingCallback):
    """Report each round's score to a trial, and raise `optuna.TrialPruned` if its pruner says so.

    Under either `cv` that is the mean over the folds. A Graft estimator reports the scores that
    choose its rounds, or if those are fixed, the scores on `X_val`.

    A score is negated if its metric improves in the opposite direction to the study, so that the
    worse trials are pruned. XGBoost's `custom_metric` declares no direction, and stays as it is.
    scikit-learn's cross-validation takes a pruned trial for a failed fit, unless it is given
    `error_score="raise"`.

    Args:
        trial: The running trial. Make a new callback for each.
        metric: The metric to report; by default, the last.
        data: The evaluation set to report; by default, the last. Cross-validation has only one.
        period: Report every so many rounds, which saves time if the study is in a database.

    XGBoost's API calls it with each round's `epoch` and the scores in `evals_log`.

    Example:
        >>> import optuna
        >>> from graftboost.integrations.optuna import PruningCallback
        >>> callbacks = [PruningCallback(optuna.trial.FixedTrial({}), metric="auc")]  # For `fit`
    """

    def __init__(
        self,
        trial: optuna.Trial,
        metric: str | None = None,
        *,
        data: str | None = None,
        period: int = 1,
    ) -> None:
        if not period >= 1:
            raise ParameterError(f"'period' must be >= 1; got {period!r}.")
        self._trial, self._metric, self._data, self._period = trial, metric, data, period
        self._next_round, self._follows_folds = 0, False

    def after_round(self, training: Training) -> None:
        # An estimator's final run follows its cross-validation, with another learning rate.
        if not self._follows_folds:
            self._report(training.learner, training.round, training.scores, self._data)

    def after_folds(self, validation: Training) -> None:
        self._follows_folds = True
        self._report(validation.learner, validation.round, validation.scores, None)

    def before_training(self, model: Any) -> Any:
        """Both kinds of callback have this method and the next. XGBoost's return the model."""
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        is_cv = hasattr(model, "cvfolds")  # Its entries are a mean and a deviation.
        scores = {
            name: {metric: log[-1][0] if is_cv else log[-1] for metric, log in logs.items()}
            for name, logs in evals_log.items()
        }
        booster = model.cvfolds[0].bst if is_cv else model
        self._report(booster.learner, booster.num_boosted_rounds() - 1, scores, self._data)
        return False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """scikit-learn's `clone` would copy the study too, and the reports would be lost."""
        return self

    def _report(self, learner: Learner, index: int, scores: Scores, data: str | None) -> None:
        if index < self._next_round:  # A trial takes one score for each round.
            return
        self._next_round = index + self._period
        by_metric = scores[_chosen("evaluation set", data, scores)]
        name = _chosen("metric", self._metric, by_metric)
        score, metric = by_metric[name], learner.metrics.get(name)
        if metric is not None and isinstance(self._trial, optuna.Trial):  # Others have no study.
            maximises = self._trial.study.direction == optuna.study.StudyDirection.MAXIMIZE
            score = score if metric.higher_is_better == maximises else -score
        self._trial.report(score, index)
        if self._trial.should_prune():
            raise optuna.TrialPruned(f"Pruned at round {index}, with {name} {by_metric[name]:g}.")


def _chosen(kind: str, wanted: str | None, available: dict[str, Any]) -> str:
    if not available:
        raise ParameterError(
            f"Pruning needs scores, but there is no {kind}. Give one, or let an estimator choose "
            "its rounds."
        )
    if wanted is not None and wanted not in available:
        raise ParameterError(f"No {kind} named {wanted!r} is among {list(available)}.")
    return list(available)[-1] if wanted is None else wanted
