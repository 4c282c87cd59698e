"""Running the callbacks of the hook `graftboost_callback` within `train` and `cv`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.learner import registries
from graftboost.core.model.snapshot import Snapshot
from graftboost.xgboost.booster import Booster
from graftboost.xgboost.callback import EvalsLog, TrainingCallback
from graftboost.xgboost.matrix import DMatrix

# Returns the latest round's scores, given the log of all rounds.
_LatestScores = Callable[[EvalsLog], Scores]


def latest_in(log: EvalsLog) -> Scores:
    return {name: {metric: it[-1] for metric, it in own.items()} for name, own in log.items()}


@contextlib.contextmanager
def watching(
    booster: Booster,
    num_rounds: int,
    evals: Sequence[tuple[Any, str]],
    scores_of: Callable[[Snapshot], Scores],
    latest: _LatestScores = latest_in,
) -> Iterator[list[TrainingCallback]]:
    """Yield a list with the plugins' callbacks as one of XGBoost's, or an empty one.

    They see the end of training when the block ends, and so after early stopping has had its say.
    """
    learner = booster.learner
    if not (callbacks := registries.callbacks_of_plugins(learner.context)):
        yield []
        return
    first = learner.num_rounds
    training = Training(
        learner=learner,
        rounds=range(first, first + num_rounds),
        round=first,
        eval_names=tuple(name for _, name in evals),
        scores_of=scores_of,
        evals={name: it.dataset for it, name in evals if isinstance(it, DMatrix)},
    )
    with contextlib.ExitStack() as cleanup:
        for callback in callbacks:
            callback.before_training(training)
            cleanup.callback(callback.close)
        yield [_Adapter(booster, callbacks, training, latest)]
        for callback in callbacks:
            callback.after_training(training)


class _Adapter(TrainingCallback):
    def __init__(
        self, booster: Booster, callbacks: list[Callback], training: Training, latest: _LatestScores
    ) -> None:
        self._booster, self._callbacks = booster, callbacks
        self._training, self._latest = training, latest

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        training = self._training
        # Another callback may have replaced the Booster. Under `cv`, `model` is all the folds.
        training.learner = (model if isinstance(model, Booster) else self._booster).learner
        training.round = training.rounds.start + epoch
        for callback in self._callbacks:
            callback.before_round(training)
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        training = self._training
        training.record(self._latest(evals_log))
        wishes_to_stop = [callback.after_round(training) for callback in self._callbacks]
        return any(wishes_to_stop)
