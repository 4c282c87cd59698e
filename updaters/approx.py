"""The `approx` updater."""

import attrs
import numpy as np

from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.data.binned import BinnedData, encode, value_bins
from graftboost.core.data.edges import SortedSample
from graftboost.updaters.cpu.engine import grow_on_cpu
from graftboost.updaters.hist import Hist


@attrs.frozen(kw_only=True)
class Approx(Hist):
    """Grows a tree as `hist` does, but over new bins that hold equal sums of its hessians."""

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        return grow_on_cpu(self._bins(request), self.growth, request)

    def _bins(self, request: TreeRequest) -> BinnedData:
        data, threads, bins = request.data, request.context.threads, value_bins(self.max_bin)
        sample = data.derived(
            "sorted sample", bins, lambda: SortedSample(data.features, data.weight, bins, threads)
        )
        masses = np.abs(request.gradients[:, sample.rows, 1]).sum(axis=0, dtype=np.float64)
        kept = request.workspace.get("approx bins")
        if kept is None or kept[0] is not sample or not np.array_equal(kept[1], masses):
            binned = encode(data, sample.edges(masses, threads), request.context)
            kept = request.workspace["approx bins"] = (sample, masses, binned)
        result: BinnedData = kept[2]
        return result
