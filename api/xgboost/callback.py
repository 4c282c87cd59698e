"""Callbacks for `train` and `cv`."""

import abc
import math
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.contracts.callback import Scores
from graftboost.core.learner.best_round import BEST_ROUNDS, BestRound, Watched
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.booster import Booster, CustomMetric, Evals
from graftboost.xgboost.collective import communicator_print
from graftboost.xgboost.matrix import DMatrix

__all__ = [
    "CallbackContainer",
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

# By evaluation set and metric, a score for each round; under `cv`, a mean and a deviation.
EvalsLog: TypeAlias = dict[str, dict[str, list[Any]]]

# A custom metric declares no direction, so XGBoost goes by how its name begins.
_MAXIMISED = ("auc", "map", "ndcg", "pre")


class TrainingCallback(abc.ABC):  # noqa: B024
    """Watches or steers training. `model` is the Booster, or under `cv` all the folds."""

    EvalsLog: TypeAlias = EvalsLog

    def __init__(self) -> None:  # noqa: B027
        pass

    def before_training(self, model: Any) -> Any:
        """Return the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Return the model that training is to return."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Return True to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Return True to stop."""
        return False


class CallbackContainer:
    """Evaluates each round into `history`, and calls the callbacks in order."""

    def __init__(
        self,
        callbacks: Sequence[TrainingCallback],
        metric: CustomMetric | None = None,
        output_margin: bool = True,
        is_cv: bool = False,
    ) -> None:
        for callback in callbacks:
            if not isinstance(callback, TrainingCallback):
                raise DataTypeError(f"A callback must be a TrainingCallback; got {callback!r}.")
        if metric is not None and not callable(metric):
            raise DataTypeError("A custom metric must be callable; names go in `eval_metric`.")
        self.callbacks = list(dict.fromkeys(callbacks))
        self.metric, self.is_cv, self._output_margin = metric, is_cv, output_margin
        self.history: EvalsLog = {}

    def before_training(self, model: Any) -> Any:
        return self._call_each("before_training", model)

    def resume(self, model: Booster, scores_of: Callable[[Snapshot], Scores]) -> bool:
        """Hand the model's best round to early stopping. Return True if the run is over already."""
        is_over = [each.resume(model, scores_of) for each in self._stoppers]
        model.set_attr(best_iteration=None, best_score=None, **{BEST_ROUNDS: None})
        for best in filter(None, (each.best_round for each in self._stoppers)):
            best.note_in(model.learner)
        return any(is_over)

    def after_training(self, model: Any) -> Any:
        if self._stoppers:
            model.set_attr(**{BEST_ROUNDS: None})
        return self._call_each("after_training", model)

    def before_iteration(
        self, model: Any, epoch: int, dtrain: DMatrix | None, evals: Evals | None
    ) -> bool:
        return any(each.before_iteration(model, epoch, self.history) for each in self.callbacks)

    def after_iteration(
        self, model: Any, epoch: int, dtrain: DMatrix | None, evals: Evals | None
    ) -> bool:
        sets = () if self.is_cv else (evals or (),)
        for name, metric, score in model.scores(*sets, self.metric, self._output_margin):
            self.history.setdefault(name, {}).setdefault(metric, []).append(score)
        for each in self._stoppers:
            each.note_best_round(model, self.history)
        return any(each.after_iteration(model, epoch, self.history) for each in self.callbacks)

    @property
    def _stoppers(self) -> "list[EarlyStopping]":
        return [each for each in self.callbacks if isinstance(each, EarlyStopping)]

    def _call_each(self, step: str, model: Any) -> Any:
        for callback in self.callbacks:
            model = getattr(callback, step)(model)
            if not (hasattr(model, "cvfolds") if self.is_cv else isinstance(model, Booster)):
                raise DataTypeError(f"{type(callback).__name__}.{step} should return the model.")
        return model


class LearningRateScheduler(TrainingCallback):
    """After each round, set the next one's learning rate from a function or a list.

    As in XGBoost, the index counts from 0 in each call of `train`, even with `xgb_model`.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not isinstance(learning_rates, Sequence | np.ndarray):
            raise DataTypeError(f"Expected a function or a list of rates; got {learning_rates!r}.")
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EarlyStopping(TrainingCallback):
    """Stop after `rounds` rounds without improvement, and set `best_iteration` and `best_score`.

    By default it watches the last metric on the last set. The later rounds stay in the model,
    unless `save_best` is set or they have changed the earlier ones, as in dart and linear models.
    Further training with the same set keeps the best round and the count of rounds since.
    """

    current_rounds: int  # Rounds since the best one
    best_scores: EvalsLog
    best_round: BestRound | None

    @keywords_preferred
    def __init__(
        self,
        *,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = False,
        min_delta: float = 0.0,
    ) -> None:
        if not rounds >= 0:
            raise ParameterError(f"early_stopping_rounds must be >= 0; got {rounds!r}.")
        if not min_delta >= 0:
            raise ParameterError(f"min_delta must be >= 0; got {min_delta!r}.")
        self.rounds, self.metric_name, self.data = rounds, metric_name, data_name
        self.maximize, self.save_best, self._min_delta = maximize, save_best, min_delta
        self._forget(0)

    def before_training(self, model: Any) -> Any:
        if self.save_best and not isinstance(model, Booster):
            raise ParameterError("`save_best` is not applicable to `cv`, which returns no model.")
        self._forget(model.num_boosted_rounds())
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        data, metric = self._watched_in(evals_log)
        entry = evals_log[data][metric][-1]
        score = entry[0] if isinstance(entry, tuple) else entry
        if math.isnan(score):
            raise DataError(f"Cannot stop early: {metric} on {data!r} is NaN.")
        self.stopping_history.setdefault(data, {}).setdefault(metric, []).append(entry)
        bests = self.best_scores.setdefault(data, {}).setdefault(metric, [])
        if bests and not self._beats(model, metric, score, bests[-1]):
            self.current_rounds += 1
            return self.current_rounds >= self.rounds
        bests.append(score)
        self.current_rounds = 0
        model.set_attr(best_score=score, best_iteration=model.num_boosted_rounds() - 1)
        if isinstance(model, Booster):
            self.best_round = self._last_round(model, data, metric, score)
        return False

    def after_training(self, model: Any) -> Any:
        best, self.best_round = self.best_round, None
        if best is not None:
            if self.save_best or not _starts_with(model.learner.snapshot(), best.snapshot):
                model.learner.restore(best.snapshot)
            best.mark_as_final(model.learner)
        return model

    def resume(self, model: Booster, scores_of: Callable[[Snapshot], Scores]) -> bool:
        """Continue from the best round that the model has noted. Return True if the run is over."""
        learner = model.learner
        if learner.params.get("process_type") == "update" or not model.attr("best_iteration"):
            return False
        scores = scores_of(learner.snapshot())
        try:
            data, metric = self._watched_in(scores)
        except ParameterError:  # Another callback may add the score to the log.
            return False
        last = self._last_round(model, data, metric, scores[data][metric])
        best = BestRound.noted_in(learner, last.watched, lambda it: scores_of(it)[data][metric])
        if best is None:
            return False
        # XGBoost's own checkpoints are saved before early stopping has seen their last round.
        self.best_round = last if self._beats(model, metric, last.score, best.score) else best
        self.best_scores = {data: {metric: [self.best_round.score]}}
        self.current_rounds = last.index - self.best_round.index
        is_over = self.current_rounds >= max(1, self.rounds)
        if is_over and not model.attr(BEST_ROUNDS):
            # This is a finished model and no checkpoint, so its user asks for more rounds.
            self.current_rounds, is_over = 0, False
        return is_over

    def note_best_round(self, model: Any, evals_log: EvalsLog) -> None:
        """Note the best round so far in the model, before any callback can save a checkpoint."""
        if not isinstance(model, Booster):
            return
        try:
            data, metric = self._watched_in(evals_log)
        except ParameterError:  # Another callback may add the score to the log.
            return
        score, best = evals_log[data][metric][-1], self.best_round
        if best is None or self._beats(model, metric, score, best.score):
            best = self._last_round(model, data, metric, score)
        best.note_in(model.learner)

    def _watched_in(self, log: Mapping[str, Mapping[str, Any]]) -> tuple[str, str]:
        if not log:
            raise ParameterError("Early stopping needs at least 1 validation dataset and metric.")
        data = _chosen("dataset", self.data, log)
        return data, _chosen("metric", self.metric_name, log[data])

    def _last_round(self, model: Booster, data: str, metric: str, score: float) -> BestRound:
        watched, learner = Watched(data, metric, float(self._min_delta)), model.learner
        return BestRound(watched, learner.num_rounds - 1, float(score), learner.snapshot())

    def _beats(self, model: Any, metric: str, score: float, best: float) -> bool:
        return (score - best if self._maximises(model, metric) else best - score) > self._min_delta

    def _forget(self, starting_round: int) -> None:
        self.starting_round, self.current_rounds = starting_round, 0
        self.stopping_history: EvalsLog = {}
        self.best_scores = {}
        self.best_round = None

    def _maximises(self, model: Any, metric: str) -> bool:
        if self.maximize is not None:
            return self.maximize
        booster = model if isinstance(model, Booster) else model.cvfolds[0].bst
        if (known := booster.learner.metrics.get(metric)) is not None:
            return bool(known.higher_is_better)
        return metric.startswith(_MAXIMISED) and not metric.startswith("mape")


class EvaluationMonitor(TrainingCallback):
    """Log the scores of every `period`-th round and of the last one, if `rank` is 0."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] = communicator_print,
    ) -> None:
        if period < 1:
            raise ParameterError(f"period must be >= 1; got {period!r}.")
        self.printer_rank, self.period, self.show_stdv = rank, period, show_stdv
        self._logger, self._pending_line = logger, ""

    def before_training(self, model: Any) -> Any:
        self._pending_line = ""
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if evals_log and self.printer_rank == 0:
            scores = [
                f"\t{data}-{metric}:{self._text(log[-1])}"
                for data, by_metric in evals_log.items()
                for metric, log in by_metric.items()
            ]
            self._pending_line = f"[{epoch}]{''.join(scores)}\n"
            if epoch % self.period == 0:
                self._flush()
        return False

    def after_training(self, model: Any) -> Any:
        self._flush()
        return model

    def _flush(self) -> None:
        if self._pending_line:
            self._logger(self._pending_line)
        self._pending_line = ""

    def _text(self, entry: Any) -> str:
        parts = entry if isinstance(entry, tuple) else (entry,)
        return "+".join(f"{part:.5f}" for part in parts[: 2 if self.show_stdv else 1])


