"""The checks of tree updaters and split rules. They pass where no plugin of the kind is in use."""

from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np

from graftboost.boosters.predictor.packing import pack
from graftboost.boosters.predictor.prediction import find_leaves
from graftboost.core.base.arrays import Array
from graftboost.core.base.parameters import values_of
from graftboost.core.contracts.sampler import ColumnSample
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.learner import Learner, registries
from graftboost.core.model.tree import LEAF, Member, Tree
from graftboost.plugins.registry import is_built_in
from graftboost.testing.case import Case, require, require_close
from graftboost.updaters.split_rules import row_fields

_MANY_TREES = 1024


def check_gradients(case: Case) -> None:
    if request := _request(case):
        given = request.gradients.copy()
        _grown(case, request, gradients=given)
        require(given == request.gradients, "It overwrites the gradients, which later trees need.")


def check_row_sample(case: Case) -> None:
    if request := _request(case):
        sampled, flipped = np.arange(case.data.num_rows) % 3 > 0, request.gradients.copy()
        flipped[:, ~sampled, 0] *= -1
        first, second = (
            _predictions(_grown(case, request, sampled=sampled, gradients=gradients), request)
            for gradients in (request.gradients.copy(), flipped)
        )
        require_close(second, first, "Rows outside `request.sampled` must not count")


def check_column_sample(case: Case) -> None:
    if (request := _request(case)) and "column_sampler" in case.components.samplers:
        for parity in range(min(2, case.data.num_features)):
            allowed = np.arange(case.data.num_features) % 2 == parity
            tree = _grown(case, request, columns=ColumnSample(features=allowed))
            used = tree.feature[tree.left != LEAF]
            require(allowed[used], "It splits on features outside `request.columns`.")


def check_parallel_trees(case: Case) -> None:
    if request := _request(case):
        alone, shared = (
            np.abs(_predictions(_grown(case, request, parallel_trees=count), request)).max()
            for count in (1, _MANY_TREES)
        )
        # Not exact, since an updater may also clip or round the values.
        require(
            shared <= alone / np.sqrt(_MANY_TREES),
            "Its values must be divided by `request.parallel_trees`.",
        )


def check_covers(case: Case) -> None:
    if request := _request(case):
        tree = _grown(case, request)
        splits = tree.left != LEAF
        below = tree.cover[tree.left[splits]] + tree.cover[tree.right[splits]]
        require(
            tree.cover[0] > 0 and np.allclose(tree.cover[splits], below, rtol=1e-3),
            "For SHAP values, a split's cover must be positive and the sum of its children's.",
        )


def check_compiled(case: Case) -> None:
    rule = _rule(case)
    changes = {"tree_method": None, "split_rule": rule}
    fast, plain = (
        Learner.create(case.params, updater=name, **changes).fit(case.data, 1, progress=False)
        for name in ("hist", "reference")
    )
    require_close(
        case.margins(fast), case.margins(plain), "Compiled, it must do what it does in Python"
    )


def check_splits(case: Case) -> None:
    _rule(case)
    members = case.trained.snapshot().model.rounds[0]
    require(any(it.tree.num_nodes > 1 for it in members), "No candidate has a positive gain.")


def check_row_weights(case: Case) -> None:
    rule = _rule(case)
    fields = dict(zip(rule.fields, row_fields(rule, case.data), strict=True))
    for row in range(case.data.num_rows if rule.sums else 0):
        own = {name: float(values[row]) for name, values in fields.items()}
        once, thrice = (
            rule.row_sums(SimpleNamespace(gradient=0.7 * it, hessian=0.4 * it, weight=it, **own))
            for it in (1.0, 3.0)
        )
        require_close(thrice, 3 * np.array(once), "A row of weight 3 must add what 3 rows do")


def _rule(case: Case) -> Any:
    rules = (values_of(updater).get("split_rule") for updater in case.components.updaters)
    rule = next((it for it in rules if it is not None), None)
    require(rule is not None, "The parameters name no split rule.")
    return rule


def _request(case: Case) -> TreeRequest | None:
    """Return a request that gives a tree something to learn, if a plugin's updater is in use."""
    components, data = case.components, case.data.with_fields()
    if components.booster.updater_contract is not TreeUpdater or all(
        map(is_built_in, components.updaters)
    ):
        return None
    rng, margins = np.random.default_rng(0), case.margins(case.trained).reshape(data.num_rows, -1)
    outputs = case.trained.snapshot().model.rounds[0][0].tree.num_outputs
    signal = (margins - margins.mean(axis=0)).T[:outputs] / (margins.std() or 1)
    pairs = [rng.normal(0.5 - signal, 0.3), rng.uniform(0.5, 1.5, signal.shape)]
    weight = 1 if data.weight is None else data.weight[:, None] / data.weight.mean()

    def leaves_in(tree: Tree) -> Array:
        trees = pack([Member(tree, 0)], data.num_features, outputs)
        return find_leaves(trees, data.features, 1, None)[:, 0]

    return TreeRequest(
        data=data,
        gradients=np.ascontiguousarray(np.stack(pairs, axis=-1) * weight, np.float32),
        sampled=None,
        key=1,
        parallel_trees=1,
        context=attrs.evolve(components.context, device="cpu"),
        workspace={},
        find_leaves=leaves_in,
    )


def _grown(case: Case, request: TreeRequest, **changes: Any) -> Tree:
    """Run the updaters on a changed copy of the request. `hist` grows the tree if none does."""
    updaters, fitted = case.components.updaters, None
    if not updaters[0].grows:
        updaters = (registries.updaters.get("hist")(), *updaters)
    request = attrs.evolve(request, **{"gradients": request.gradients.copy(), **changes})
    for updater in updaters:
        fitted = updater.update(fitted, attrs.evolve(request, workspace={}, state={}))
        request = fitted.request or request
    assert isinstance(fitted, FittedTree)
    return fitted.tree


def _predictions(tree: Tree, request: TreeRequest) -> Array:
    return np.asarray(tree.value[request.find_leaves(tree)])


CHECKS = {
    "gradients": check_gradients,
    "row sample": check_row_sample,
    "column sample": check_column_sample,
    "parallel trees": check_parallel_trees,
    "covers": check_covers,
}
RULE_CHECKS = {"compiled": check_compiled, "splits": check_splits, "weights": check_row_weights}
