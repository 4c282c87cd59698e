"""The training loop: for each round, the callbacks around one round of boosting and scoring."""

import contextlib
import copy
import logging
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from graftboost.core.base.errors import DataTypeError, ParameterError
from graftboost.core.base.machine import has_audience
from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.dataset import Dataset
from graftboost.core.learner import registries
from graftboost.core.learner.callbacks import EarlyStopping, ProgressBar, format_scores
from graftboost.core.model.snapshot import Snapshot

if TYPE_CHECKING:
    from graftboost.core.learner.learner import Learner


@attrs.frozen
class Plan:
    """The checked arguments of one `fit`."""

    num_rounds: int
    eval_names: tuple[str, ...]
    callbacks: tuple[Callback, ...]

    @classmethod
    def of(
        cls,
        learner: "Learner",
        num_rounds: int,
        eval_names: tuple[str, ...],
        early_stopping_rounds: int | None,
        callbacks: Sequence[Callback],
        progress: bool | None,
    ) -> "Plan":
        checked_rounds(num_rounds)
        callbacks = callbacks if isinstance(callbacks, Sequence) else [callbacks]
        all_callbacks = [*callbacks, *registries.callbacks_of_plugins(learner.context)]
        for callback in all_callbacks:
            if not isinstance(callback, Callback):
                raise ParameterError(f"Each callback must be a Callback; got {callback!r}.")
        if early_stopping_rounds is not None:
            all_callbacks.insert(0, EarlyStopping(early_stopping_rounds))
        if progress or (progress is None and learner.context.verbosity and has_audience()):
            all_callbacks.append(ProgressBar())
        return cls(num_rounds, eval_names, tuple(all_callbacks))

    @property
    def is_watched(self) -> bool:
        """Whether anything looks at the model between rounds."""
        return bool(self.eval_names) or any(type(it) is not ProgressBar for it in self.callbacks)

    def run(
        self,
        learner: "Learner",
        first_round: int,
        one_round: Callable[[], Scores],
        evals: Mapping[str, Dataset] | None = None,
        scores_of: Callable[[Snapshot], Scores] | None = None,
    ) -> None:
        """Run the loop. `one_round` adds a round to the Learner and returns its scores.

        Pass the evaluation sets as `evals`, or if they are on a cluster, a function `scores_of`
        that scores a snapshot there.
        """

        def scores_here(snapshot: Snapshot) -> Scores:
            return copy.copy(learner).restore(snapshot).evaluate(evals or {})

        rounds = range(first_round, first_round + self.num_rounds)
        training = Training(
            learner=learner,
            rounds=rounds,
            round=rounds.start,
            eval_names=self.eval_names,
            scores_of=scores_of or scores_here,
            evals=evals or {},
        )
        learner.history = training.history
        # A callback that saves the model may be listed before early stopping. It must still save
        # the up-to-date best round, and in the end the best model, so early stopping goes first.
        later_stoppers = [it for it in self.callbacks[1:] if isinstance(it, EarlyStopping)]
        stoppers_first = sorted(self.callbacks, key=lambda it: not isinstance(it, EarlyStopping))
        with contextlib.ExitStack() as cleanup:
            for callback in self.callbacks:
                callback.before_training(training)
                cleanup.callback(callback.close)
            for index in training.rounds:  # Early stopping may have emptied them.
                training.round = index
                for callback in self.callbacks:
                    callback.before_round(training)
                self._record(training, one_round())
                for stopper in later_stoppers:
                    stopper.note_best_round(training)
                wishes_to_stop = [callback.after_round(training) for callback in self.callbacks]
                if any(wishes_to_stop):
                    break
            for callback in stoppers_first:
                callback.after_training(training)

    def _record(self, training: Training, latest: Scores) -> None:
        training.record(latest)
        scores_text = format_scores(training.scores)
        training.learner.context.log(logging.INFO, "[%d] %s", training.round, scores_text)


def checked_rounds(num_rounds: int) -> int:
    if not isinstance(num_rounds, numbers.Integral) or num_rounds < 0:
        raise ParameterError(f"'num_rounds' must be an integer >= 0; got {num_rounds!r}.")
    return num_rounds


def named_sets(evals: Any) -> Mapping[str, Dataset]:
    """Raise unless the evaluation sets are a mapping from names."""
    if not isinstance(evals, Mapping):
        raise DataTypeError("'evals' must map names to Datasets, as in {'valid': valid}.")
    return evals
