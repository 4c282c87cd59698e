"""The contract of a callback."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import attrs

from graftboost.core.dataset import Dataset
from graftboost.core.model.snapshot import Snapshot

if TYPE_CHECKING:
    from graftboost.core.learner.learner import Learner

Scores = dict[str, dict[str, float]]
History = dict[str, dict[str, list[float]]]


@attrs.define(eq=False, kw_only=True)
class Training:
    """One call of `fit`, as its callbacks see it.

    `rounds` holds the indices of the rounds to run, and `round` is the current one. `scores` is the
    latest round's, by evaluation set and metric; `history` has a list for each. `evals` holds the
    evaluation sets, unless they are on a cluster. Before the first round, `scores_of` scores any
    snapshot on them, wherever they are.
    """

    learner: "Learner"
    rounds: range
    round: int
    eval_names: tuple[str, ...]
    scores_of: Callable[[Snapshot], Scores]
    evals: Mapping[str, Dataset] = attrs.Factory(dict)
    scores: Scores = attrs.Factory(dict)
    history: History = attrs.Factory(dict)

    def record(self, latest: Scores) -> None:
        """Take the `latest` round's scores as `scores`, and add them to `history`."""
        self.scores = latest
        for name, scores in latest.items():
            for metric, score in scores.items():
                self.history.setdefault(name, {}).setdefault(metric, []).append(score)


class Callback:
    """Watches or steers training. Set all state in `before_training`, so that reuse is safe.

    Its methods are given the `training` run. Callbacks run in the order given, except that early
    stopping restores the best model before any other's `after_training`.
    """

    def before_training(self, training: Training) -> None:
        """Called once, before the first round."""

    def before_round(self, training: Training) -> None:
        """Called before each round: the place to change parameters."""

    def after_round(self, training: Training) -> bool | None:
        """Called after each round and its evaluation. Return True to stop training."""
        return None

    def after_training(self, training: Training) -> None:
        """Called once, unless training raised."""

    def after_folds(self, validation: Training) -> None:
        """Called in cross-validation, alone of these methods, after each round of all the folds.

        `validation` has the folds' mean scores, as the set "validation", and the first's Learner.
        """

    def close(self) -> None:
        """Called last, even after an error or an interrupt."""
