import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from support import (
    assert_margins_match_xgboost,
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
    train_xgboost,
    trees_of,
    xgboost_margins,
)

EXACT = {"tree_method": "exact"}
INTERPOLATE = {**EXACT, "max_depth": 0, "eta": 1, "lambda": 0, "min_child_weight": 0}


def continuous(rows=1000, missing=0.1, seed=0, columns=6):
    return table(rows, columns, levels=0, missing=missing, seed=seed)


def assert_parity(X, y, params, rounds=6, **fields):
    """On the training rows, and on others that reach further and miss values in any column."""
    probe = np.concatenate([X, 2 * continuous(seed=1, columns=X.shape[1])[0]])
    return assert_margins_match_xgboost(X, y, {**EXACT, **params}, rounds, probe, **fields)


def paths_of(tree, node=0, above=()):
    if tree.left[node] < 0:
        return [above]
    here = (*above, int(tree.feature[node]))
    return paths_of(tree, tree.left[node], here) + paths_of(tree, tree.right[node], here)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 1},
        {"max_depth": 10, "min_child_weight": 5},
        {"eta": 1, "lambda": 20},
        {"lambda": 0, "min_child_weight": 3},
        {"alpha": 2},
        {"max_delta_step": 0.7, "max_depth": 4},
        {"min_child_weight": 30},
        {"gamma": 2},
        {"default_direction": "left"},
        {"default_direction": "right"},
        {"opt_dense_col": 0.8},
        {"monotone_constraints": "(1,0,-1,1)", "max_depth": 4},
        {"interaction_constraints": "[[0,1],[1,2,3]]"},
        {"num_parallel_tree": 3},
    ],
    ids=str,
)
def test_options_match_xgboost(params, missing):
    assert_parity(*continuous(missing=missing), params)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    ("classes", "params"),
    [(2, {"objective": "binary:logistic"}), (3, {"objective": "multi:softprob", "num_class": 3})],
)
def test_classifiers_match_xgboost(classes, params, missing):
    X, y = continuous(missing=missing)
    assert_parity(X, classes_of(y, classes), params)


def test_weights_match_xgboost():
    X, y = continuous()
    assert_parity(X, y, {}, weight=np.random.default_rng(0).uniform(0.2, 3, len(y)))


@pytest.mark.parametrize("direction", ["learn", "left", "right"])
def test_repeated_constant_and_absent_values_match_xgboost(direction):
    X, y = table(1000, 7, levels=5)
    X[:, 3] = np.where(y > 0.5, 1, np.nan)
    X[:, 4], X[:, 5] = np.nan, 7
    X[:, 6] = np.where(y < -0.5, np.nan, X[:, 6])
    assert_parity(X, y, {"default_direction": direction, "max_depth": 4})


def test_leaves_are_numbered_as_in_xgboost():
    X, y = continuous()
    learner, reference = assert_parity(X, y, {})
    expected = reference.predict(pytest.importorskip("xgboost").DMatrix(X), pred_leaf=True)
    np.testing.assert_array_equal(learner.predict(X, output="leaf"), expected)


def test_no_limit_on_depth_matches_a_limit_out_of_reach():
    X, y = continuous(300)
    params = {**EXACT, "min_child_weight": 4}
    learner, _ = assert_parity(X, y, {**params, "max_depth": 60}, rounds=2)
    for depth in (0, 2**31 - 1):
        assert_same_trees(learner, train(X, y, 2, {**params, "max_depth": depth}))


def test_a_very_deep_tree():
    X, y = np.arange(300.0)[:, None], np.arange(300) % 2
    learner = train(X, y, 1, INTERPOLATE)
    assert max(map(len, paths_of(trees_of(learner)[0]))) > 100
    np.testing.assert_array_equal(learner.predict(X), y)


@pytest.mark.parametrize("direction", ["learn", "left", "right"])
@pytest.mark.parametrize("first", [1, -1, -4e-45, 1e-38, 3.4028e38, -np.finfo(np.float32).max])
def test_neighbouring_floats_are_told_apart(first, direction):
    values = [np.float32(first)]
    for _ in range(7):
        values.append(np.nextafter(values[-1], np.float32("inf")))
    X, y = np.array([*values, np.nan], np.float32)[:, None], [0, 5, 1, 7, 2, 6, 3, 4, 40]
    learner = train(X, y, 1, {**INTERPOLATE, "default_direction": direction})
    np.testing.assert_allclose(learner.predict(X), y, atol=1e-5)


