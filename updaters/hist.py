"""The `hist` updater."""

import attrs

from graftboost.core.bins.binned import BinnedData, binned
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.cuda.copies import device_for, device_ready
from graftboost.updaters.cpu.engine import grow_on_cpu
from graftboost.updaters.tree_parameters import EngineParameters, GrowthParameters


@attrs.frozen(kw_only=True)
class Hist(TreeUpdater):
    """Grows a tree from histograms over bins that are made once for the data set."""

    growth: GrowthParameters = attrs.Factory(GrowthParameters)
    binning: BinParameters = attrs.Factory(BinParameters)
    engine: EngineParameters = attrs.Factory(EngineParameters)

    @shardwise
    @device_ready
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        if (device := device_for(request.context, request.data.targets)) is None:
            return grow_on_cpu(self._bins(request), self.growth, self.engine, request)
        from graftboost.updaters.cuda.engine import grow_on_gpu

        return grow_on_gpu(device, self._bins(request), self.growth, request)

    def _bins(self, request: TreeRequest) -> BinnedData:
        return binned(request.data, self.binning, self.engine.enable_bundle, request.context)
