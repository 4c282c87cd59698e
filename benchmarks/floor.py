"""Print how far each workload's training is from its floor: the histogram adds alone.

A tree adds its root's rows, and the smaller child's of each split whose children are searched. A
row costs an add for each feature group and each sparse bin. The floor does so many adds at the best
rate of the engine's inner loop, on data in the first-level cache, shared perfectly among threads.
"""

import argparse
import timeit
from functools import partial

import numpy as np
import tables
from libraries import LIBRARIES
from measuring import medians
from workloads import NINE, WORKLOADS

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.compute.jit import kernel
from graftboost.core.matrix.binned import binned
from graftboost.updaters.hist.cpu.histogram import Upcoming, add_packed
from graftboost.updaters.hist.cpu.state import GROUP_STRIDE

ROWS, GROUPS, BINS, PASSES = 512, 14, 64, 200


@kernel
def add_again_and_again(cells, gradients, histogram):
    nothing = Upcoming(cells[:0], 0, 0, 0, 0)
    for _ in range(PASSES):
        add_packed(cells, GROUPS // 2, GROUPS * BINS, 2**GROUPS - 1, gradients, nothing, histogram)


def adds_per_second():
    cells = np.random.default_rng(0).integers(BINS, size=ROWS * GROUPS, dtype=np.uint8)
    arrays = (
        cells.view(np.uint16),
        np.ones(ROWS, np.int64),
        np.zeros(GROUPS * GROUP_STRIDE, np.int64),
    )
    seconds = min(timeit.repeat(partial(add_again_and_again, *arrays), number=1, repeat=300))
    assert arrays[-1].sum() == 300 * PASSES * ROWS * GROUPS
    return PASSES * ROWS * GROUPS / seconds


def rows_added(tree, leaves, max_depth):
    rows, depths = np.bincount(leaves, minlength=tree.num_nodes), np.zeros(tree.num_nodes, int)
    splits = np.flatnonzero(tree.left >= 0)
    for node in splits:
        depths[[tree.left[node], tree.right[node]]] = depths[node] + 1
    for node in splits[::-1]:
        rows[node] = rows[tree.left[node]] + rows[tree.right[node]]
    searched = splits[depths[splits] + 1 != max_depth]
    return rows[0] + np.minimum(rows[tree.left[searched]], rows[tree.right[searched]]).sum()


def adds_of(workload, features, label):
    data = gb.Dataset(features, label)
    learner = gb.Learner.create(workload.params).fit(data, workload.rounds, progress=False)
    trees = [member.tree for members in learner.snapshot().model.rounds for member in members]
    leaves, depth = learner.predict(data, output="leaf").T, workload.params["max_depth"]
    rows = sum(rows_added(*each, depth) for each in zip(trees, leaves, strict=True))
    bins = binned(data, BinParameters(), True, Context())
    return rows * (len(bins.layout.groups) + len(bins.sparse_bins) / bins.num_rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=NINE)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    rate = adds_per_second()
    print(f"The bare loop takes {1e9 / rate:.2f} ns an add.\n")
    print("| Workload | Billions of adds | Floor, seconds | Training | Times the floor |")
    print("|---|--:|--:|--:|--:|")
    for name in options.workloads:
        workload = WORKLOADS[name]
        data = tables.split(*workload.load())[0]
        adds = adds_of(workload, *data)
        job = partial(LIBRARIES["graftboost"], workload.params, workload.rounds, options.threads)
        (seconds,) = medians({name: partial(job, *data)}, options.repeats).values()
        floor = adds / rate / options.threads
        cells = f"{adds / 1e9:.2f} | {floor:.3f} | {seconds:.2f} | {seconds / floor:.1f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