def test_zeros_of_either_sign_are_one_value():
    learner = train([[-0.0], [0.0]], [0, 1], 1, INTERPOLATE)
    assert trees_of(learner)[0].num_nodes == 1


@pytest.mark.parametrize("X", [[[1.0]], [[np.nan], [np.nan]]])
def test_nothing_to_split(X):
    assert trees_of(train(X, np.arange(len(X)), 1, EXACT))[0].num_nodes == 1


def test_a_sample_of_no_rows_adds_nothing():
    (tree,) = trees_of(train(*continuous(10), 1, {**EXACT, "subsample": 1e-9}))
    assert tree.value.tolist() == [[0]]


def test_least_rows_match_xgboosts_least_hessian_where_each_row_has_one():
    X, y = continuous()
    reference = train_xgboost(X, y, 5, {**EXACT, "min_child_weight": 25})
    learner = train(X, y, 5, {**EXACT, "min_data_in_leaf": 25})
    np.testing.assert_allclose(margins(learner, X), xgboost_margins(reference, X), atol=1e-3)


def test_rows_of_weight_zero_have_no_influence():
    X, y = continuous()
    kept = np.random.default_rng(0).random(len(y)) < 0.6
    X[kept, 0] = np.nan_to_num(X[kept, 0])
    X[kept, 4] = np.where(y[kept] > 0, 1, np.nan)
    params = {**EXACT, "min_data_in_leaf": 7, "base_score": 0}
    assert_same_trees(train(X, y, 5, params, weight=kept), train(X[kept], y[kept], 5, params))


def test_the_callers_gradients_count_whatever_the_weights():
    X, y = continuous(missing=0)
    weighted, plain = (
        gb.Learner.create(EXACT, base_score=0).boost(data, -y, np.ones(len(y)))
        for data in (gb.Dataset(X, y, weight=y > 0), gb.Dataset(X, y))
    )
    assert_same_trees(weighted, plain)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 0, "subsample": 0.6},
        {"default_direction": "right"},
        {"opt_dense_col": 0.5},
    ],
    ids=str,
)
def test_absent_sparse_cells_are_zeros(params, missing):
    X, y = continuous(missing=missing, columns=8)
    X[np.abs(X) < [0.8, 0.1, 1.5, 0, 2.5, 9, 1, 1]] = 0
    X[:, 6], X[:, 7] = np.abs(X[:, 6]), -np.abs(X[:, 7])
    sparse, weight = scipy.sparse.csr_matrix(X), np.arange(len(y)) % 5
    sparse.data[::7] = 0  # Zeros that are stored
    models = (train(one, y, 3, EXACT | params, weight=weight) for one in (sparse, sparse.toarray()))
    assert_same_trees(*models)


def test_a_sparse_matrix_costs_its_stored_values():
    size = 100_000
    columns = np.where(np.arange(size) % 2, np.arange(size), np.arange(size) % 200)
    X = scipy.sparse.csr_array((np.ones(size, "f4"), columns, np.arange(size + 1)), (size, size))
    y = np.where(columns == 4, 10.0, 0) + (columns == 8)
    train(X[:10], y[:10], 1, EXACT)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        learner = train(X, y, 2, INTERPOLATE | {"max_depth": 8})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * size
    np.testing.assert_allclose(learner.predict(X), y, atol=1e-5)


@pytest.mark.parametrize("params", [{}, {"subsample": 0.5, "gamma": 1}])
def test_the_training_margin_is_the_prediction(params):
    X, y = continuous()
    data = gb.Dataset(X, y, weight=np.arange(len(y)) % 3)
    learner = gb.Learner.create(EXACT | params).fit(data, 5)
    np.testing.assert_array_equal(margins(learner, data), margins(learner, X))


