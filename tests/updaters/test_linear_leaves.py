import attrs
import numpy as np
import pytest
from scipy import sparse

import graftboost as gb
from support import classes_of, margins, table, train, trees_of
from support.forests import naive_margins
from support.naive_tree import naive_leaf
from support.revising import revise

LINEAR = {"linear_tree": True, "max_depth": 3}


def piecewise(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 5)).astype(np.float32)
    a, b, c = X.T[:3]
    return X, np.where(a > 0, 2 * b + a, c - b) + np.abs(c) + 0.1 * rng.normal(size=rows)


def path_features(tree, leaf):
    found = set()
    while leaf:
        leaf = np.flatnonzero((tree.left == leaf) | (tree.right == leaf))[0]
        found |= set() if tree.is_categorical[leaf] else {tree.feature[leaf]}
    return sorted(found)


def ridge_outputs(tree, X, gradient, hessian, linear_lambda, eta):
    """Solve each leaf's normal equations, with a column of ones that has no penalty."""
    leaves = np.array([naive_leaf(tree, row) for row in X])
    outputs = tree.value[leaves].astype(float)
    for leaf in np.unique(leaves):
        A = np.column_stack([X[:, path_features(tree, leaf)], np.ones(len(X))])
        rows = (leaves == leaf) & np.isfinite(A).all(axis=1)
        A, penalty = A[rows], np.diag([linear_lambda] * (A.shape[1] - 1) + [0])
        for output, (g, h) in enumerate(zip(gradient[rows].T, hessian[rows].T, strict=True)):
            if (h > 0).sum() >= A.shape[1]:
                solution = np.linalg.solve(A.T @ (h[:, None] * A) + penalty, -A.T @ g)
                outputs[rows, output] = eta * A @ solution
    return outputs


def model_numbers(learner):
    return [
        [tree.value.tobytes(), *(part.tobytes() for part in attrs.astuple(tree.linear))]
        for tree in trees_of(learner)
    ]


@pytest.mark.parametrize("linear_lambda", [0, 7])
@pytest.mark.parametrize(
    ("method", "outputs", "rows"),
    [("hist", 1, 20_000), ("approx", 1, 900), ("exact", 1, 900), ("hist", 3, 900)],
)
def test_each_leaf_is_a_ridge_regression(method, outputs, rows, linear_lambda):
    X, y = table(rows, levels=0)
    rng = np.random.default_rng(0)
    hessian = rng.uniform(0.2, 2, (rows, outputs)) * (rng.random((rows, 1)) < 0.9)
    gradient = hessian * (y[:, None] + X[:, 3 : 3 + outputs].clip(0).astype(bool))
    params = {"tree_method": method, "lambda": 0, "linear_lambda": linear_lambda, "base_score": 0}
    learner = gb.Learner.create(LINEAR, multi_strategy="multi_output_tree", **params)
    learner.boost(gb.Dataset(X), gradient, hessian)
    expected = ridge_outputs(trees_of(learner)[0], X, gradient, hessian, linear_lambda, 0.3)
    np.testing.assert_allclose(margins(learner, X).reshape(rows, -1), expected, atol=1e-5)


def test_only_sampled_rows_count():
    class Spy(gb.registry.updaters.get("linear_leaves")):
        def update(self, earlier, request):
            requests.append(attrs.evolve(request, gradients=request.gradients.copy()))
            return super().update(earlier, request)

    requests, (X, y) = [], table(1500, levels=0)
    params = {**LINEAR, "lambda": 0, "subsample": 0.5, "num_parallel_tree": 2, "base_score": 0}
    components = gb.Learner.create(params)._components
    spy = Spy(leaf=components.updaters[1].leaf)
    learner = gb.Learner(attrs.evolve(components, updaters=(components.updaters[0], spy)))
    learner.fit(gb.Dataset(X, y), 1)
    expected = sum(
        ridge_outputs(tree, X, *(request.gradients.T * request.sampled[:, None]), 0, 0.15)
        for tree, request in zip(trees_of(learner), requests, strict=True)
    )
    np.testing.assert_allclose(margins(learner, X), expected[:, 0], atol=1e-5)


