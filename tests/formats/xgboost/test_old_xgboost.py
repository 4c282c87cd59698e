"""Old releases of XGBoost predict from our files as we do, or fail to load them.

GRAFTBOOST_OLD_XGBOOST names a folder with a folder for each release, which
`pip install --no-deps --target` has filled. `.ci/run` makes one.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from support import classes_of, losses, train
from support.files import FRAME, KINDS, X, fitted, with_unseen_codes, y

FOLDER = os.environ.get("GRAFTBOOST_OLD_XGBOOST")
ABSENT = pytest.param(None, marks=pytest.mark.skip("GRAFTBOOST_OLD_XGBOOST is not set"))
RELEASES = sorted(Path(FOLDER).iterdir()) if FOLDER else [ABSENT]

# Replaces each case in the pickle by its predictions, or by None if it is refused.
PREDICT = """
import pathlib, pickle, sys
sys.path.insert(0, sys.argv[1])
sys.modules["sklearn"] = None  # Old releases do not know today's.
import xgboost as xgb
assert xgb.__file__.startswith(sys.argv[1])
path, results = pathlib.Path(sys.argv[2]), {}
for name, (content, rows, types) in pickle.loads(path.read_bytes()).items():
    try:
        booster = xgb.Booster({"nthread": 1, "verbosity": 0}, model_file=bytearray(content))
        data = xgb.DMatrix(rows, feature_types=types, enable_categorical=True, nthread=1)
        results[name] = booster.predict(data)
    except ValueError:  # XGBoostError is one. Some releases cannot read today's pandas.
        results[name] = None
path.write_bytes(pickle.dumps(results))
"""
# What every release can predict from, and so must load.
PLAIN = [
    "sampled",
    "dart",
    "codes",
    "unseen codes",
    "linear",
    "sparse",
    "no rounds",
    "equal classes",
] + [
    f"{objective} {booster}"
    for objective in ("reg:squarederror", "binary:logistic", "count:poisson", "survival:aft")
    for booster in ("gbtree", "gblinear")
]


def models():
    """Yield a name, a Learner and rows to predict."""
    for kind, (_, fields) in KINDS.items():
        yield kind, fitted(kind)[0], fields["data"]
    for objective in [*losses.OBJECTIVES, "rank:map", "rank:pairwise"]:
        data = gb.Dataset(X, **losses.fields_for(objective, y))
        for booster in ("gbtree", "gblinear"):
            params = losses.params_for(objective, booster=booster)
            yield f"{objective} {booster}", gb.Learner.create(params).fit(data, 3), X
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X).round())
    yield "sparse", train(sparse, y, 3), sparse
    yield "unseen codes", *with_unseen_codes()
    close = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}
    yield "crossing quantiles", train(X, y, 10, close), X
    yield "no rounds", train(X, y, 0), X
    for score in (1e-9, -1.2345678e-11, 3e20):
        yield f"base_score {score}", train(X, y + score, 2, {"base_score": score}), X
    several = {
        "classes": ({"num_class": 3}, (y > 0) * 1 + (y > 1)),
        "targets": ({}, np.c_[y, y + 5]),
    }
    for name, (params, label) in several.items():
        yield f"no rounds, {name}", train(X, label, 0, params), X
        for more in ({}, {"rate_drop": 0.5}, {"multi_strategy": "multi_output_tree"}):
            for start in ({}, {"base_score": 0.3}):
                yield f"{name} {more} {start}", train(X, label, 3, params | more | start), X
    yield "equal classes", train(X[:399], classes_of(y[:399], 3), 3, {"num_class": 3}), X
    yield (
        "one quantile",
        train(X, y, 3, {"objective": "reg:quantileerror", "quantile_alpha": 0.3}),
        X,
    )
    codes, vector = KINDS["codes"][1], {"multi_strategy": "multi_output_tree", "base_score": 1}
    label, types = np.c_[codes["label"], y], codes["feature_types"]
    yield "vector codes", train(codes["data"], label, 3, vector, feature_types=types), codes["data"]
    yield "vector dart, one score", train(X, label, 3, vector | {"rate_drop": 0.9}), X
    certain = {"objective": "binary:logistic", "base_score": 1e-9, "eta": 1, "min_child_weight": 0}
    yield "vector shifted", train(X, label > 0, 20, vector | certain | {"max_delta_step": 1}), X
    frame = FRAME.drop(columns="colour").assign(word=np.where(y > 0, "up", "down"))
    frame["word"] = frame["word"].astype("category")
    recoded = frame.assign(word=frame["word"].cat.reorder_categories(["up", "down"]))
    yield "recoded", train(frame, y, 3), recoded
    yield "recoded dart", train(frame, y, 3, {"rate_drop": 0.9}), recoded


@pytest.fixture(scope="module")
def cases():
    listed = list(models())
    given = {
        (name, format): (learner.to_bytes(format), rows, types and list(types))
        for name, learner, rows in listed
        for types in [None if hasattr(rows, "columns") else learner.feature_types]
        for format in ("json", "ubj")
    }
    return given, {name: learner.predict(rows) for name, learner, rows in listed}


@pytest.mark.xdist_group("old XGBoost")
@pytest.mark.filterwarnings("ignore:With several expectiles")
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder and folder.name)
def test_an_old_release_predicts_right_or_fails_to_load(release, cases, tmp_path):
    (given, expected), path = cases, tmp_path / "cases.pickle"
    path.write_bytes(pickle.dumps(given))
    subprocess.run([sys.executable, "-c", PREDICT, release, path], check=True, timeout=300)
    results = pickle.loads(path.read_bytes())
    assert results.keys() == given.keys()
    wrong = [
        key
        for key, found in results.items()
        if (key[0] in PLAIN if found is None else not _agree(found, expected[key[0]]))
    ]
    assert wrong == []


def _agree(found, expected):
    return found.shape == expected.shape and np.allclose(found, expected, 1e-5, 1e-5)
