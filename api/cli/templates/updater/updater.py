"""The updater. It revises the tree of the one before it, as in updater="hist,my-plugin"."""

import attrs

import graftboost as gb
from graftboost.extend import TreeUpdater


@attrs.frozen
class ShrinkLightNodes(TreeUpdater):
    """Shrinks a node's value the more, the less of the tree's hessians it holds."""

    shrink_power: float = gb.parameter(0.25, "The power of a node's share.", at_least=0)
    grows = False

    @gb.shardwise  # It reads no rows, so each Dask worker can run it.
    def update(self, earlier, request):
        tree = earlier.tree
        share = tree.cover / (tree.cover[0] or 1)
        value = tree.value * share[:, None] ** self.shrink_power
        return attrs.evolve(earlier, tree=attrs.evolve(tree, value=value))
