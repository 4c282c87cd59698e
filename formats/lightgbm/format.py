"""The format of LightGBM's text models."""

import re

import numpy as np

from graftboost.core.arrays import read_only
from graftboost.core.contracts.model_format import ModelFormat, SavedModel
from graftboost.core.data.targets import MAX_CLASSES
from graftboost.core.state import Snapshot
from graftboost.core.tree import Forest, Member
from graftboost.formats.lightgbm.columns import read_categories, read_names
from graftboost.formats.lightgbm.objectives import choose_link
from graftboost.formats.lightgbm.text import split_model
from graftboost.formats.lightgbm.trees import read_tree

_START = re.compile(rb"(\xef\xbb\xbf)?\s*tree[ \t]*([\r\n]|$)")


class LightGbmText(ModelFormat):
    """The text that LightGBM's `save_model` writes."""

    def recognises(self, content: bytes) -> bool:
        return _START.match(content) is not None

    def read(self, content: bytes) -> SavedModel:
        text = split_model(content)
        header = text.header
        classes = header.integer("num_class", 1, MAX_CLASSES)
        outputs = header.integer("num_tree_per_iteration", classes, classes, default=classes)
        iterations, spare = divmod(len(text.trees), outputs)
        if spare:
            raise header.error(f"has {outputs} trees to a round, but there are {len(text.trees)}")

        is_averaged = "average_output" in header.fields and iterations > 0
        params, scale = choose_link(text, outputs)
        scale /= iterations if is_averaged else 1
        columns = read_names(text)
        trees = [read_tree(section, columns.num_features, scale) for section in text.trees]
        members = [Member(tree, index % outputs) for index, tree in enumerate(trees)]
        if is_averaged:  # Some of a mean's terms are no model, so a random forest is one round.
            rounds = [sorted(members, key=lambda member: member.first_output)]
        else:
            rounds = [members[at : at + outputs] for at in range(0, len(members), outputs)]
        snapshot = Snapshot(
            schema=read_categories(text, columns, trees),
            intercept=read_only(np.zeros(outputs, np.float32)),  # It is in the first trees.
            model=Forest(columns.num_features, outputs, tuple(map(tuple, rounds))),
            trained_on_base_margin=False,
        )
        return SavedModel(snapshot=snapshot, params={"booster": "gbtree", **params})
