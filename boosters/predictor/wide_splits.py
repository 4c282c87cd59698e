"""Turning trees with wide splits into trees that split bucket numbers; see core/data/buckets.py."""

from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.core.data.buckets import Buckets, as_wide_thresholds
from graftboost.core.model.tree import LEAF, Member


def in_buckets(members: Sequence[Member]) -> tuple[list[Member], Buckets]:
    """Return trees without wide splits, and the buckets to apply to a table for them.

    Each row takes the same path as before. The terms of linear leaves are left alone, and need
    the table as it was.
    """
    trees = [member.tree for member in members]
    if not any(tree.is_wide for tree in trees):
        return list(members), Buckets()
    feature, threshold, wide = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "wide_threshold")
    )
    is_numeric = np.concatenate([(tree.left != LEAF) & ~tree.is_categorical for tree in trees])
    unrounded = np.where(np.isnan(wide), as_wide_thresholds(threshold), wide)
    splits = {
        at: np.flatnonzero(is_numeric & (feature == at))
        for at in np.unique(feature[is_numeric & ~np.isnan(wide)]).tolist()
    }
    buckets = Buckets.at({at: unrounded[nodes] for at, nodes in splits.items()})
    for at, nodes in splits.items():
        threshold[nodes] = buckets.numbers(at, unrounded[nodes])
    by_tree = np.split(threshold, np.cumsum([tree.num_nodes for tree in trees[:-1]], dtype=int))
    return [
        attrs.evolve(
            member, tree=attrs.evolve(member.tree, threshold=own, wide_threshold=np.empty(0))
        )
        for member, own in zip(members, by_tree, strict=True)
    ], buckets
