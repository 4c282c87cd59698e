"""The checks of a booster, and of any component's learnt state."""

import contextlib

import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.placement import is_shardwise
from graftboost.core.data.targets import Targets
from graftboost.core.learner import Learner
from graftboost.testing import models
from graftboost.testing.case import ROUNDS, Case, require, require_close
from graftboost.testing.shards import on_two_shards

_EARLIER = ROUNDS // 2


def check_evaluation(case: Case) -> None:
    learner, valid = case.train(0), case.data.with_fields()
    for _ in range(ROUNDS):
        found = learner.update(case.data).evaluation_margin(valid)
        expected = case.margins(learner).reshape(found.shape)
        require_close(found, expected, "Metrics must be given the margins that the model predicts")


def check_slices(case: Case) -> None:
    try:
        part = case.trained[:_EARLIER]
    except ParameterError:  # A model may keep only the sum of its rounds.
        return
    require(part.num_rounds == _EARLIER, f"A slice of {_EARLIER} rounds has {part.num_rounds}.")
    found = case.trained.predict(case.data, output="margin", iteration_range=(0, _EARLIER))
    require_close(found, case.margins(part), "An iteration_range must predict as that slice does")


def check_workspace(case: Case) -> None:
    learner = case.train(0)
    for _ in range(ROUNDS):
        learner.reset().update(case.data)
    require(
        case.margins(learner) == case.margins(case.trained),
        "Emptying the workspace between rounds gives another model. Keep what shapes the model in "
        "the learnt state. A booster that reweights trees must rebuild step.margin with "
        "fold_rounds, since rescaling it rounds otherwise than a resumed run does.",
    )


def check_learnt_state(case: Case) -> None:
    learner = case.train(_EARLIER)
    resumed = Learner(learner.components, learner.snapshot())
    resumed.fit(case.data.with_fields(), ROUNDS - _EARLIER, progress=False)
    pairs = [("A resumed run", resumed, case.trained)]
    with contextlib.suppress(ParameterError):
        pairs.append(("A slice of a longer run", case.trained[:_EARLIER], learner))
    for way, found, expected in pairs:
        for role in found.states | expected.states:
            own, other = found.states.get(role, {}), expected.states.get(role, {})
            require(
                own.keys() == other.keys() and all(np.array_equal(own[k], other[k]) for k in own),
                f"{way} gives the {case.components.describe(role)} another learnt state.",
            )


def check_shards(case: Case) -> None:
    components, data = case.components, case.data
    methods = [components.booster.boost, *(updater.update for updater in components.updaters)]
    if not is_shardwise(*methods, *(it.sample for _, it in components.samplers.values())):
        return  # A cluster refuses it.

    def train(targets: Targets, rows: slice) -> Learner:
        features = data.features.take(np.arange(rows.start, rows.stop))
        learner = Learner.create(case.params).set_params(nthread=1)
        return learner.fit(data.replace(features=features, targets=targets), ROUNDS, progress=False)

    fault = "What is marked shardwise must train on two shards as on all rows"
    for learner in on_two_shards(train, data.targets):
        require_close(case.margins(learner), case.margins(case.trained), fault, 1e-3)


CHECKS = {
    "rounds": models.check_rounds,
    "immutability": models.check_immutability,
    "evaluation": check_evaluation,
    "slices": check_slices,
    "workspace": check_workspace,
    "shards": check_shards,
}
