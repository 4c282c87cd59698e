"""Penalties that the user left unset follow weights, or a loss, that are small in scale."""

import pickle

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.data.target_input import targets_from
from support import assert_margins_match_xgboost, assert_same_trees, margins, table, train
from support.fronts import through_each_front
from support.shards import on_shards

X, Y = table(512, missing=0)
# A power of two, so that scaling by it is exact.
LIGHT = np.full(len(Y), 1 / len(Y))
SHARE = np.exp(Y - Y.max())  # Tiny shares make `reg:logistic` a loss of small scale.


@through_each_front
@pytest.mark.parametrize("total", [1e-6, 1, 3, 30])
def test_small_weights(fit, total):
    weighted, plain = fit(X, Y, 10, {}, weight=total * LIGHT), fit(X, Y, 10, {})
    assert np.std(weighted(X) - Y) == pytest.approx(np.std(plain(X) - Y), rel=0.03)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"},
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"updater": "hist,refresh"},
        {"linear_tree": True},
        {"rate_drop": 0.3},
        {"booster": "linear", "lambda": 0.1},
    ],
    ids=str,
)
def test_equal_small_weights_are_as_none(params):
    label = Y > 0 if "objective" in params else Y
    weighted, plain = train(X, label, 5, params, weight=LIGHT), train(X, label, 5, params)
    np.testing.assert_allclose(margins(weighted, X), margins(plain, X), atol=1e-4)


def test_ranking_has_normalised_its_weights_already():
    params, group = {"objective": "rank:pairwise"}, [32] * 16
    weighted = train(X, Y > 0, 3, params, group=group, weight=np.full(16, 2.0**-10))
    assert_same_trees(weighted, train(X, Y > 0, 3, params, group=group))


def test_what_the_user_sets_is_taken_as_given():
    params = {"lambda": 1, "min_child_weight": 1}
    assert_margins_match_xgboost(X, Y, params, weight=30 * LIGHT)
    with pytest.raises(gb.ParameterError, match=r"add up to 1,.* min_child_weight=1"):
        train(X, Y, 2, params, weight=LIGHT)
    with pytest.raises(gb.ParameterError, match="No split is possible"):
        train(X, SHARE * 1e-6, 2, {**params, "objective": "reg:logistic"})


@pytest.mark.parametrize("positives", [1, 5, 200])
def test_a_large_min_child_weight_may_stop_all_splits(positives):
    params = {"objective": "binary:logistic", "min_child_weight": 100}
    assert_margins_match_xgboost(X, np.sort(Y)[-positives] <= Y, params)


@pytest.mark.parametrize("scale", [1, 1e-3, 1e-6])
def test_integer_weights_are_repeated_rows(scale):
    counts, label = np.arange(len(Y)) % 4 * 2, SHARE * scale
    rows, params = np.repeat(np.arange(len(Y)), counts), {"objective": "reg:logistic"}
    weighted, repeated = (
        train(X, label, 5, params, weight=counts),
        train(X[rows], label[rows], 5, params),
    )
    np.testing.assert_allclose(margins(weighted, X[rows]), margins(repeated, X[rows]), atol=1e-4)


@pytest.mark.parametrize(
    ("label", "weight"),
    [
        (SHARE, np.where(np.arange(len(Y)) < 20, 0.6, 1e-3)),  # The first worker's are not light.
        (SHARE, np.where(np.arange(len(Y)) < 2, 300, 1e-3)),
        (Y > 2, np.where(Y > 2, 0.01, 1)),
        (SHARE * 1e-6, None),
    ],
    ids=["light", "heavy rows", "light class", "small loss"],
)
def test_workers_agree_on_the_unit(label, weight):
    data, params = gb.Dataset(X, label, weight=weight), {"objective": "reg:logistic", "nthread": 1}

    def work(shard):
        rows = shard.numbers()
        own = {"label": label[rows]} | ({} if weight is None else {"weight": weight[rows]})
        targets = targets_from(len(rows), own, shard)
        part = data.replace(features=data.features.take(rows), targets=targets)
        return gb.Learner.create(params).fit(part, 3)

    for learner in on_shards(3, [0, 20, 300, len(Y)], work):
        assert_same_trees(learner, gb.Learner.create(params).fit(data, 3))


def test_ordinary_weights_keep_xgboosts_results():
    weight = np.random.default_rng(0).uniform(0, 0.5, len(Y))
    assert_margins_match_xgboost(X, Y, {}, weight=weight)


