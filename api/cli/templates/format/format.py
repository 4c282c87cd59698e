"""The format. This one writes trees as nested JSON, for a program that walks them itself."""

import json

import graftboost as gb
from graftboost.extend import LEAF


class NestedTrees(gb.ModelFormat):
    suffixes = (".my-plugin.json",)
    # A model with any other trait, such as "categories", is refused before `write` is called.
    supports = ("float64 thresholds",)

    def write(self, model):
        if model.link != "identity" or model.num_outputs > 1:
            raise gb.ModelFileError("It holds only models of one output and no link.")
        members = model.model.members(range(model.model.num_rounds))
        trees = [nested(member, 0) for member in members]
        return json.dumps({"intercept": float(model.intercept[0]), "trees": trees}).encode()


def nested(member, node):
    tree = member.tree
    if tree.left[node] == LEAF:
        return {"value": float(member.values[node, 0])}
    return {
        "feature": int(tree.feature[node]),
        "threshold": float(tree.unrounded_threshold[node]),
        "missing": "left" if tree.default_left[node] else "right",
        "left": nested(member, tree.left[node]),
        "right": nested(member, tree.right[node]),
    }
