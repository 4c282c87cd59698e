"""Quick runs on held-out rows, which choose the kind of tree and the number of rounds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.auto.rules import BOLD, CAUTIOUS, MIDDLING
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.data.shared import checked_once
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import EarlyStopping

VALIDATION = "validation"
PATIENCE = 20

_SLOW_TO_OVERFIT = 120
_NEGLIGIBLE = 1e-4  # Of the score before any round


@attrs.frozen(eq=False)
class Fold:
    train: Dataset
    valid: Dataset


@attrs.frozen(eq=False, kw_only=True)
class Outcome:
    """A pilot's best number of rounds, and its curves by metric. A lower `loss` is better."""

    params: Mapping[str, Any]
    rounds: int
    loss: float
    curves: dict[str, list[float]]

    @property
    def scores(self) -> dict[str, float]:
        return {name: curve[self.rounds - 1] for name, curve in self.curves.items()}


@attrs.frozen(eq=False, kw_only=True)
class Pilot:
    """Trains on all folds in step, and stops by their mean score."""

    folds: Sequence[Fold]
    most_rounds: int
    patience: int
    callbacks: Sequence[Callback]

    def run(self, params: Mapping[str, Any]) -> Outcome:
        # The final run gives any warnings that the parameters deserve.
        lead, *others = (
            Learner.create(params, verbosity=0).fit(fold.train, 0) for fold in self.folds
        )
        evals = {VALIDATION: self.folds[0].valid}
        callbacks = [_OtherFolds(list(zip(others, self.folds[1:], strict=True))), *self.callbacks]
        if not any(isinstance(callback, EarlyStopping) for callback in callbacks):
            callbacks.append(stopping(lead, evals, self.patience))
        sets = [data for fold in self.folds for data in (fold.train, fold.valid)]
        shared = {arrays for data in sets for arrays in data.features.shared}
        with checked_once(shared, lead.context.threads):  # Else the other folds check each round.
            lead.fit(self.folds[0].train, self.most_rounds, evals=evals, callbacks=callbacks)
        curves = lead.history[VALIDATION]
        name, metric = list(lead.metrics.items())[-1]
        loss = curves[name][lead.num_rounds - 1] * (-1 if metric.higher_is_better else 1)
        return Outcome(params=params, rounds=lead.num_rounds, loss=loss, curves=curves)

    def best(self, params_for: Callable[[int], Mapping[str, Any]]) -> Outcome:
        """Try middling trees, then other kinds until one does better."""
        middling = self.run(params_for(MIDDLING))
        # Trees that were slow to overfit need no more caution.
        others = (BOLD,) if middling.rounds > _SLOW_TO_OVERFIT else (CAUTIOUS, BOLD)
        for params in map(params_for, others):
            if params != middling.params and (outcome := self.run(params)).loss < middling.loss:
                return outcome
        return middling


def stopping(learner: Learner, evals: Mapping[str, Dataset], patience: int) -> EarlyStopping:
    """Watch a Learner of no rounds. On clean data, tiny gains would otherwise go on for ever."""
    scores = list(learner.evaluate(evals).values())[-1].values()
    start = next((score for score in reversed(scores) if np.isfinite(score)), 0.0)
    return EarlyStopping(patience, min_delta=_NEGLIGIBLE * abs(start))


@attrs.frozen(eq=False)
class _OtherFolds(Callback):
    """Gives each further fold a round, and puts the mean score in place of the first fold's."""

    folds: Sequence[tuple[Learner, Fold]]

    def after_round(self, training: Training) -> None:
        own = training.scores[VALIDATION]
        others = [
            learner.update(fold.train).evaluate({VALIDATION: fold.valid})[VALIDATION]
            for learner, fold in self.folds
        ]
        for name in own:
            own[name] = sum(scores[name] for scores in (own, *others)) / (1 + len(others))
            training.history[VALIDATION][name][-1] = own[name]
