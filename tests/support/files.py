"""Models of every kind, for the tests of files."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd

import graftboost as gb
from graftboost.core.model.tree import Forest
from support import classes_of, table, xgboost

FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"

X, y = table(rows=400, columns=4)
CODES = np.column_stack([np.arange(400) % 37, X[:, 1:]]).astype(np.float32)
FRAME = pd.DataFrame(
    {
        "colour": pd.Categorical(np.array(["red", "grün", "blue", "éé", "z"])[classes_of(y, 5)]),
        "size": pd.Categorical(np.array([30, 10, -20])[np.arange(400) % 3]),
        "x": X[:, 0],
    }
)
_SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.6, "seed": 5}
_TWO = {"data": X, "label": np.column_stack([y, 3 - y * y])}
_CLASSES = {"data": X, "label": classes_of(y, 3)}
_CODES = {"data": CODES, "label": y + CODES[:, 0] % 3, "feature_types": ["c", "q", "q", "q"]}
_VECTOR = {"multi_strategy": "multi_output_tree"}

# Parameters, and the keywords of a Dataset or DMatrix.
KINDS = {
    "sampled": (_SAMPLED, {"data": X, "label": y}),
    "forest": ({"num_parallel_tree": 2, "num_class": 3, **_SAMPLED}, _CLASSES),
    "dart": (
        {"booster": "dart", "rate_drop": 0.4, "one_drop": True, **_SAMPLED},
        {"data": X, "label": y},
    ),
    "vector": (_VECTOR, _TWO),
    "vector dart": ({"rate_drop": 0.5, **_VECTOR}, _TWO),
    "vector classes": ({"objective": "multi:softprob", **_VECTOR}, _CLASSES),
    "codes": ({}, _CODES),
    "names": ({}, {"data": FRAME, "label": y + (FRAME["size"] == 10)}),
    "linear": ({"booster": "gblinear", "tolerance": 0.02}, _TWO),
    "debiased": (
        {"objective": "rank:ndcg", "lambdarank_unbiased": True, "lambdarank_pair_method": "mean"},
        {"data": X, "label": 1.0 * (y > 0.2), "qid": np.arange(400) // 20},
    ),
}


def fitted(kind, rounds=5):
    """Return a Learner and its Dataset."""
    params, fields = KINDS[kind]
    data = gb.Dataset(**fields)
    depth = {} if kind == "linear" else {"max_depth": 3}
    return gb.Learner.create(params, **depth).fit(data, rounds), data


def with_unseen_codes(params=None):
    """Return a Learner that sends missing categories either way, and rows with codes new to it."""
    rows, label = CODES.copy(), _CODES["label"] + 3 * (np.arange(400) % 9 == 0)
    rows[::9, 0] = np.nan
    label = np.c_[label, -label] if params else label
    data = gb.Dataset(rows.copy(), label, feature_types=_CODES["feature_types"])
    rows[::4, 0] = np.resize([37, 38, 64, 1000, -1], 100)
    return gb.Learner.create(params, max_depth=8).fit(data, 5), rows


def in_xgboost(content):
    return xgboost().Booster({"nthread": 1, "verbosity": 0}, model_file=bytearray(content))


def with_trees(learner, change):
    """Return the Learner with each tree passed through a function."""
    snapshot = learner.snapshot()
    rounds = tuple(
        tuple(attrs.evolve(member, tree=change(member.tree)) for member in members)
        for members in snapshot.model.rounds
    )
    model = Forest(snapshot.model.num_features, snapshot.model.num_outputs, rounds)
    return learner.restore(attrs.evolve(snapshot, model=model))


def assert_same_model(first, second):
    """Bit for bit, in all that a snapshot holds."""
    one, other = (
        attrs.asdict(
            learner.snapshot(),
            filter=lambda field, _: field.name not in ("are_declared", "float32_columns"),
        )
        for learner in (first, second)
    )
    np.testing.assert_equal(one, other)
