"""The objectives that come from LightGBM, beside LightGBM."""

import lightgbm
import numpy as np
import pytest

import graftboost as gb
from graftboost.extend import GradientRequest
from support.losses import targets_of

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (1200, 3)).astype(float)  # Few values, so that the bins are the same
SIGNAL = (X[:, 0] - 6) / 2 + np.sin(X[:, 1]) + RANDOM.normal(size=len(X))
WEIGHT = RANDOM.uniform(0.2, 3, len(X))
RARE, GRADES, AMOUNT = SIGNAL > 2, np.digitize(SIGNAL, [0, 2]), np.exp(SIGNAL / 2 + 1)
GROUP = [20] * 60


def both(theirs, ours, label, rounds=8, start=None, **fields):
    """Train the same shape of trees in both libraries."""
    # Under a penalty a gain can be negative, and LightGBM then drops the feature for the subtree.
    shape = {"learning_rate": 0.2, "max_depth": 3, "reg_lambda": 0}
    theirs = {**shape, "min_data_in_leaf": 0, "verbose": -1, **theirs}
    data = lightgbm.Dataset(X, label, init_score=start, **fields)
    booster = lightgbm.train({**theirs, "num_threads": 1}, data, rounds)
    learner = gb.Learner.create({**shape, "min_child_weight": 1e-3, **ours})
    learner.fit(gb.Dataset(X, label, base_margin=start, **fields), rounds)
    return booster, gb.Learner.load(learner.to_bytes())


@pytest.mark.parametrize(
    ("theirs", "ours", "label"),
    [
        ({"objective": "huber", "alpha": 0.5}, {"objective": "reg:huber", "huber_slope": 0.5}, 0),
        ({"objective": "fair", "fair_c": 4}, {"objective": "reg:fair", "fair_c": 4}, 0),
        ({"objective": "fair", "reg_sqrt": True}, {"objective": "sqrt:fair"}, 0),
        ({"objective": "l2", "reg_sqrt": True}, {"objective": "sqrt:squarederror"}, 0),
        ({"objective": "cross_entropy"}, {"objective": "binary:logistic"}, GRADES / 2),
        (
            {"objective": "multiclassova", "num_class": 3},
            {"objective": "multi:ova", "normalise_probabilities": False},
            GRADES,
        ),
    ],
)
def test_the_same_predictions(theirs, ours, label):
    if theirs["objective"] in ("huber", "fair"):
        ours = {**ours, "adaptive_steps": False}
    booster, learner = both(theirs, ours, label if np.ndim(label) else SIGNAL, weight=WEIGHT)
    np.testing.assert_allclose(learner.predict(X), booster.predict(X), atol=2e-4)


@pytest.mark.parametrize(
    ("theirs", "ours", "label", "weight"),
    [
        ("binary", "binary:logistic", RARE, None),
        ("binary", "binary:logistic", ~RARE, None),
        ("multiclassova", "multi:ova", GRADES, None),
        ("cross_entropy_lambda", "reg:xentlambda", GRADES / 2, WEIGHT),
    ],
)
def test_the_same_trees_from_the_same_start(theirs, ours, label, weight):
    shared = {"is_unbalance": True} if weight is None else {}
    start = np.zeros(len(X))
    if ours == "multi:ova":
        shared["num_class"], start = 3, np.zeros((len(X), 3))
    theirs, ours = ({"objective": name, **shared} for name in (theirs, ours))
    booster, learner = both(theirs, ours, label, start=start, weight=weight)
    found = learner.predict(gb.Dataset(X, base_margin=start), output="margin")
    np.testing.assert_allclose(found, booster.predict(X, raw_score=True), atol=2e-4)


def test_balanced_classes_start_at_even_odds():
    learner = gb.Learner.create(objective="binary:logistic", is_unbalance=True)
    assert learner.fit(gb.Dataset(X, RARE, weight=WEIGHT), 0).intercept == pytest.approx(
        0, abs=1e-6
    )


def test_exposures_start_at_the_intensity_that_made_the_labels():
    data = gb.Dataset(X, -np.expm1(-0.3 * WEIGHT), weight=WEIGHT)
    learner = gb.Learner.create(objective="reg:xentlambda").fit(data, 0)
    assert learner.predict(X[:1]) == pytest.approx(0.3, rel=1e-5)


