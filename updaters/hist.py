"""The `hist` updater."""

import attrs

from graftboost.core.bins.binned import BinnedData, binned
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.updaters.cpu.engine import grow_on_cpu
from graftboost.updaters.tree_parameters import EngineParameters, GrowthParameters


@attrs.frozen(kw_only=True)
class Hist(TreeUpdater):
    """Grows a tree from histograms over bins that are made once for the data set."""

    growth: GrowthParameters = attrs.Factory(GrowthParameters)
    binning: BinParameters = attrs.Factory(BinParameters)
    engine: EngineParameters = attrs.Factory(EngineParameters)

    @shardwise
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        return grow_on_cpu(self._bins(request), self.growth, self.engine, request)

    def _bins(self, request: TreeRequest) -> BinnedData:
        return binned(request.data, self.binning, self.engine.enable_bundle, request.context)
