"""Scoring features by the splits on them."""

import numpy as np

from graftboost.boosters.explain.outline import outline_of
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.model.tree import LEAF, Forest

KINDS = ("gain", "total_gain", "cover", "total_cover", "weight")


def importance(forest: Forest, kind: str) -> Array:
    """Return float64 (features,) scores, with 0 for a feature that no tree splits on."""
    if kind not in KINDS:
        raise ParameterError(
            f"Unknown feature importance type: a tree model has {KINDS}; got {kind!r}."
        )
    scores = np.zeros(forest.num_features)
    members = forest.members(range(forest.num_rounds))
    if not members:
        return scores
    outline = outline_of(members, forest.num_features, forest.num_outputs)
    is_split = outline.right != LEAF
    features = outline.feature[is_split]
    counts = np.bincount(features, minlength=forest.num_features)
    if kind == "weight":
        return counts.astype(np.float64)
    np.add.at(
        scores, features, (outline.gain if kind.endswith("gain") else outline.cover)[is_split]
    )
    return scores if kind.startswith("total_") else scores / np.maximum(counts, 1)
