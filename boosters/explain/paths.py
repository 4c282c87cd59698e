"""What explaining needs to know of each node's path from the root, whatever the row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.boosters.explain.outline import Outline
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.compute.jit import inlined, kernel, subroutine
from graftboost.core.model.tree import LEAF, Member


class Paths(NamedTuple):
    """Arrays over an Outline's nodes. A node's *branch* is the step to it from its parent.

    Each feature that some tree splits on gets a *column* of the kernels' scratch arrays, so
    unused features cost nothing.
    """

    column: Array  # (nodes,) of the feature that the node splits on
    share: Array  # (nodes,) of the parent's cover
    feature_share: Array  # (nodes,) product of the path's shares on the branch's feature
    earlier: Array  # (nodes,) depth of the previous branch on that feature, or 0
    expected: Array  # (nodes, outputs of a tree) mean of the leaves below, tree's weight applied
    column_features: Array  # (columns,)
    first_outputs: Array  # (trees,)
    output_counts: Array  # (trees,)
    longest: Array  # (trees,) the most distinct features on one path
    bias: Array  # (outputs,) what the trees add on average


def paths_of(outline: Outline, members: Sequence[Member], num_outputs: int) -> Paths:
    """Compute the paths of the trees in an Outline."""
    splits = np.flatnonzero(outline.right != LEAF)
    column_features, columns = np.unique(outline.feature[splits], return_inverse=True)
    count = len(outline.depth)
    output_counts = np.array([member.tree.num_outputs for member in members])
    paths = Paths(
        column=np.zeros(count, np.int64),
        share=_shares(outline, splits),
        feature_share=np.ones(count),
        earlier=np.zeros(count, np.int64),
        expected=np.zeros((count, output_counts.max())),
        column_features=column_features.astype(np.int64),
        first_outputs=np.array([member.first_output for member in members], np.int64),
        output_counts=output_counts,
        longest=np.zeros(len(members), np.int64),
        bias=np.zeros(num_outputs),
    )
    paths.column[splits] = columns
    for member, start, stop in zip(members, outline.starts[:-1], outline.starts[1:], strict=True):
        values = member.values[outline.number[start:stop]]
        paths.expected[start:stop, : member.tree.num_outputs] = values
    _trace(outline, paths, np.empty(outline.depth.max() + 1, np.int64), np.zeros_like(paths.column))
    return paths


def _shares(outline: Outline, splits: Array) -> Array:
    """Return each node's cover over its own plus its sibling's. The parent's may differ a bit."""
    children = np.stack([splits + 1, outline.right[splits]])
    covers = outline.cover[children]
    if not (np.isfinite(covers) & (covers >= 0)).all():
        raise DataError(
            "SHAP values weigh branches by their cover, the sum of their rows' hessians, "
            "but a tree has a cover that is negative or not finite."
        )
    total = covers[0] + covers[1]
    share = np.ones(len(outline.cover))
    share[children] = np.divide(covers, total, out=np.full(covers.shape, 0.5), where=total > 0)
    return share


@kernel
def _trace(outline: Outline, paths: Paths, path: Array, latest: Array) -> None:
    """Complete `paths`. `path` is (depths,) scratch, and `latest` at least (columns,) zeros."""
    for tree in range(len(paths.longest)):
        root, stop = outline.starts[tree], outline.starts[tree + 1]
        paths.longest[tree] = _link_branches(outline, paths, root, stop, path, latest)
        for output in range(paths.output_counts[tree]):
            expected = paths.expected[:, output]
            for node in range(stop - 1, root - 1, -1):
                left, right = node + 1, outline.right[node]
                if right != LEAF:
                    from_left = paths.share[left] * expected[left]
                    expected[node] = from_left + paths.share[right] * expected[right]
            paths.bias[paths.first_outputs[tree] + output] += expected[root]


@subroutine
def _link_branches(
    outline: Outline, paths: Paths, root: int, stop: int, path: Array, latest: Array
) -> int:
    """Fill one tree's `earlier` and `feature_share`, and return its `longest`."""
    path[0] = root
    distinct = longest = 0
    for node in range(root + 1, stop):
        depth = outline.depth[node]
        path[depth] = node
        column = paths.column[path[depth - 1]]
        earlier = paths.earlier[node] = latest[column]
        paths.feature_share[node] = paths.feature_share[path[earlier]] * paths.share[node]
        latest[column] = depth
        distinct += earlier == 0
        longest = max(longest, distinct)
        for finished in range(depth, next_depth(outline, node, stop) - 1, -1):
            latest[paths.column[path[finished - 1]]] = paths.earlier[path[finished]]
            distinct -= paths.earlier[path[finished]] == 0
    return longest


@inlined
def next_depth(outline: Outline, node: int, stop: int) -> int:
    """Return the depth from which the path's branches are finished once `node` is visited."""
    return int(outline.depth[node + 1]) if node + 1 < stop else 1