class TrainingCheckPoint(TrainingCallback):
    """Save the model as `directory/name_N.ubj`, or `.pkl`, every `interval` rounds, atomically."""

    default_format = "ubj"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        if interval < 1:
            raise ParameterError(f"interval must be >= 1; got {interval!r}.")
        self._stem, self._as_pickle = os.path.join(directory, name), as_pickle
        self._interval, self._first_round = interval, 0

    def before_training(self, model: Any) -> Any:
        self._first_round = model.num_boosted_rounds()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch > 0 and epoch % self._interval == 0:
            stem = f"{self._stem}_{self._first_round + epoch}"
            if self._as_pickle:
                with replacing(f"{stem}.pkl") as file:
                    pickle.dump(model, file)
            else:
                model.save_model(f"{stem}.{self.default_format}")
        return False


def _chosen(kind: str, wanted: str | None, available: Mapping[str, Any]) -> str:
    if wanted and wanted not in available:
        raise ParameterError(f"No {kind} named {wanted!r} is among {list(available)}.")
    return wanted or list(available)[-1]


def _starts_with(last: Snapshot, best: Snapshot) -> bool:
    """Whether the first rounds of the last model are still the best one."""
    if not isinstance(best.model, Forest):
        return False
    return bool(last.model.rounds[: best.model.num_rounds] == best.model.rounds)
