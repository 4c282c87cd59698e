"""The `hist` updater."""

import attrs

from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.data.binned import binned
from graftboost.core.parameters import parameter
from graftboost.updaters.cpu.engine import grow_on_cpu
from graftboost.updaters.tree_parameters import GrowthParameters


@attrs.frozen(kw_only=True)
class Hist(TreeUpdater):
    """Grows a tree from histograms over bins that are made once for the data set."""

    growth: GrowthParameters = attrs.Factory(GrowthParameters)
    max_bin: int = parameter(
        256, "The most bins for a feature's values.", at_least=2, at_most=65_535
    )

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        bins = binned(request.data, self.max_bin, request.context)
        return grow_on_cpu(bins, self.growth, request)