def test_sigmoid_is_a_change_of_the_penalties():
    theirs = {"objective": "binary", "sigmoid": 2, "reg_lambda": 20, "reg_alpha": 3, "max_depth": 1}
    ours = {"objective": "binary:logistic", "reg_lambda": 20 / 2**2, "alpha": 3 / 2, "max_depth": 1}
    booster, learner = both(theirs, ours, RARE)
    np.testing.assert_allclose(learner.predict(X), booster.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("theirs", "ours", "metric"),
    [
        ("mape", {"objective": "reg:mape", "mape_floor": 1}, "mape"),
        ("mape", {"objective": "sqrt:mape", "mape_floor": 1}, "mape"),
        ("l1", {"objective": "sqrt:absoluteerror"}, "mae"),
    ],
)
def test_smoothed_losses_reach_the_loss_of_refitted_leaves(theirs, ours, metric):
    theirs = {"objective": theirs, "reg_sqrt": ours["objective"].startswith("sqrt:")}
    booster, learner = both(theirs, ours, AMOUNT, rounds=40)
    found, expected = (
        learner.metrics[metric].evaluate(model.predict(X), targets_of(label=AMOUNT))
        for model in (learner, booster)
    )
    assert found == pytest.approx(expected, rel=0.03)


def test_quantiles_of_roots_are_squared_with_their_signs():
    levels = {"quantile_alpha": [0.1, 0.9], "max_depth": 2}
    learner = gb.Learner.create(levels, objective="sqrt:quantileerror")
    learner = gb.Learner.load(learner.fit(gb.Dataset(X, -(X[:, 0] ** 2)), 5).to_bytes())
    plain = gb.Learner.create(levels, objective="reg:quantileerror").fit(gb.Dataset(X, -X[:, 0]), 5)
    np.testing.assert_equal(learner.predict(X), plain.predict(X) * abs(plain.predict(X)))


def test_xendcg_ranks_as_well():
    theirs, ours = {"objective": "rank_xendcg"}, {"objective": "rank:xendcg"}
    booster, learner = both(theirs, ours, GRADES, rounds=30, group=GROUP)
    assert np.corrcoef(learner.predict(X), booster.predict(X))[0, 1] > 0.99
    assert learner.predict(X).std() == pytest.approx(booster.predict(X).std(), rel=0.03)


def test_xendcg_learns_from_a_single_query():
    learner = gb.Learner.create(objective="rank:xendcg").fit(gb.Dataset(X, GRADES), 5)
    assert np.corrcoef(learner.predict(X), GRADES)[0, 1] > 0.5


def test_xendcg_takes_three_terms_of_the_inverse_hessian():
    # Beside such gains, the draws are negligible.
    label, score = np.array([24, 26, 25, 24, 3]), np.array([0.3, -1, 2, 0, 5], np.float32)
    pairs = np.full((1, 5, 2), np.nan, np.float32)
    request = GradientRequest(score[:, None], targets_of(label=label, group=[4, 1]), pairs)
    gb.registry.objectives.get("rank:xendcg")().write_pairs(request)
    shares = np.exp(score[:4]) / np.exp(score[:4]).sum()
    diagonal, gradient = shares * (1 - shares), shares - np.array([1, 4, 2, 1]) / 8
    step = (np.outer(shares, shares) - np.diag(shares**2)) / diagonal
    expected = gradient + step @ gradient + step @ step @ gradient
    np.testing.assert_allclose(pairs[0, :4], np.c_[expected, diagonal], atol=1e-5)
    assert not pairs[0, 4].any()


@pytest.mark.parametrize("method", ["topk", "mean"])
def test_label_gain_is_the_same_as_labels_that_are_the_gains(method):
    params = {"objective": "rank:ndcg", "max_depth": 2}
    params["lambdarank_pair_method"] = method
    for gains in ([0.5, 1, 7.5], [0, 0, 2])[: 1 + (method == "topk")]:
        found = gb.Learner.create(params, label_gain=gains)
        found.fit(gb.Dataset(X, GRADES, group=GROUP), 3)
        expected = gb.Learner.create(params, ndcg_exp_gain=False)
        expected.fit(gb.Dataset(X, np.take(gains, GRADES), group=GROUP), 3)
        assert gb.Learner.load(found.to_bytes()).params["label_gain"] == pytest.approx(gains)
        np.testing.assert_equal(found.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"objective": "rank:ndcg", "label_gain": [0, 1]}, GRADES, "0 to 1 .see label_gain"),
        ({"objective": "rank:ndcg", "label_gain": [0, 2, 1]}, GRADES, "must not fall"),
        ({"objective": "rank:xendcg"}, GRADES / 2, "whole numbers from 0 to 31"),
        ({"objective": "reg:mape"}, GRADES, "other than 0, unless mape_floor"),
        ({"objective": "reg:logistic", "is_unbalance": True}, GRADES / 2, "under is_unbalance"),
        ({"objective": "reg:xentlambda"}, GRADES, "from 0 to 1"),
    ],
)
def test_refusals(params, label, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.Learner.create(params).fit(gb.Dataset(X, label), 1)


def test_the_metric_takes_its_levels_from_the_loss_within_an_instance():
    kind = gb.registry.objectives.get
    objective = kind("sqrt:quantileerror")(loss=kind("reg:quantileerror")(quantile_alpha=(0.3,)))
    assert gb.Learner.create(objective=objective).metrics["quantile"].quantile_alpha == (0.3,)
