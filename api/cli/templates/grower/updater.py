"""The updater. It grows its own trees, from the engine's bins and histograms."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import LEAF, BinParameters, Bins, FittedTree, TreeUpdater


def score(sums):
    return sums[..., 0] ** 2 / (sums[..., 1] + 1)


@attrs.frozen
class Stump(TreeUpdater):
    """Grows a tree of one split."""

    eta: float = gb.parameter(0.3, "The factor on each tree's values.", at_least=0)
    binning: BinParameters = attrs.Factory(BinParameters)

    @gb.shardwise  # It reads rows through histograms alone, which cover all Dask workers.
    def update(self, earlier, request):
        if len(request.gradients) > 1:
            raise gb.ParameterError("It grows a tree for one output at a time.")
        bins = Bins(request.data, self.binning, request.context)
        rows = None if request.sampled is None else np.flatnonzero(request.sampled)
        left = bins.histogram(request.gradients[0], rows).cumsum(axis=1)
        total = left[:, -1:]
        gains = score(left) + score(total - left) - score(total)
        feature, last = np.unravel_index(gains.argmax(), gains.shape)
        root, child = total[feature, 0], left[feature, last]
        sums = np.array([root, child, root - child])
        tree = bins.tree(
            left=[1, LEAF, LEAF],
            right=[2, LEAF, LEAF],
            feature=[feature, LEAF, LEAF],
            goes_left=[np.arange(gains.shape[1]) <= last, LEAF, LEAF],
            value=-self.eta / request.parallel_trees * sums[:, :1] / (sums[:, 1:] + 1),
            gain=[gains[feature, last], 0, 0],
            cover=sums[:, 1],
        )
        return FittedTree(tree)
