"""Cross-validating one set of parameters: its rounds, its folds' models and their predictions."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import attrs
import numpy as np

from graftboost.auto.constraints import extended_to_derived
from graftboost.auto.encoding import Encoding
from graftboost.auto.offsets import add_intercept
from graftboost.core.base.arrays import Array
from graftboost.core.base.keys import derive_key
from graftboost.core.contracts.callback import Callback, Scores, Training
from graftboost.core.data.shared import checked_once
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, evaluation
from graftboost.core.learner.callbacks import EarlyStopping
from graftboost.core.learner.training import Plan
from graftboost.core.model.snapshot import Snapshot
from graftboost.plugins.registry import is_built_in

VALIDATION = "validation"

_NEGLIGIBLE = 1e-4  # The least gain that counts, as a share of the score before any round
_MOST_ROWS_SIDE_BY_SIDE = 50_000  # With more, the threads share out each tree well.


@attrs.frozen(eq=False)
class Fold:
    train: Dataset
    valid: Dataset


@attrs.frozen(eq=False, kw_only=True)
class Candidate:
    """Parameters and columns, with a Learner for each fold, cut back to the best round.

    `margins` are the Learners' on their held-out rows. `curves` are the mean scores by metric.
    """

    params: Mapping[str, Any]
    encoding: Encoding
    folds: Sequence[Fold]
    learners: Sequence[Learner]
    margins: Sequence[Array]
    curves: dict[str, list[float]]
    seconds: float

    @property
    def rounds(self) -> int:
        return self.learners[0].num_rounds

    def scores_of(self, margins: Sequence[Array]) -> dict[str, float]:
        """Return the mean scores by metric of other margins for the same held-out rows."""
        return _mean(
            [
                evaluation.scores(
                    learner.components.having_learnt(learner.snapshot()),
                    margin,
                    fold.valid.targets,
                    VALIDATION,
                )
                for learner, fold, margin in zip(self.learners, self.folds, margins, strict=True)
            ]
        )


@attrs.frozen(eq=False, kw_only=True)
class CrossValidation:
    """Trains one Learner for each fold, in step, and stops early on their mean score.

    On a small table, scoring a round costs as much as training it. So the scores are taken every
    `stride` rounds, which is one round to the `callbacks`.
    """

    most_rounds: int
    patience: int
    stride: int
    callbacks: Sequence[Callback]
    index: int  # The candidate's place among those tried

    def run(
        self, params: Mapping[str, Any], encoding: Encoding, folds: Sequence[Fold]
    ) -> Candidate:
        start, first = time.monotonic(), Learner.create(params, verbosity=0)
        context, workers = first.context, _workers(first, folds)
        # Silent, since the final model gives any warnings about the parameters.
        common = extended_to_derived(params, encoding) | {"verbosity": 0}
        common |= {"n_jobs": None, "nthread": context.threads // workers, "random_state": None}
        learners = [
            # Folds that draw other rows and columns err in other ways, which averaging cancels.
            Learner.create(common, seed=derive_key(context.seed, self.index, at)).fit(fold.train, 0)
            for at, fold in enumerate(folds)
        ]
        lead, callbacks, best = learners[0], list(self.callbacks), _BestSnapshots(learners)
        if not any(isinstance(callback, EarlyStopping) for callback in callbacks):
            least_gain = _NEGLIGIBLE * _first_score(lead, folds[0].valid)
            patience = math.ceil(self.patience / self.stride)
            callbacks.append(EarlyStopping(patience, min_delta=least_gain))
        sets = [data for fold in folds for data in (fold.train, fold.valid)]
        shared = {arrays for data in sets for arrays in data.features.shared}
        with ThreadPoolExecutor(workers) as pool, checked_once(shared, lead.context.threads):
            for_each: Any = pool.map if workers > 1 else map

            def one_stride() -> Scores:
                return {VALIDATION: _mean(list(for_each(self._advance, learners, folds)))}

            plan = Plan(
                math.ceil(self.most_rounds / self.stride), (VALIDATION,), (*callbacks, best)
            )
            plan.run(lead, 0, one_stride, {VALIDATION: folds[0].valid})
        margins = [
            learner.restore(snapshot).evaluation_margin(fold.valid)
            for learner, snapshot, fold in zip(learners, best.snapshots, folds, strict=True)
        ]
        return Candidate(
            params=params,
            encoding=encoding,
            folds=folds,
            learners=[learner.reset() for learner in learners],
            margins=margins,
            curves=lead.history[VALIDATION],
            seconds=time.monotonic() - start,
        )

    def _advance(self, learner: Learner, fold: Fold) -> dict[str, float]:
        for _ in range(min(self.stride, self.most_rounds - learner.num_rounds)):
            learner.update(fold.train)
            if learner.num_rounds == 1:
                add_intercept(learner, fold.train)
        return learner.evaluate({VALIDATION: fold.valid})[VALIDATION]


@attrs.frozen
class AfterFolds(Callback):
    """Shows the folds' mean scores to the user's callbacks, such as a tuner's."""

    callbacks: Sequence[Callback]

    def after_round(self, training: Training) -> None:
        for callback in self.callbacks:
            callback.after_folds(training)


@attrs.define(eq=False)
class _BestSnapshots(Callback):
    """Keeps each fold's model as it was when early stopping last noted a best round."""

    learners: Sequence[Learner]
    snapshots: Sequence[Snapshot] = ()

    def after_round(self, training: Training) -> None:
        if training.learner.attributes.get("best_iteration") == str(training.round):
            self.snapshots = [learner.snapshot() for learner in self.learners]


def _workers(learner: Learner, folds: Sequence[Fold]) -> int:
    """Return how many folds to train at once. A user's own component may not be thread-safe."""
    components, context = learner.components, learner.context
    parts = [*(part for _, part in components.by_role().values()), *components.metrics.values()]
    is_small = context.device == "cpu" and folds[0].train.num_rows <= _MOST_ROWS_SIDE_BY_SIDE
    return min(context.threads, len(folds)) if is_small and all(map(is_built_in, parts)) else 1


def _first_score(learner: Learner, valid: Dataset) -> float:
    """Return the scale of the scores. On noiseless data, tiny gains go on for ever."""
    if [*learner.metrics.values()][-1].is_logarithmic:
        return 1.0
    scores = learner.evaluate({VALIDATION: valid})[VALIDATION].values()
    return abs(next((score for score in reversed(scores) if np.isfinite(score)), 0.0))


def _mean(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: sum(each[name] for each in scores) / len(scores) for name in scores[0]}