def test_monotone_constraints_hold():
    X, y = continuous()
    params = {**EXACT, "monotone_constraints": {"a": 1, "c": -1}, "gamma": 0.5}
    learner = train(X, y, 10, params, feature_names=list("abcdef"))
    for feature, direction in ((0, 1), (2, -1)):
        grid = np.repeat(X[:50], 40, axis=0)
        grid[:, feature] = np.tile(np.linspace(-4, 4, 40), 50)
        assert (direction * np.diff(margins(learner, grid).reshape(50, 40)) >= 0).all()


@pytest.mark.parametrize("scope", ["tree", "level", "node"])
def test_columns_are_drawn_anew_for_each(scope):
    params = {**EXACT, f"colsample_by{scope}": 0.2, "max_depth": 3}
    trees = [paths_of(tree) for tree in trees_of(train(*continuous(), 12, params))]
    by_tree = [{feature for path in paths for feature in path} for paths in trees]
    by_level = [{path[1] for path in paths if len(path) > 1} for paths in trees]
    assert len(set().union(*by_tree)) > 3
    assert (max(map(len, by_tree)) == 1) == (scope == "tree")
    assert (max(map(len, by_level)) == 1) == (scope != "node")


@pytest.mark.parametrize("name", ["subsample", "colsample_bytree", "colsample_bylevel"])
def test_sampling_loses_as_xgboosts_does(name):
    (X, y), (probe, truth) = continuous(missing=0), continuous(3000, missing=0, seed=1)
    ours, theirs = [], []
    for seed in range(5):
        params = {**EXACT, name: 0.7, "seed": seed, "max_depth": 4, "eta": 0.2}
        ours.append(np.std(margins(train(X, y, 50, params), probe) - truth))
        theirs.append(np.std(xgboost_margins(train_xgboost(X, y, 50, params), probe) - truth))
    assert len(set(ours)) == 5
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.04)


@pytest.mark.parametrize(
    ("rows", "columns", "params"),
    [
        (12_000, 21, {"max_depth": 9}),
        (12_000, 21, {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.5}),
        (110_000, 3, {"monotone_constraints": [1], "max_depth": 3}),
    ],
)
def test_any_thread_count_gives_one_model(rows, columns, params, monkeypatch):
    monkeypatch.setattr("graftboost.core.base.machine.usable_threads", lambda wanted: wanted)
    X, y = continuous(rows, columns=columns)
    X[:, -1] = X[:, 0]  # Its splits tie with those of another task.
    first, *others = (train(X, y, 2, {**EXACT, **params, "nthread": n}) for n in (1, 2, 5))
    for other in others:
        assert_same_trees(first, other)


def test_xgboosts_name_and_the_tree_method_are_the_same_updater():
    X, y = continuous()
    named = train(X, y, 2, {"updater": "grow_colmaker,prune", "gamma": 1})
    assert_same_trees(named, train(X, y, 2, {**EXACT, "gamma": 1}))


@pytest.mark.parametrize("name", ["gamma", "max_bin", "max_leaves"])
def test_parameters_that_it_does_not_use_are_reported(name):
    with pytest.warns(gb.GraftboostWarning, match=f"'{name}' has no effect"):
        gb.Learner.create({"updater": "exact", name: 8})


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e39])
def test_infinite_features_are_refused(value):
    with pytest.raises(gb.DataError, match="column 1: it has an infinite value"):
        train([[0, 1], [1, value]], [0, 1], 1, EXACT)


def test_gradients_beyond_float32_are_refused():
    with pytest.raises(gb.DataError, match="gradient or hessian is NaN or beyond float32"):
        train([[0], [1]], [-1e30, 1e30], 1, EXACT, weight=[1e30, 1e30])


def test_categories_are_refused():
    with pytest.raises(gb.ParameterError, match="'exact' cannot split the categorical column 1"):
        train([[0, 1], [1, 0]], [0, 1], 1, EXACT, feature_types=["q", "c"])


def test_vector_leaves_are_refused():
    with pytest.raises(gb.ParameterError, match="'exact' cannot grow vector leaves"):
        train([[0], [1]], np.eye(2), 1, {**EXACT, "multi_strategy": "multi_output_tree"})
