import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.boosters.predictor import few_rows

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 5))
Y = np.exp(2 * X[:, 0]) + X[:, 1]
X[RANDOM.random(X.shape) < 0.2] = np.nan
X[RANDOM.random(X.shape) < 0.2] = 0
PROBES = np.vstack([X[:20], [[1e300, -1e300, np.inf, -0.0, 1e-300]]])

MODELS = {
    "lopsided": (Y, {"max_depth": 0, "max_leaves": 40, "grow_policy": "lossguide"}),
    "stumps": (Y, {"gamma": 1e9}),
    "classes": (np.digitize(Y, [0, 2]), {"objective": "multi:softprob"}),
    "vectors": (np.c_[Y, -Y], {"multi_strategy": "multi_output_tree"}),
    "dart": (Y > 1, {"objective": "binary:logistic", "rate_drop": 0.3}),
    "zeros": (Y, {"zero_as_missing": True}),
}


@pytest.fixture
def walks(monkeypatch):
    calls, walk = [], few_rows._walk_rows
    monkeypatch.setattr(few_rows, "_walk_rows", lambda *given: (calls.append(1), walk(*given)))
    return calls


def repeatedly(predict, *arguments, **options):
    return [predict(*arguments, **options) for _ in range(6)][-1]


@pytest.mark.parametrize("name", MODELS)
def test_the_quick_way_gives_the_same_bits(name, walks):
    label, params = MODELS[name]
    learner = gb.Learner.create(params).fit(gb.Dataset(X, label), 11)
    for rows in (PROBES, PROBES[:0], PROBES[::-2], X[:1].astype("f4"), np.asfortranarray(PROBES)):
        for output in ("value", "margin"):
            found = repeatedly(learner.predict, rows, output=output)
            expected = learner.predict(gb.Dataset(rows), output=output)
            np.testing.assert_array_equal(found, expected, strict=True)
    assert walks

    learner.fit(gb.Dataset(X, label), 1)
    found = repeatedly(xgb.Booster.from_learner(learner).inplace_predict, PROBES)
    np.testing.assert_array_equal(found, learner.predict(gb.Dataset(PROBES)))


@pytest.mark.parametrize(
    ("params", "fields"),
    [({"linear_tree": True}, {}), ({}, {"missing": 0}), ({}, {"feature_types": list("qqqqc")})],
)
def test_linear_leaves_markers_and_codes_give_the_same_bits(params, fields):
    features = np.c_[X[:, :4], np.digitize(Y, [0, 1, 2])]
    learner = gb.Learner.create(params).fit(gb.Dataset(features, Y, **fields), 3)
    rows = features[:30].copy()
    rows[:5, 4] = -1, 0.5, 4, np.nan, np.inf
    expected = learner.predict(gb.Dataset(rows, missing=fields.get("missing", np.nan)))
    found = [repeatedly(learner.predict, row[None])[0] for row in rows]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("absent_is_missing", [False, True])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparse_rows_give_the_same_bits(absent_is_missing, offset, walks):
    matrix = scipy.sparse.csr_array(np.c_[np.zeros((600, 3)), X])
    matrix.data[matrix.indices == 3] += offset
    if absent_is_missing:
        trained = xgb.train({}, xgb.DMatrix(matrix, Y), 5)
        learner = gb.Learner.load(bytes(trained.save_raw()))
    else:
        learner = gb.Learner.create().fit(gb.Dataset(matrix, Y), 5)
    for rows in (matrix[:40], matrix[:1].astype("f4"), matrix[:0]):
        expected = learner.predict(gb.Dataset(rows))
        np.testing.assert_array_equal(repeatedly(learner.predict, rows), expected, strict=True)
    assert walks


def test_sparse_rows_that_are_unsorted_or_malformed_go_the_usual_way():
    learner = gb.Learner.create().fit(gb.Dataset(X, Y), 5)
    row = scipy.sparse.csr_array(([1.0, 0.5, 0.75], [1, 0, 0], [0, 3]), shape=(1, 5))
    assert repeatedly(learner.predict, row) == learner.predict(row.toarray())
    for name, damaged in [("indices", [0, 1, 5]), ("indices", [-1, 0, 1]), ("indptr", [0, 9])]:
        bad = row.copy()
        setattr(bad, name, np.array(damaged, np.int32))
        with pytest.raises(gb.DataError, match="malformed"):
            learner.predict(bad)


@pytest.mark.parametrize("count", [5, 31, 32, 300])
def test_sets_of_any_size_give_the_same_bits(count, walks):
    codes = np.where(np.isnan(X[:, 1]), np.nan, np.arange(600) % count)
    features = np.c_[X[:, 0], codes]
    data = gb.Dataset(features, np.sin(np.nan_to_num(codes)) + Y, feature_types=list("qc"))
    learner = gb.Learner.create(min_child_weight=0).fit(data, 40)
    np.testing.assert_array_equal(
        repeatedly(learner.predict, features[:400]), learner.predict(gb.Dataset(features[:400]))
    )
    assert walks


def test_a_tree_may_be_too_large_for_short_steps(walks):
    values = np.arange(200_000.0)[:, None]
    params = {"max_depth": 18, "tree_method": "exact", "reg_lambda": 0}
    learner = gb.Learner.create(params).fit(gb.Dataset(values, values[:, 0]), 1)
    assert learner.snapshot().model.members(range(1))[0].tree.num_nodes > 2**18
    found = repeatedly(learner.predict, values[::50])
    np.testing.assert_array_equal(found, learner.predict(gb.Dataset(values[::50])))
    assert walks


def test_wrong_shapes_are_still_refused():
    learner = gb.Learner.create().fit(gb.Dataset(X, Y), 2)
    repeatedly(learner.predict, PROBES)
    for rows in (PROBES[:, :4], PROBES[0], PROBES[None]):
        with pytest.raises(gb.DataError):
            learner.predict(rows)


def test_large_sets_of_categories_give_the_same_bits(walks):
    rng = np.random.default_rng(1)
    codes = rng.integers([20, 45, 300], size=(3000, 3)).astype(float)
    label = np.sin(codes).sum(axis=1)
    codes[rng.random(codes.shape) < 0.1] = np.nan
    learner = gb.Learner.create().fit(gb.Dataset(codes, label, feature_types=["c"] * 3), 10)
    for rows in np.split(codes[:1000], 10):
        found = repeatedly(learner.predict, rows)
        np.testing.assert_array_equal(found, learner.predict(gb.Dataset(rows)))
    assert len(walks) >= 10
