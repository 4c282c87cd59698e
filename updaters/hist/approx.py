"""The `approx` updater."""

import attrs
import numpy as np

from graftboost.core.bins.fitting import BinFitter
from graftboost.core.bins.sample import Sample
from graftboost.core.contracts.placement import report_host_work
from graftboost.core.contracts.updater import TreeRequest
from graftboost.core.matrix.binned import BinnedData, encode, layout_of
from graftboost.updaters.hist.updater import Hist


@attrs.frozen(kw_only=True)
class Approx(Hist):
    """Grows a tree as `hist` does, but over new bins that hold equal sums of its hessians."""

    def _bins(self, request: TreeRequest) -> BinnedData:
        data, context = request.data, request.context
        if context.device != "cpu":
            report_host_work(context, data.targets, "The binning for each tree of 'approx'")
            request = request.on_host()

        def sort() -> BinFitter:
            sample = Sample(data.features, data.schema, data.targets, self.binning, context.threads)
            return BinFitter(sample, is_reused=True)

        fitter = data.derived("sorted sample", self.binning, sort)
        sample = fitter.sample
        masses = np.abs(request.gradients[:, sample.local_rows, 1]).sum(axis=0, dtype=np.float64)
        kept = request.workspace.get("approx bins")
        is_stale = kept is None or kept[0] != (sample, self.engine) or (kept[1] != masses).any()
        if sample.shard.maximum(is_stale):
            mappers = fitter.fit(masses)
            layout = layout_of(data, sample, mappers, self.engine.enable_bundle)
            bins = encode(data, mappers, layout, context)
            request.workspace["approx bins"] = ((sample, self.engine), masses, bins)
        result: BinnedData = request.workspace["approx bins"][2]
        return result
