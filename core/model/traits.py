"""The *traits* of a model: what it has that the file of another library may be unable to hold."""

import numpy as np

from graftboost.core.data.schema import Schema
from graftboost.core.model.tree import LEAF, Forest, Tree

TRAITS = frozenset(
    {
        *("linear model", "own model", "own prediction"),
        *("vector leaves", "linear leaves", "zero as missing"),
        *("categories", "unseen categories apart", "times", "derived features"),
        *("missing marker", "absent cells as missing", "dense zeros as missing", "base margin"),
        "stored zeros",
        *("float64 thresholds", "float64 coefficients", "float64 margins"),
    }
)


def traits_of_forest(forest: Forest, schema: Schema) -> dict[str, bool]:
    trees = [member.tree for members in forest.rounds for member in members]
    spares = {at: levels.count - 1 for at, levels in schema.levels.items() if levels.has_spare}
    return {
        "vector leaves": any(tree.value.shape[1] > 1 for tree in trees),
        "linear leaves": any(tree.linear is not None for tree in trees),
        "zero as missing": any(np.count_nonzero(tree.zero_is_missing) for tree in trees),
        "float64 thresholds": any(tree.is_wide for tree in trees),
        "unseen categories apart": bool(spares)
        and any(_parts_unseen_from_missing(tree, spares) for tree in trees),
    }


def _parts_unseen_from_missing(tree: Tree, spares: dict[int, int]) -> bool:
    """`spares` has the code that unseen categories take, for the features that have one."""
    for node in np.flatnonzero(np.isin(tree.feature, list(spares)) & (tree.left != LEAF)).tolist():
        if (spares[tree.feature[node]] in tree.right_categories(node)) == tree.default_left[node]:
            return True
    return False