def test_held_out_loss_is_as_low_as_lightgbms():
    lightgbm = pytest.importorskip("lightgbm")
    (X, y), (new_X, new_y) = piecewise(5000, 0), piecewise(5000, 1)
    shared = {"learning_rate": 0.2, "max_depth": 4, "min_data_in_leaf": 20, "reg_lambda": 0}
    theirs = {**shared, "linear_tree": True, "num_threads": 1, "verbose": -1}
    models = (
        train(X, y, 40, {**shared, "linear_tree": True}),
        train(X, y, 40, shared),
        lightgbm.train(theirs, lightgbm.Dataset(X, y), 40),
    )
    ours, plain, peer = (np.sqrt(np.mean((one.predict(new_X) - new_y) ** 2)) for one in models)
    print(f"held-out rmse: linear {ours:.4f}, plain {plain:.4f}, LightGBM {peer:.4f}")
    assert ours < 1.05 * peer
    assert ours < 0.8 * plain


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.5, "subsample": 0.8}])
def test_threads_and_resuming_change_no_bit(params):
    X, y = table(60_000, levels=0)
    params = {**LINEAR, **params}
    straight = train(X, y, 5, {**params, "nthread": 1})
    resumed = train(X, y, 3, {**params, "nthread": 3}).fit(gb.Dataset(X, y), 2)
    assert model_numbers(straight) == model_numbers(resumed)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("dropout", [{}, {"rate_drop": 0.5, "one_drop": True}])
def test_cached_margins_and_explanations_are_the_models(strategy, dropout):
    X, y = table(500, levels=0)
    X[:, 2] = np.floor(X[:, 2].clip(-2, 2) + 2)
    fields = {"label": classes_of(y, 3), "feature_types": list("qqcqqq")}
    data, other = gb.Dataset(X, **fields), gb.Dataset(X, **fields)
    params = {**LINEAR, **dropout, "objective": "multi:softprob", "multi_strategy": strategy}
    learner = gb.Learner.create(params).fit(data, 5, evals={"train": data, "other": other})
    expected = naive_margins(learner, X)
    loss = np.mean(np.log(np.exp(expected).sum(axis=1)) - expected[range(500), fields["label"]])
    for scores in learner.history.values():
        assert scores["mlogloss"][-1] == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(learner.explain(X).sum(axis=-1), expected, atol=1e-4)
    assert any(tree.is_categorical.any() for tree in trees_of(learner))
    assert not any(2 in tree.linear.features for tree in trees_of(learner))


def test_an_offset_changes_neither_predictions_nor_explanations():
    X, y = piecewise(3000, 0)
    X = np.round(X * 16)
    near, far = (train(X + offset, y, 8, {**LINEAR, "linear_lambda": 1}) for offset in (0, 2**23))
    np.testing.assert_allclose(far.predict(X + 2**23), near.predict(X), atol=1e-5)
    np.testing.assert_allclose(far.explain(X + 2**23), near.explain(X), atol=1e-5)


def test_rows_of_weight_zero_have_no_influence():
    X, y = table(1000)
    weight = np.random.default_rng(0).choice([0, 0.5, 2], 1000)
    kept = weight > 0
    params = {**LINEAR, "base_score": 0}
    with_them = train(X, y, 3, params, weight=weight)
    without = train(X[kept], y[kept], 3, params, weight=weight[kept])
    np.testing.assert_allclose(with_them.predict(X), without.predict(X), atol=1e-5)


def test_a_wide_sparse_matrix_trains_as_a_dense_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 200)) * (rng.random((800, 200)) < 0.3)
    dense, stored = (
        train(data, X[:, 7] - X[:, 99], 3, LINEAR) for data in (X, sparse.csr_array(X))
    )
    np.testing.assert_array_equal(dense.predict(X), stored.predict(X))


