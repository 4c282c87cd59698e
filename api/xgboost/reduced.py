"""A round whose splits come from fewer derivatives than its leaves: grow, then `refresh`."""

import copy
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.keys import derive_key
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.model.tree import Forest, Member

Pair = tuple[Any, Any]

_SHAPING = ("base_score", "eval_metric", "num_class", "num_target")


def boost_reduced(learner: Learner, data: Dataset, for_leaves: Pair, for_splits: Pair) -> None:
    snapshot, given = learner.snapshot(), learner.params
    forest, outputs = snapshot.model, snapshot.num_outputs
    if given.get("multi_strategy") != "multi_output_tree" or not isinstance(forest, Forest):
        raise ParameterError("`split_grad` needs multi_strategy='multi_output_tree'.")
    if "monotone_constraints" in given:
        raise ParameterError("Monotonic constraints are not supported with reduced gradients.")
    # The helper starts from no rounds each time, so its seed must tell the rounds apart.
    seed = derive_key(learner.context.seed, forest.num_rounds) % 2**31
    helper = copy.copy(learner).set_params(
        dict.fromkeys(_SHAPING), objective="reg:squarederror", seed=seed, verbosity=0
    )
    rows = data
    if data.base_margin is not None:
        rows = data.derived("without base_margin", None, lambda: data.with_fields(base_margin=None))

    def one_round(width: int, earlier: tuple[Any, ...], pair: Pair) -> tuple[Member, ...]:
        model = Forest(forest.num_features, width, earlier)
        zeros = np.zeros(width, np.float32)
        start = attrs.evolve(snapshot, intercept=zeros, model=model, trained_on_base_margin=False)
        helper.restore(start)
        members: tuple[Member, ...] = helper.boost(rows, *pair).snapshot().model.rounds[0]
        return members

    grown = one_round(np.size(for_splits[0]) // data.num_rows or 1, (), for_splits)
    widened = tuple(
        Member(attrs.evolve(member.tree, value=np.zeros((member.tree.num_nodes, outputs))), 0)
        for member in grown
    )
    helper.set_params(process_type="update", updater="refresh", refresh_leaf=True)
    rounds = (*forest.rounds, one_round(outputs, (widened,), for_leaves))
    learner.restore(attrs.evolve(snapshot, model=attrs.evolve(forest, rounds=rounds)))
