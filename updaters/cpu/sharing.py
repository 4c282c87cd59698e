"""What the engine's loop pauses for when other workers hold some of the rows."""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.cluster.histograms import add_up
from graftboost.core.cluster.shard import Shard
from graftboost.updaters.cpu import loop
from graftboost.updaters.cpu.state import Plan
from graftboost.updaters.grower.state import Grower


def combine(shard: Shard, grower: Grower, plan: Plan) -> None:
    """Turn what the latest phase found in this worker's rows into what holds for all rows."""
    phase, counts, records = plan.schedule["phase"][0], grower.counts[0], grower.nodes.records
    if phase == loop.MERGE:
        slots = records["slot"][grower.batch.builds["node"][: counts["builds"]]]
        table = grower.histograms.view(np.int64).reshape(len(grower.histograms), -1)
        add_up(shard.communicator, table, slots)
    elif phase == loop.PARTITION:
        rows = records["rows"][counts["nodes"] - 2 * counts["splitting"] : counts["nodes"]]
        rows[:] = shard.add(rows.copy())
    else:
        _combine_surveys(shard, plan, records, is_total=phase == loop.TOTAL)


def _combine_surveys(shard: Shard, plan: Plan, records: Array, is_total: bool) -> None:
    """Let the first survey speak for all rows."""
    surveys, added = plan.surveys, ("sums", "starved") if is_total else ("active",)
    own = [surveys[name].sum(axis=0) for name in added]
    largest, rows = surveys["largest"].max(axis=0), int(records["rows"][0])
    maxima, counts, *sums = zip(*shard.communicator.all_gather((largest, rows, *own)), strict=True)
    surveys["largest"], records["rows"][0] = np.max(maxima, axis=0), sum(counts) * is_total
    for name, parts in zip(added, sums, strict=True):
        surveys[name] = 0
        surveys[name][0] = np.sum(parts, axis=0)