RARE = np.sort(Y)[-11] <= Y
LOGISTIC = {"objective": "binary:logistic"}


@pytest.mark.parametrize("weight", [0.09, 0.1, 0.15, 0.3, 0.5, 0.85])
def test_equal_weights_have_no_cliff_with_a_rare_class(weight):
    weighted = train(X, RARE, 10, LOGISTIC, weight=np.full(len(Y), weight))
    plain = train(X, RARE, 10, LOGISTIC)
    np.testing.assert_allclose(margins(weighted, X), margins(plain, X), atol=1e-3)


@pytest.mark.parametrize("heavy", [[1], [50], [1e6], [300, 300, 1e4]], ids=str)
@pytest.mark.parametrize("params", [{}, LOGISTIC], ids=str)
def test_a_few_heavy_rows_do_not_hide_light_ones(heavy, params):
    weight = np.r_[heavy, np.full(len(Y) - len(heavy), 1e-3)]
    learner = train(X, Y > 0, 40, params, weight=weight)
    assert np.mean((learner.predict(X) > 0.5) == (Y > 0)) > 0.9


@pytest.mark.parametrize(
    "label",
    [RARE, Y > 0, np.digitize(Y, np.quantile(Y, [0.6, 0.8]))],
    ids=["rare", "even", "three"],
)
def test_a_light_class_is_still_learnt(label):
    params = LOGISTIC if label.max() == 1 else {"objective": "multi:softprob"}
    learner = train(X, label, 30, params, weight=np.where(label == 1, 1e-3, 1))
    margin = margins(learner, X).reshape(len(Y), -1)[:, int(label.max()) - 1]
    assert np.mean(margin[label == 1, None] > margin[label != 1]) > 0.95


@pytest.mark.parametrize(("low", "high", "rows"), [(0.5, 2, 300), (0, 1, 3000)])
@pytest.mark.parametrize("positives", [20, 150])
def test_weights_of_about_one_keep_xgboosts_results_with_a_rare_class(low, high, rows, positives):
    features, score = table(rows, missing=0)
    weight = np.random.default_rng(0).uniform(low, high, rows)
    label = np.sort(score)[-positives] <= score
    assert_margins_match_xgboost(features.round(1), label, LOGISTIC, weight=weight)


def test_many_weightless_rows_do_not_make_the_weights_small():
    kept = np.arange(len(Y)) % 16 == 0
    weighted, plain = train(X, Y, weight=kept), train(X[kept], Y[kept])
    np.testing.assert_allclose(margins(weighted, X[kept]), margins(plain, X[kept]), atol=1e-5)


def boosted(learner, scale, rounds):
    data = gb.Dataset(X, Y)
    for _ in range(rounds):
        margin = margins(learner, X) if learner.num_rounds else 0
        learner.boost(data, scale * (margin - Y), np.full(len(Y), scale))
    return learner


@pytest.mark.parametrize("scale", [2.0**-8, 2.0**-40])
def test_a_loss_of_small_scale_trains_as_any_other(scale):
    small, plain = (boosted(gb.Learner.create(base_score=0), at, 5) for at in (scale, 1))
    np.testing.assert_allclose(margins(small, X), margins(plain, X), atol=1e-5)


def test_few_positives_are_restrained_as_in_xgboost():
    assert_margins_match_xgboost(X, np.sort(Y)[-5] <= Y, {"objective": "binary:logistic"})


@pytest.mark.parametrize("way", ["json", "ubj", "pickle"])
@pytest.mark.parametrize("more", [{}, {"rate_drop": 0.5}, {"tree_method": "exact"}], ids=str)
@pytest.mark.parametrize("is_weighted", [True, False])
def test_resuming_is_exact(is_weighted, more, way, tmp_path):
    weight = np.random.default_rng(0).dirichlet(np.ones(len(Y))) if is_weighted else None
    data = gb.Dataset(X, SHARE * (1 if is_weighted else 1e-6), weight=weight)
    params = {"objective": "reg:logistic", "subsample": 0.8, **more}
    begun = gb.Learner.create(params).fit(data, 3)
    if way == "pickle":
        resumed = pickle.loads(pickle.dumps(begun))
    else:
        begun.save(tmp_path / f"model.{way}")
        resumed = gb.Learner.load(tmp_path / f"model.{way}")
    resumed.fit(data, 3)
    assert_same_trees(resumed, gb.Learner.create(params).fit(data, 6))
    assert np.corrcoef(margins(resumed, X), Y)[0, 1] > 0.5
