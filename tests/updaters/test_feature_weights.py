import itertools

import numpy as np
import pytest

import graftboost as gb

WEIGHTS = np.array([0, 1, 2, 3, 6])


def noise(rows=60):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, len(WEIGHTS))), random.normal(size=rows)


def features_of_trees(data, rounds, **params):
    learner = gb.Learner.create(eta=0, nthread=1, **params).fit(data, rounds)
    trees = [members[0].tree for members in learner.snapshot().model.rounds]
    return [set(tree.feature[tree.left > 0].tolist()) for tree in trees]


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("level", ["bytree", "bylevel", "bynode"])
def test_one_feature_is_drawn_in_proportion_to_its_weight(method, level):
    data = gb.Dataset(*noise(), feature_weights=WEIGHTS)
    params = {"tree_method": method, f"colsample_{level}": 0.2, "max_depth": 1}
    drawn = [feature for used in features_of_trees(data, 600, **params) for feature in used]
    np.testing.assert_allclose(np.bincount(drawn) / 600, WEIGHTS / WEIGHTS.sum(), atol=0.05)
    assert 0 not in drawn


def test_several_are_drawn_without_replacement():
    data, shares = gb.Dataset(*noise(300), feature_weights=WEIGHTS), WEIGHTS / WEIGHTS.sum()
    used = features_of_trees(data, 500, colsample_bytree=0.4)
    for first, second in itertools.combinations(range(len(WEIGHTS)), 2):
        chance = shares[first] * shares[second] * (1 / (1 - shares[[first, second]])).sum()
        assert used.count({first, second}) / 500 == pytest.approx(chance, abs=0.06)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("level", ["bytree", "bylevel", "bynode"])
@pytest.mark.parametrize("share", [0.8, 1])
def test_a_feature_of_weight_zero_is_never_used(method, level, share):
    data = gb.Dataset(*noise(), feature_weights=[0, 0, 1e-30 if share < 1 else 1, 0, 1])
    params = {"tree_method": method, f"colsample_{level}": share}
    assert set().union(*features_of_trees(data, 10, **params)) == {2, 4}


@pytest.mark.parametrize("selector", ["cyclic", "greedy", "thrifty"])
def test_a_linear_model_leaves_out_a_feature_of_weight_zero(selector):
    learner = gb.Learner.create(
        booster="linear", updater="coord_descent", feature_selector=selector
    )
    learner.fit(gb.Dataset(*noise(), feature_weights=WEIGHTS > 0), 5)
    np.testing.assert_array_equal(learner.importance() != 0, WEIGHTS > 0)


@pytest.mark.parametrize("params", [{}, {"tree_method": "exact"}, {"booster": "linear"}])
@pytest.mark.parametrize("least", [0, 1])
def test_weights_that_would_have_no_effect_are_refused(params, least):
    data = gb.Dataset(*noise(), feature_weights=WEIGHTS + least)
    with pytest.raises(gb.ParameterError, match="feature_weights would have no effect"):
        gb.Learner.create(params).fit(data, 1)
    gb.Learner.create(params).fit(data.with_fields(feature_weights=np.ones(5)), 1)


def test_they_follow_their_columns(tmp_path):
    features, label = noise()
    data = gb.Dataset(features, label, feature_weights=WEIGHTS, feature_names=list("abcde"))
    data.subset(slice(50)).with_fields(weight=np.ones(50)).save(tmp_path / "data.gbd")
    np.testing.assert_array_equal(gb.Dataset.load(tmp_path / "data.gbd").feature_weights, WEIGHTS)

    flipped = gb.Dataset(
        features[:, ::-1], label, feature_weights=WEIGHTS[::-1], feature_names=list("edcba")
    )
    straight = gb.Learner.create(colsample_bynode=0.4).fit(data, 4)
    resumed = gb.Learner.create(colsample_bynode=0.4).fit(data, 2).fit(flipped, 2)
    assert resumed.dump() == straight.dump()


@pytest.mark.parametrize("weights", [[1, 2], [0] * 5, [-1, 1, 1, 1, 1], [np.nan, 1, 1, 1, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(gb.DataError, match="feature_weights"):
        gb.Dataset(*noise(), feature_weights=weights)
