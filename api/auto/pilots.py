"""Pilot runs: short trainings with a validation set, which choose the tree size and the rounds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.auto.rules import LARGE, MEDIUM, SMALL
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.data.shared import checked_once
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.callbacks import EarlyStopping

VALIDATION = "validation"
PATIENCE = 20

_SLOW_TO_OVERFIT = 120  # Rounds
_NEGLIGIBLE = 1e-4  # The least gain that counts, as a share of the score before any round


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
    """Trains one Learner for each fold, round by round, and stops early on their mean score."""

    folds: Sequence[Fold]
    most_rounds: int
    patience: int
    callbacks: Sequence[Callback]

    def run(self, params: Mapping[str, Any]) -> Outcome:
        # Silent, since the final run gives any warnings about the parameters.
        lead, *others = (
            Learner.create(params, verbosity=0).fit(fold.train, 0) for fold in self.folds
        )
        evals = {VALIDATION: self.folds[0].valid}
        callbacks = [_OtherFolds(list(zip(others, self.folds[1:], strict=True))), *self.callbacks]
        if not any(isinstance(callback, EarlyStopping) for callback in callbacks):
            callbacks.append(stopping(lead, evals, self.patience))
        sets = [data for fold in self.folds for data in (fold.train, fold.valid)]
        shared = {arrays for data in sets for arrays in data.features.shared}
        # Without this, each round of the other folds would checksum the user's arrays.
        with checked_once(shared, lead.context.threads):
            lead.fit(self.folds[0].train, self.most_rounds, evals=evals, callbacks=callbacks)
        curves = lead.history[VALIDATION]
        name, metric = list(lead.metrics.items())[-1]
        loss = curves[name][lead.num_rounds - 1] * (-1 if metric.higher_is_better else 1)
        return Outcome(params=params, rounds=lead.num_rounds, loss=loss, curves=curves)

    def best(self, params_for: Callable[[int], Mapping[str, Any]]) -> Outcome:
        """Try medium trees, then the other sizes until one does better."""
        medium = self.run(params_for(MEDIUM))
        # If medium trees were slow to overfit, smaller ones will not help.
        others = (LARGE,) if medium.rounds > _SLOW_TO_OVERFIT else (SMALL, LARGE)
        for params in map(params_for, others):
            if params != medium.params and (outcome := self.run(params)).loss < medium.loss:
                return outcome
        return medium


def stopping(learner: Learner, evals: Mapping[str, Dataset], patience: int) -> EarlyStopping:
    """Return early stopping that ignores tiny gains, which on noiseless data go on for ever.

    `learner` has no rounds yet; its score sets the scale.
    """
    scores = list(learner.evaluate(evals).values())[-1].values()
    start = next((score for score in reversed(scores) if np.isfinite(score)), 0.0)
    return EarlyStopping(patience, min_delta=_NEGLIGIBLE * abs(start))


@attrs.frozen(eq=False)
class _OtherFolds(Callback):
    """Trains the other folds for a round, and replaces the first fold's score with the mean."""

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
