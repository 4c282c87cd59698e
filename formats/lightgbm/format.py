"""The format of LightGBM's text models."""

import re

import numpy as np

from graftboost import ModelFormat
from graftboost.extend import Array, Forest, Member, ModelView
from graftboost.formats.lightgbm.columns import read_categories, read_names
from graftboost.formats.lightgbm.objectives import choose_link
from graftboost.formats.lightgbm.text import split_model
from graftboost.formats.lightgbm.trees import as_float32, read_leaves, read_tree

_MOST_CLASSES = 65_535
_START = re.compile(rb"(\xef\xbb\xbf)?\s*tree[ \t]*([\r\n]|$)")
# float32 keeps 24 bits, so it leaves 11 to differences that are this small a share of the values.
_SMALL_DIFFERENCE = 2.0**-13


class LightGbmText(ModelFormat):
    """The text that LightGBM's `save_model` writes."""

    def recognises(self, content: bytes) -> bool:
        return _START.match(content) is not None

    def read(self, content: bytes) -> ModelView:
        text = split_model(content)
        header = text.header
        classes = header.integer("num_class", 1, _MOST_CLASSES)
        outputs = header.integer("num_tree_per_iteration", classes, classes, default=classes)
        iterations, spare = divmod(len(text.trees), outputs)
        if spare:
            raise header.error(f"has {outputs} trees to a round, but there are {len(text.trees)}")

        is_averaged = "average_output" in header.fields and iterations > 0
        params, scale = choose_link(text, outputs)
        scale /= iterations if is_averaged else 1
        columns = read_names(text)
        offsets = _offsets([read_leaves(section) for section in text.trees], outputs)
        trees = [
            read_tree(section, columns.num_features, scale, offset)
            for section, offset in zip(text.trees, offsets.ravel().tolist(), strict=True)
        ]
        intercept = np.asarray(scale * offsets.sum(axis=0), "f8" if offsets.any() else "f4")
        members = [Member(tree, index % outputs) for index, tree in enumerate(trees)]
        if is_averaged:  # A random forest is one round: a part of its mean is not a valid model.
            rounds = [sorted(members, key=lambda member: member.first_output)]
        else:
            rounds = [members[at : at + outputs] for at in range(0, len(members), outputs)]
        return ModelView(
            schema=read_categories(text, columns, trees),
            intercept=intercept,
            model=Forest(columns.num_features, outputs, tuple(map(tuple, rounds))),
            params={"booster": "gbtree", **params},
        )


def _offsets(leaves: list[Array], outputs: int) -> Array:
    """Return what to move from each tree to a float64 intercept, as (rounds, outputs).

    LightGBM keeps its intercept in the leaves. It stays there unless float32 would blur the
    predictions, as it does 1.7e9 ± 20.
    """
    ends = np.array([(own.min(), own.max()) for own in leaves]).reshape(-1, outputs, 2)
    if not len(ends) or not np.isfinite(as_float32(ends)).all():  # `read_tree` refuses the latter.
        return np.zeros(ends.shape[:2])
    middles, spreads = ends.mean(axis=2), np.ptp(ends, axis=2).sum(axis=0)
    total = middles.sum(axis=0)
    is_crowded = (spreads > 0) & (spreads < _SMALL_DIFFERENCE * np.abs(total))
    return np.asarray(
        middles * (is_crowded | (np.abs(as_float32(total) - total) >= 1) & (spreads == 0))
    )
