"""Gradient-boosted trees."""

import attrs

from graftboost.boosters.forest import ForestBooster
from graftboost.boosters.packing import pack
from graftboost.boosters.prediction import add_known_leaves, add_trees
from graftboost.core.arrays import Array
from graftboost.core.compute.draws import draw_rows
from graftboost.core.contracts.booster import Round
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.keys import derive_key
from graftboost.core.parameters import parameter
from graftboost.core.tree import Forest, Member
from graftboost.plugins.errors import PluginError


@attrs.frozen(kw_only=True)
class GBTree(ForestBooster):
    """Adds a tree for each output in each round."""

    tree_method: str = parameter("auto", "How trees are grown.", choices=["auto", "hist"])
    updater: str | None = parameter(
        None, "Updaters to run on each tree, separated by commas, in place of `tree_method`."
    )
    num_parallel_tree: int = parameter(
        1, "Trees fitted to the same gradients and averaged, as in a random forest.", at_least=1
    )
    subsample: float = parameter(
        1.0, "The chance that a row counts for a tree.", above=0, at_most=1
    )

    def updater_names(self) -> tuple[str, ...]:
        if self.updater is None:
            return ("hist",)
        return tuple(name.strip() for name in self.updater.split(","))

    def boost(self, model: Forest, step: Round) -> Forest:
        gradients = step.gradients(step.margin)
        members: list[Member] = []
        for output in range(model.num_outputs):
            for _ in range(self.num_parallel_tree):
                key = derive_key(step.context.seed, model.num_rounds, len(members))
                fitted = self._fit_tree(gradients[output : output + 1], key, step)
                members.append(Member(fitted.tree, output))
                _add_to_margin(members[-1], fitted.leaf_of_row, step)
        return model.with_round(members)

    def _fit_tree(self, gradients: Array, key: int, step: Round) -> FittedTree:
        sampled = None
        if self.subsample < 1:
            rows, threads = step.data.num_rows, step.context.threads
            sampled = draw_rows(derive_key(key, "rows"), rows, self.subsample, threads)
        request = TreeRequest(
            data=step.data,
            gradients=gradients,
            sampled=sampled,
            key=key,
            parallel_trees=self.num_parallel_tree,
            context=step.context,
            workspace=step.workspace,
        )
        fitted = None
        for updater in step.updaters:
            fitted = updater.update(fitted, request)
        if not isinstance(fitted, FittedTree) or fitted.tree.num_outputs != len(gradients):
            raise PluginError(
                f"The updater {self.updater_names()[-1]!r} must return a FittedTree "
                f"with {len(gradients)} outputs."
            )
        return fitted


def _add_to_margin(member: Member, leaf_of_row: Array | None, step: Round) -> None:
    threads = step.context.threads
    if leaf_of_row is None:
        trees = pack([member], step.data.num_features, step.margin.shape[1])
        add_trees(trees, step.data.features, step.margin, threads)
    else:
        add_known_leaves(member.values, member.first_output, leaf_of_row, step.margin, threads)
