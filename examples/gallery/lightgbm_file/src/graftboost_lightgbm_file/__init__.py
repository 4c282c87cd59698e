"""A format that writes the text file from which LightGBM loads a model."""

import json
import re

import numpy as np

import graftboost as gb
from graftboost.extend import LEAF

OBJECTIVES = {
    "identity": "regression",
    "exp": "poisson",
    "sigmoid": "binary sigmoid:1",
    "softmax": "multiclass num_class:{outputs}",
}
# The bits of LightGBM's `decision_type`
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8


class LightGbmFile(gb.ModelFormat):
    suffixes = (".lgb",)
    supports = ("categories", "vector leaves", "zero as missing", "float64 thresholds")

    def write(self, model):
        schema, outputs, forest = model.schema, model.num_outputs, model.model
        if model.link not in OBJECTIVES or (outputs > 1 and model.link in ("exp", "sigmoid")):
            raise gb.ModelFileError(f"LightGBM has no link like that of {model.objective!r}.")
        names = schema.names or [f"Column_{at}" for at in range(schema.num_features)]
        header = {
            "version": "v4",
            "num_class": outputs,
            "num_tree_per_iteration": outputs,
            "label_index": 0,
            "max_feature_idx": len(names) - 1,
            "objective": OBJECTIVES[model.link].format(outputs=outputs),
            "feature_names": [re.sub(r"\W", "_", name) for name in names],
            "feature_infos": ["none"] * len(names),
        }
        if outputs > 1 and model.link == "identity":
            del header["objective"]  # With one, LightGBM would give the first output alone.

        # LightGBM has no intercept, so that is a first tree of one leaf. The outputs take turns.
        trees = [[{"num_leaves": 1, "num_cat": 0, "leaf_value": it}] for it in model.intercept]
        for member in forest.members(range(forest.num_rounds)):
            for output, values in enumerate(member.values.T, member.first_output):
                trees[output].append(describe(member.tree, values, schema.levels))
        in_turn = [tree for turn in zip(*trees, strict=True) for tree in turn]
        sections = [section(f"Tree={index}", tree) for index, tree in enumerate(in_turn)]
        categories = [levels.names for _, levels in sorted(schema.levels.items()) if levels.names]
        footer = f"end of trees\n\npandas_categorical:{json.dumps(categories)}\n"
        return "\n".join([section("tree", header), *sections, footer]).encode()


def section(title, fields):
    lines = (f"{key}={' '.join(map(str, np.ravel(it).tolist()))}\n" for key, it in fields.items())
    return f"{title}\n{''.join(lines)}"


def describe(tree, values, levels):
    """Return a tree's fields. LightGBM numbers splits and leaves apart, and calls leaf k ~k."""
    is_leaf = tree.left == LEAF
    number = np.where(is_leaf, ~(is_leaf.cumsum() - 1), (~is_leaf).cumsum() - 1)
    left, right = number[tree.left], number[tree.right]
    threshold = np.nextafter(tree.unrounded_threshold, -np.inf)  # It tests <=, where we test <.
    decision = np.where(tree.zero_is_missing, ZERO_IS_MISSING, NAN_IS_MISSING)
    decision += DEFAULT_LEFT * tree.default_left
    sets = []
    for node in np.flatnonzero(tree.is_categorical):
        # There, the listed categories go left, and missing and unseen ones always go right.
        listed = np.isin(np.arange(levels[tree.feature[node]].count), tree.right_categories(node))
        if tree.default_left[node]:
            left[node], right[node] = right[node], left[node]
        bits = np.pad(listed == tree.default_left[node], (0, -len(listed) % 32))
        threshold[node], decision[node] = len(sets), CATEGORICAL | NAN_IS_MISSING
        sets.append(np.packbits(bits, bitorder="little").view("<u4"))
    # Its SHAP values weigh branches by whole counts, so these are in proportion to the covers.
    count = (tree.cover / (tree.cover[0] or 1) * 2**30).astype(int)
    return {
        "num_leaves": tree.num_leaves,
        "num_cat": len(sets),
        "split_feature": tree.feature[~is_leaf],
        "split_gain": tree.gain[~is_leaf],
        "threshold": threshold[~is_leaf],
        "decision_type": decision[~is_leaf],
        "left_child": left[~is_leaf],
        "right_child": right[~is_leaf],
        "internal_count": count[~is_leaf],
        "leaf_value": values[is_leaf],
        "leaf_count": count[is_leaf],
        "cat_boundaries": np.cumsum([0, *map(len, sets)]),
        "cat_threshold": [word for words in sets for word in words],
    }
