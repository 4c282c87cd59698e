"""The `hist` updater."""

from collections.abc import Callable

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.contracts.placement import device_for, device_ready, shardwise
from graftboost.core.contracts.updater import FittedTree, FurtherRounds, TreeRequest, TreeUpdater
from graftboost.core.matrix.binned import BinnedData, binned
from graftboost.core.model.tree import Tree, out_of_buckets
from graftboost.updaters.hist.cpu.engine import grow_further, grow_on_cpu, trees_at_once
from graftboost.updaters.hist.first_trees import grow_without_compiling, stand_in
from graftboost.updaters.split_rules import describe_rule, rule_of, sets_values
from graftboost.updaters.tree_parameters import EngineParameters, GrowthParameters


@attrs.frozen(kw_only=True)
class Hist(TreeUpdater):
    """Grows a tree from histograms over bins that are made once for the data set."""

    samples_columns = True

    growth: GrowthParameters = attrs.Factory(GrowthParameters)
    binning: BinParameters = attrs.Factory(BinParameters)
    engine: EngineParameters = attrs.Factory(EngineParameters)

    @shardwise
    @device_ready
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        rule = rule_of(self.growth)
        if rule is not None and request.context.device != "cpu":
            raise ParameterError(
                f"The {describe_rule(self.growth)} cannot run on a GPU. Set device='cpu'."
            )
        bins = self._bins(request)
        if (device := device_for(request.context, request.data.targets)) is None:
            fitted = grow_without_compiling(bins, self.growth, request) or grow_on_cpu(
                bins, self.growth, self.engine, request
            )
        else:
            from graftboost.updaters.hist.cuda.engine import grow_on_gpu

            fitted = grow_on_gpu(device, bins, self.growth, request)
        buckets = bins.mappers.buckets
        tree = out_of_buckets(fitted.tree, buckets) if buckets else fitted.tree
        fitted = FittedTree(
            tree, fitted.leaf_of_row, request=request, keeps_values=sets_values(rule)
        )
        return fitted.at_rate(self.growth.leaf.eta / request.parallel_trees)

    def _grow_further(
        self, request: TreeRequest, describe: Callable[[int], FurtherRounds | None]
    ) -> list[Tree]:
        if not self._is_plain():
            return []
        buckets, trees = self._bins(request).mappers.buckets, grow_further(request, describe)
        return [out_of_buckets(tree, buckets) for tree in trees] if buckets else trees

    def _trees_at_once(self, request: TreeRequest, trees: int) -> int:
        if not self._is_plain():
            return 1
        return trees_at_once(self._bins(request), self.growth, request, trees)

    def _is_plain(self) -> bool:
        """Whether all trees come from the compiled engine, on the same bins, with no split rule."""
        return type(self) is Hist and rule_of(self.growth) is None and stand_in.is_spent

    def _bins(self, request: TreeRequest) -> BinnedData:
        return binned(request.data, self.binning, self.engine.enable_bundle, request.context)
