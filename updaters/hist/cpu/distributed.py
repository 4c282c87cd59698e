"""Distributed training: what the loop pauses for when other workers hold some of the rows.

This is LightGBM's data-parallel method. Histograms are summed by a reduce-scatter, so each worker
gets the totals of some columns and searches only those; its other bins are meaningless from then
on. The workers then exchange their best splits, and all take the same one.
"""

import numpy as np

from graftboost.core.cluster.histograms import ReduceScatter
from graftboost.core.cluster.shard import Shard
from graftboost.updaters.hist.cpu import loop
from graftboost.updaters.hist.cpu.state import Plan
from graftboost.updaters.hist.grower.state import HESSIAN, Grower


class Peers:
    """Combines this worker's results with those of the others."""

    def __init__(self, shard: Shard, grower: Grower) -> None:
        self._communicator, columns = shard.communicator, grower.columns
        end = grower.tiles["offset"][-1] + grower.tiles["size"][-1]
        # Where the columns begin, counted in int64 values, of which a bin has two.
        cuts = 2 * np.append(columns["offset"].astype(np.int64), end)
        self._scatter = ReduceScatter(shard.communicator, cuts)
        self._is_own = np.zeros(len(grower.tree_features), np.bool_)
        self._is_own[columns["feature"][self._scatter.own]] = True

    def combine(self, grower: Grower, plan: Plan) -> None:
        """Turn what the latest phase found in this worker's rows into what holds for all rows."""
        phase = plan.schedule["phase"][0]
        if phase == loop.MERGE_HISTOGRAMS:
            self._add_histograms(grower)
        elif phase == loop.FIND_SPLITS:
            self._choose_splits(grower)
        elif phase == loop.PARTITION_ROWS:
            _estimate_rows(grower)
        else:
            self._add_statistics(grower, plan, is_total=phase == loop.SUM_GRADIENTS)

    def _add_histograms(self, grower: Grower) -> None:
        """Reduce-scatter the built histograms, and allow only this worker's features."""
        counts, (_, channels, bins) = grower.counts[0], grower.histograms.shape
        slots = grower.nodes.records["slot"][grower.batch.builds["node"][: counts["builds"]]]
        lines = (channels * slots[:, None] + np.arange(channels)).ravel()
        if len(lines):
            self._scatter.add_up(grower.histograms.view(np.int64).reshape(-1, 2 * bins), lines)
        grower.batch.allowed[: counts["batch_size"]] &= self._is_own

    def _choose_splits(self, grower: Grower) -> None:
        """Take the best of the workers' splits. As on one machine, the lowest feature wins ties."""
        searched, nodes = grower.batch.searched[: grower.counts["batch_size"][0]], grower.nodes
        if not len(searched):
            return
        # As plain integers, which pickle much faster than records.
        records = nodes.records.view(np.int64).reshape(len(nodes.records), -1)
        tables = (records, nodes.left_sums, nodes.goes_right)
        offers = self._communicator.all_gather([table[searched] for table in tables])
        stacks = [np.stack(parts) for parts in zip(*offers, strict=True)]
        splits = stacks[0].view(nodes.records.dtype)[..., 0]
        order = np.lexsort((grower.columns["feature"][splits["column"]], -splits["gain"]), axis=0)
        for table, stack in zip(tables, stacks, strict=True):
            table[searched] = stack[order[0], np.arange(len(searched))]

    def _add_statistics(self, grower: Grower, plan: Plan, is_total: bool) -> None:
        """Combine all workers' gradient statistics, and store the totals as the first block's."""
        statistics, added = plan.statistics, ("sums", "small") if is_total else ("active",)
        own = [statistics[name].sum(axis=0) for name in added]
        largest, rows = statistics["largest"].max(axis=0), grower.nodes.records["rows"]
        offers = self._communicator.all_gather((largest, int(rows[0]), *own))
        maxima, counts, *sums = zip(*offers, strict=True)
        statistics["largest"], rows[0] = np.max(maxima, axis=0), sum(counts) * is_total
        for name, parts in zip(added, sums, strict=True):
            statistics[name] = 0
            statistics[name][0] = np.sum(parts, axis=0)


def _estimate_rows(grower: Grower) -> None:
    """Estimate the new nodes' row counts from their hessians, which all workers know alike.

    That saves a message. The counts only steer the work, as long as none is so low that its node is
    not searched.
    """
    counts = grower.counts[0]
    rows = grower.nodes.records["rows"]
    hessians = grower.nodes.sums[:, 0, HESSIAN]
    new = slice(counts["nodes"] - 2 * counts["splitting"], counts["nodes"])
    shares = np.clip(hessians[new] / max(1, hessians[0]), 0, 1)
    rows[new] = np.maximum(shares * rows[0], 2 * max(1, grower.rules["min_data_in_leaf"][0]))
