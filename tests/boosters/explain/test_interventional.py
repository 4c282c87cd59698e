import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import graftboost as gb
from support.shapley import brute_force

SETTINGS = {
    "plain": {},
    "deep": {"max_depth": 0, "min_child_weight": 0},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "classes": {"objective": "multi:softprob"},
    "vector leaves": {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"},
    "linear leaves": {"linear_tree": True, "max_depth": 3},
    "linear booster": {"booster": "gblinear"},
}


def problem(**params):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    X[:, 3] = rng.integers(6, size=400)
    y = X[:, 0] * X[:, 1] + X[:, 2] * (X[:, 3] % 2) + X[:, 4]
    X[:, 4] += 1e9 * (params.get("booster") != "gblinear")  # A wide column
    X[rng.random(X.shape) < 0.15] = np.nan
    y = np.digitize(y, [-0.5, 0.5]) if "objective" in params else y
    types = None if params.get("booster") == "gblinear" else ["q", "q", "q", "c", "q"]
    if params.get("linear_tree"):
        X[:, 4] -= 1e9
    return gb.Learner.create(params).fit(gb.Dataset(X, y, feature_types=types), 6), X


@pytest.mark.parametrize("players", [None, [0, 0, 4, 3, 4]])
@pytest.mark.parametrize("name", SETTINGS)
def test_values_are_the_shapley_values_of_the_predictions(name, players):
    learner, X = problem(**SETTINGS[name])
    rows, background = X[:8], X[8:20]
    expected = brute_force(
        lambda mixed: learner.predict(mixed.to_numpy(), output="margin"),
        pd.DataFrame(rows),
        pd.DataFrame(background),
        players,
    )
    values = learner.explain(rows, background=background, players=players)
    assert np.abs(expected[..., :-1]).max() > 0.1
    assert_allclose(values, expected, atol=1e-5)


def test_values_are_those_of_the_shap_package():
    shap = pytest.importorskip("shap")
    from graftboost.xgboost.interpret import tree_explainer

    X = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32)
    learner = gb.Learner.create().fit(gb.Dataset(X, X[:, :6].prod(axis=1) + X.sum(axis=1)), 10)
    rows, background = X[:30] + 1e-3, X[30:80] + 1e-3
    explainer = tree_explainer(learner, background, feature_perturbation="interventional")
    assert isinstance(explainer, shap.TreeExplainer)
    values = learner.explain(rows, background=background)
    assert_allclose(values[:, :-1], explainer.shap_values(rows), atol=1e-5)
    assert_allclose(values[:, -1], explainer.expected_value, atol=1e-5)


def test_a_weight_counts_as_repeating_a_background_row():
    learner, X = problem()
    weighted = gb.Dataset(X[:3], weight=[2, 0, 1])
    assert_allclose(
        learner.explain(X, background=weighted),
        learner.explain(X, background=X[[0, 0, 2]]),
        0,
        1e-6,
    )


def test_a_row_gets_the_same_bits_among_any_rows_and_on_any_threads():
    learner, X = problem()
    values = learner.set_params(nthread=3).explain(X, background=X[:200])
    assert_array_equal(
        learner.set_params(nthread=1).explain(X[7:8], background=X[:200]), values[7:8]
    )


def test_rounds_base_margins_and_sparse_results():
    X = scipy.sparse.random_array((200, 30), density=0.3, format="csr", rng=0)
    learner = gb.Learner.create().fit(gb.Dataset(X, X[:, :5].sum(axis=1)), 5)
    options = {"iteration_range": (1, 3), "base_margin": np.arange(200.0)}
    values = learner.explain(X, background=X[:9], sparse=True, **options)
    assert_allclose(values.sum(axis=1), learner.predict(X, **options), atol=1e-4)
    dense = X.toarray()
    assert_array_equal(values.toarray(), learner.explain(dense, background=dense[:9], **options))


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_model_without_splits_has_only_a_bias(rounds):
    X = np.zeros((4, 2))
    learner = gb.Learner.create().fit(gb.Dataset(X, np.full(4, 3)), rounds)
    assert_allclose(learner.explain(X, background=X), [[0, 0, 3]] * 4)


def test_bad_arguments_are_refused():
    learner, X = problem()
    for options, error, words in [
        ({"background": X[:0]}, gb.DataError, "at least one row"),
        ({"background": X[:, :3]}, gb.DataError, "For the background"),
        ({"background": X, "interactions": True}, gb.ParameterError, "leave out"),
        ({"background": X, "approximate": True}, gb.ParameterError, "leave out"),
        ({"background": X, "players": [0, 1, 2, 3, 5]}, gb.ParameterError, "'players' must"),
        ({"background": X, "players": [0, 1]}, gb.ParameterError, "'players' must"),
        ({"players": range(5)}, gb.ParameterError, "needs 'background'"),
    ]:
        with pytest.raises(error, match=words):
            learner.explain(X, **options)
