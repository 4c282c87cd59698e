"""Keeping the intercept under a base margin, which in a Learner takes the intercept's place.

The best constant is added to the leaves of a round, so any reader of the model applies it.
"""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.model.snapshot import squeezed
from graftboost.core.model.tree import Forest, Member

_MOST_STEPS = 60
_TOLERANCE = 1e-4


def best_constant(objective: Objective, margin: Array, targets: Targets) -> Array:
    """Return what to add to each column of a (rows, outputs) margin for the least loss, or zeros.

    It brackets the root of the mean gradient, since many losses have no useful hessian.
    """
    zeros = np.zeros(margin.shape[1])
    constant, steps, last_sign, was_passed = zeros, zeros, zeros, zeros.astype(bool)
    for _ in range(_MOST_STEPS):
        shifted = squeezed((margin + constant).astype(margin.dtype))
        gradient = np.reshape(objective.gradients(shifted, targets)[0], margin.shape)
        mean, size = (np.average(it, 0, targets.weight) for it in (gradient, np.abs(gradient)))
        if not np.isfinite(size).all():
            break
        sign = np.sign(mean) * (np.abs(mean) > _TOLERANCE * size)
        has_turned = sign * last_sign < 0
        # A step doubles until it has passed the root. It then grows only slowly.
        steps = steps * np.where(has_turned, 0.4, np.where(was_passed, 1.1, 2))
        steps = np.where(steps > 0, steps, np.minimum(np.abs(mean), 1))
        was_passed |= has_turned
        if ((sign == 0) | (was_passed & (steps < _TOLERANCE * np.abs(constant)))).all():
            return constant
        constant, last_sign = constant - sign * steps, sign
    return np.where(was_passed, constant, 0)  # Counts that are all zero have no best constant.


def wants_intercept(learner: Learner, train: Dataset) -> bool:
    """Whether there is a base margin, and the user has not asked to do without an estimate."""
    settings = learner.components.settings
    is_estimated = settings.base_score is None and settings.boost_from_average
    return train.base_margin is not None and is_estimated


def add_intercept(learner: Learner, train: Dataset) -> None:
    """Add the best constant to a forest's last round. A linear model has a bias of its own."""
    snapshot = learner.snapshot()
    if not wants_intercept(learner, train) or not isinstance(forest := snapshot.model, Forest):
        return
    objective = learner.objective_at()
    constant = best_constant(objective, learner.evaluation_margin(train), train.targets)
    members = []
    for member in forest.rounds[-1]:
        members.append(_shifted(member, constant[member.outputs] / member.weight))
        constant[member.outputs] = 0  # Parallel trees must not add it again.
    rounds = (*forest.rounds[:-1], tuple(members))
    learner.restore(attrs.evolve(snapshot, model=attrs.evolve(forest, rounds=rounds)))


@attrs.frozen(eq=False)
class Intercept(Callback):
    """Calls `add_intercept` after the first round. It must come before the other callbacks.

    It does so again at the end, since limits on the steps let the mean drift in a long run.
    """

    train: Dataset

    def after_training(self, training: Training) -> None:
        add_intercept(training.learner, self.train)

    def after_round(self, training: Training) -> None:
        if training.round == 0 and wants_intercept(learner := training.learner, self.train):
            add_intercept(learner, self.train)
            for name, scores in training.scores_of(learner.snapshot()).items():
                training.scores[name] = scores
                training.history[name] = {metric: [score] for metric, score in scores.items()}


def _shifted(member: Member, constant: Array) -> Member:
    tree, linear = member.tree, member.tree.linear
    linear = linear and attrs.evolve(linear, intercepts=linear.intercepts + constant)
    return attrs.evolve(member, tree=attrs.evolve(tree, value=tree.value + constant, linear=linear))