def test_a_huge_penalty_leaves_the_plain_model():
    X, y = table(1000, levels=0, missing=0)
    shared = {"max_depth": 3, "lambda": 5, "alpha": 1, "max_delta_step": 0.8}
    linear = train(X, y, 3, {**LINEAR, **shared, "linear_lambda": 1e15})
    np.testing.assert_allclose(linear.predict(X), train(X, y, 3, shared).predict(X), atol=1e-5)


def test_a_constant_feature_gets_no_term():
    X, _ = piecewise(500, 0)
    X[:, 0] = np.where(X[:, 0] > 0, 0.1, 1e6)
    y = np.where(X[:, 0] < 1, 9 + X[:, 1], -X[:, 1])
    learner = train(X, y, 1, {**LINEAR, "max_depth": 2, "eta": 1, "lambda": 0})
    assert trees_of(learner)[0].linear.features.tolist() == [1] * 4
    np.testing.assert_allclose(learner.predict(X), y, atol=1e-5)


def test_singular_systems_and_lone_rows_keep_plain_values():
    X, _ = piecewise(500, 0)
    y = 5 * (X[:, 0] > 0) + 2 * (X[:, 1] > 0)
    learner = train(X, y, 1, {"max_depth": 2})
    twins = np.column_stack([X[:, 0], 3 * X[:, 0] - 1, X[:, 2:]])
    for rows, penalty, is_fitted in [(500, 0, False), (500, 1, True), (2, 1, False)]:
        params = {"updater": "linear_leaves", "max_depth": None, "linear_lambda": penalty}
        revised = revise(learner[:], twins[:rows], twins[:rows, 0], params)
        assert (trees_of(revised)[0].linear is not None) == is_fitted
        assert (revised.predict(X) != learner.predict(X)).any() == is_fitted


@pytest.mark.parametrize("params", [{"gamma": 1e9}, {"eta": 0}])
def test_a_tree_with_nothing_to_fit_stays_plain(params):
    assert trees_of(train(*table(300), 1, {**LINEAR, **params}))[0].linear is None


def test_monotone_constraints_are_refused():
    X, y = table(300)
    names = {"feature_names": list("abcdef")}
    with pytest.raises(gb.ParameterError, match=r"'monotone_constraints'.*'linear_tree'.*'c'"):
        train(X, y, 1, {**LINEAR, "monotone_constraints": {"c": 1}}, **names)
    learner = train(X, y, 1, {"linear_tree": True, "monotone_constraints": [0, 0]})
    keeping = {"updater": "refresh", "refresh_leaf": False, "linear_tree": None}
    with pytest.raises(gb.ParameterError, match="'linear_tree'"):
        revise(learner, X, y, {**keeping, "monotone_constraints": [1]})


def test_a_penalty_without_linear_leaves_is_pointed_out():
    with pytest.warns(gb.GraftboostWarning, match="'linear_lambda' has no effect"):
        gb.Learner.create(linear_lambda=1)


def test_refreshing_fits_the_models_again_or_keeps_them_or_refuses():
    X, y = piecewise(3000, 0)
    learner = train(X, y, 4, {"linear_tree": True, "base_score": 0})
    doubled = revise(learner[:], X, 2 * y, {"updater": "refresh"})
    np.testing.assert_allclose(doubled.predict(X), 2 * learner.predict(X), atol=1e-4)
    alone = {"updater": "refresh", "linear_tree": False}
    kept = revise(learner[:], X, 2 * y, {**alone, "refresh_leaf": False})
    np.testing.assert_array_equal(kept.predict(X), learner.predict(X))
    with pytest.raises(gb.ParameterError, match="'refresh' would drop a tree's linear leaves"):
        revise(learner[:], X, y, alone)
