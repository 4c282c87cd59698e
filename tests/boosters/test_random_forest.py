import lightgbm
import numpy as np
import pytest

import graftboost as gb
from graftboost import testing
from support import assert_same_trees, classes_of, margins, table, train, xgboost, xgboost_margins

X, Y = table(1500, missing=0)
TASKS = {
    "reg:squarederror": ({"objective": "regression"}, Y),
    "binary:logistic": ({"objective": "binary"}, Y > 0.5),
}


def lightgbms(params, features, label, rounds):
    params = {**params, "boosting": "rf", "min_data_in_leaf": 1, "verbose": -1, "nthread": 1}
    return lightgbm.train(params, lightgbm.Dataset(features, label), rounds)


@pytest.mark.parametrize("objective", TASKS)
def test_on_all_rows_it_is_lightgbms_model(objective):
    theirs, label = TASKS[objective]
    shared = {"max_depth": 3, "reg_lambda": 1, "min_child_weight": 1}
    # LightGBM insists on sampling. This share of six features rounds to all of them.
    expected = lightgbms({**theirs, **shared, "feature_fraction": 0.99}, X, label, 3).predict(X)
    ours = train(X, label, 3, {**shared, "booster": "rf", "objective": objective, "subsample": 1})
    np.testing.assert_allclose(ours.predict(X), expected, atol=1e-5)


def test_bagged_it_is_as_accurate_as_lightgbms():
    features, label = table(6000, missing=0)
    shared = {"subsample": 0.3, "bagging_freq": 1, "max_depth": 5, "reg_lambda": 0}
    theirs = lightgbms({**shared, "num_leaves": 32}, features[:3000], label[:3000], 40)
    ours = train(features[:3000], label[:3000], 40, {**shared, "booster": "rf"})
    errors = [np.std(it.predict(features[3000:]) - label[3000:]) for it in (ours, theirs, ours[0])]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
    assert errors[0] < 0.9 * errors[2]


def test_any_rounds_predict_their_mean():
    learner = train(X, Y, 6, {"booster": "rf"})
    alone = [learner[index].predict(X) for index in range(6)]
    np.testing.assert_allclose(learner.predict(X), np.mean(alone, axis=0), atol=1e-5)
    found = learner.predict(X, iteration_range=(2, 5))
    np.testing.assert_allclose(found, np.mean(alone[2:5], axis=0), atol=1e-5)
    assert_same_trees(learner[:3], train(X, Y, 3, {"booster": "rf"}))


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "rf"},
        {"booster": "rf", "multi_strategy": "multi_output_tree"},
        {"row_sampler": "goss"},
        {"subsample": 0.5, "bagging_freq": 2},
    ],
)
def test_xgboost_predicts_from_the_file_as_we_do(params):
    learner = train(X, classes_of(Y, 3), 6, {**params, "objective": "multi:softprob"})
    theirs = xgboost().Booster(model_file=bytearray(learner.to_bytes()))
    np.testing.assert_allclose(xgboost_margins(theirs, X), margins(learner, X), atol=1e-5)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_it_keeps_the_contract(strategy):
    params = {"booster": "rf", "objective": "multi:softprob", "multi_strategy": strategy}
    testing.check_booster(params, gb.Dataset(X[:300], classes_of(Y[:300], 3)))


def test_a_boosted_model_is_scored_as_it_is_and_not_continued():
    data = gb.Dataset(X, Y)
    boosted = gb.Learner.create().fit(data, 3)
    loaded = gb.Learner.load(boosted.to_bytes(), booster="rf")
    assert loaded.evaluate({"data": data}) == boosted.evaluate({"data": data})
    with pytest.raises(gb.ParameterError, match="no average"):
        loaded.fit(data, 1)


def test_a_learning_rate_is_refused():
    with pytest.raises(gb.ParameterError, match="Leave 'eta' unset"):
        gb.Learner.create(booster="rf", learning_rate=0.1)
