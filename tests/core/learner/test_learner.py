import copy
import gc
import weakref

import attrs
import numpy as np
import pytest
from sklearn import metrics

import graftboost as gb
from graftboost.boosters import forest
from graftboost.updaters.hist.updater import Hist
from support import (
    assert_margins_match_xgboost,
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
    train_xgboost,
    trees_of,
    xgboost,
    xgboost_margins,
)

X, y = table(600)


@attrs.frozen
class Scripted(gb.Objective):
    """Squared error, but with its derivatives passed through a function."""

    tamper: object = lambda gradient, hessian: (gradient, hessian)
    default_metric = "rmse"

    def gradients(self, margin, targets):
        return self.tamper(margin - targets.label, np.ones_like(margin))


def test_the_learner_inherits_from_nothing():
    assert gb.Learner.__bases__ == (object,)


def test_updates_equal_a_fit_and_a_resumed_fit():
    params, data = {"subsample": 0.7, "colsample_bynode": 0.7, "seed": 3}, gb.Dataset(X, y)
    stepped = gb.Learner.create(params)
    for _ in range(6):
        stepped.update(data)
    assert_same_trees(stepped, train(X, y, 6, params))
    assert_same_trees(stepped, train(X, y, 2, params).reset().fit(gb.Dataset(X, y), 4))
    assert_same_trees(stepped, train(X, y, 9, params)[:3].fit(data, 3))


def test_training_can_alternate_between_data_sets():
    parts = [(X[:300], y[:300]), (X[300:], y[300:])]
    sets = [gb.Dataset(*part) for part in parts]
    cached, fresh = gb.Learner.create(), gb.Learner.create()
    for index in range(6):
        cached.update(sets[index % 2])
        fresh.update(gb.Dataset(*parts[index % 2]))
    assert_same_trees(cached, fresh)


def test_own_gradients_equal_the_objectives():
    data = gb.Dataset(X, y)
    learner = gb.Learner.create().fit(data, 0)
    for _ in range(5):
        learner.boost(data, margins(learner, data) - y, np.ones(len(y)))
    assert_same_trees(learner, train(X, y, 5))


def test_own_gradients_start_a_model_without_labels_or_an_estimate():
    learner = gb.Learner.create().boost(gb.Dataset(X), np.c_[y, -y], np.ones((len(y), 2)))
    np.testing.assert_array_equal(learner.intercept, [0.5, 0.5])
    np.testing.assert_allclose(learner.predict(X).sum(axis=1), 1, atol=1e-6)


def test_a_plain_objective_gets_weights_and_an_intercept():
    weight = np.linspace(0.1, 3, len(y))
    custom = train(X, y + 5, 5, {"objective": Scripted()}, weight=weight)
    np.testing.assert_allclose(
        custom.predict(X), train(X, y + 5, 5, weight=weight).predict(X), 1e-5
    )


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda g, h: (g * np.nan, h), "gradient must be finite"),
        (lambda g, h: (g, h[1:]), r"hessian has shape \(599,\)"),
        (lambda g, h: (g, h * 0), "No hessian is above zero"),
    ],
)
def test_a_faulty_objective_is_named(tamper, message):
    with pytest.raises(gb.DataError, match=f"'Scripted'.*{message}"):
        train(X, y, 1, {"objective": Scripted(tamper), "base_score": 0})


def test_a_faulty_intercept_is_named():
    with pytest.raises(gb.PluginError, match=r"'Scripted' gave the intercept \[nan\]"):
        train(X, y, 1, {"objective": Scripted(lambda g, h: (g * np.nan, h))})


def test_an_interrupted_round_leaves_the_last_whole_one(monkeypatch):
    params, label = {"objective": "multi:softprob"}, classes_of(y, 3)
    data, learner, calls, update = gb.Dataset(X, label), gb.Learner.create(params), [], Hist.update

    def interrupt_the_eighth_tree(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return update(*arguments)

    monkeypatch.setattr(Hist, "update", interrupt_the_eighth_tree)
    with pytest.raises(KeyboardInterrupt):
        learner.fit(data, 5)
    assert learner.num_rounds == 2
    assert_same_trees(learner.fit(data, 3), train(X, label, 5, params))


def test_evaluation_by_name_with_weights():
    (other, truth), weight = table(300, seed=1), np.linspace(0, 2, 300)
    evals = {"train": gb.Dataset(X, y > 0), "test": gb.Dataset(other, truth > 0, weight=weight)}
    learner = gb.Learner.create(
        objective="binary:logistic", eval_metric=["auc", "error@0.7", "logloss"]
    )
    learner.fit(evals["train"], 4, evals=evals)
    found = learner.predict(other).astype(float)
    expected = {
        "auc": metrics.roc_auc_score(truth > 0, found, sample_weight=weight),
        "error@0.7": metrics.zero_one_loss(truth > 0, found > 0.7, sample_weight=weight),
        "logloss": metrics.log_loss(truth > 0, found, sample_weight=weight),
    }
    assert learner.evaluate(evals)["test"] == pytest.approx(expected, rel=1e-6)
    assert learner.history["test"]["auc"][3] == pytest.approx(expected["auc"])
    assert list(learner.history) == ["train", "test"]


def test_the_default_metric_can_be_disabled():
    data = gb.Dataset(X, y)
    assert list(train(X, y).evaluate({"a": data})["a"]) == ["rmse"]
    assert train(X, y, 1, {"disable_default_eval_metric": 1}).evaluate({"a": data}) == {"a": {}}


def test_each_round_predicts_only_its_own_trees(monkeypatch):
    walked, add_forest = [], forest.add_forest

    def counting(model, rounds, *rest):
        walked.append(len(rounds))
        add_forest(model, rounds, *rest)

    monkeypatch.setattr(forest, "add_forest", counting)
    data, valid = gb.Dataset(X, y), gb.Dataset(*table(seed=1))
    learner = gb.Learner.create().fit(data, 5, evals={"train": data, "valid": valid})
    assert walked == [1] * 5
    learner.reset().evaluate({"valid": valid})
    assert walked[5:] == [5]


def test_the_learner_does_not_keep_data_alive():
    data = gb.Dataset(X, y)
    learner, reference = (
        gb.Learner.create(rate_drop=0.5).fit(data, 3, evals={"a": data}),
        weakref.ref(data),
    )
    del data
    gc.collect()
    assert reference() is None
    assert learner.num_rounds == 3


@pytest.mark.parametrize("classes", [1, 3])
def test_base_margin_replaces_the_intercept(classes):
    offset = np.random.default_rng(0).normal(size=(len(y), classes)).squeeze()
    params = {"objective": "multi:softprob", "num_class": 3} if classes > 1 else {}
    label = classes_of(y, 3) if classes > 1 else y
    learner = train(X, label, 5, params, base_margin=offset)
    reference = train_xgboost(X, label, 5, params, base_margin=offset)
    found = learner.predict(X, output="margin", base_margin=offset)
    np.testing.assert_allclose(found, xgboost_margins(reference, X, base_margin=offset), atol=1e-4)
    with pytest.raises(gb.DataError, match="base_margin has shape"):
        learner.predict(X, base_margin=np.zeros((len(y), 2)))


@pytest.mark.parametrize("params", [{}, {"base_score": 0.2}])
def test_the_intercept_is_xgboosts(params):
    assert_margins_match_xgboost(X, y > 0.8, {"objective": "binary:logistic", **params}, 1)


def test_the_marker_of_missing_values_stays_with_the_model(tmp_path):
    marked = np.nan_to_num(X, nan=-999)
    gb.Dataset.from_batches([{"data": marked, "label": y, "missing": -999}]).save(tmp_path / "data")
    learner = gb.Learner.create().fit(gb.Dataset.load(tmp_path / "data").subset(slice(None)), 5)
    expected = train(X, y, 5).predict(X)
    np.testing.assert_array_equal(gb.Learner.load(learner.to_bytes()).predict(marked), expected)
    with pytest.raises(gb.DataError, match="differ in `missing`"):
        gb.Dataset(X).add_features_from(gb.Dataset(marked, missing=-999))


def test_a_model_can_be_revised_twice():
    data = gb.Dataset(X, y)
    learner = train(X, y, 4).set_params(process_type="update", updater="refresh").fit(data, 4)
    learner.set_params(updater="prune", max_depth=1).fit(data, 4)
    assert [tree.num_leaves for tree in trees_of(learner)] == [2] * 4


def test_rows_of_weight_zero_are_not_at_risk():
    times, params = np.exp(y), {"objective": "survival:cox"}
    weighted = train(X, times, 5, params, weight=np.arange(len(y)) < 400)
    np.testing.assert_allclose(
        weighted.predict(X), train(X[:400], times[:400], 5, params).predict(X), 1e-4
    )


def test_the_estimate_can_be_turned_off():
    assert train(X, y, 0, {"boost_from_average": 0}).intercept.tolist() == [0.5]


def test_parameters_change_between_rounds_as_in_xgboost():
    changes = {"eta": 0.05, "max_depth": 2, "lambda": 5}
    reference = train_xgboost(X, y, 3)
    reference = xgboost().train(changes, xgboost().DMatrix(X, y), 3, xgb_model=reference)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create().fit(data, 3).set_params(changes).fit(data, 3)
    np.testing.assert_allclose(learner.predict(X), xgboost_margins(reference, X), atol=1e-4)


def test_changed_bins_objective_and_intercept_take_effect():
    data = gb.Dataset(X, y > 0)
    learner = gb.Learner.create(base_score=0).fit(data, 2)
    before = learner.predict(data)
    np.testing.assert_allclose(learner.set_params(base_score=2).predict(data), before + 2, 1e-6)
    learner.set_params(objective="binary:logistic", max_bin=2).update(data)
    assert 0 < learner.predict(X).min() < learner.predict(X).max() < 1
    tree = trees_of(learner)[-1]
    assert len(set(tree.threshold[(tree.feature == 0) & (tree.left >= 0)]) - {np.inf}) == 1


def test_a_refused_change_changes_nothing():
    learner = train(X, y, 2, {"eta": 0.5})
    for changes in ({"eta": 0.1, "max_depth": -1}, {"eta": 0.1, "num_class": 3}):
        with pytest.raises(gb.ParameterError):
            learner.set_params(changes)
    assert learner.params == {"eta": 0.5}


def test_classes_are_counted_and_then_fixed():
    learner = train(X, classes_of(y, 4), 2, {"objective": "multi:softmax"})
    assert margins(learner, X).shape == (len(y), 4)
    assert set(learner.predict(X)) == {0, 1, 2, 3}
    learner.update(gb.Dataset(X, classes_of(y, 3)))
    with pytest.raises(gb.DataError, match=r"has 4 outputs.*needs 5"):
        learner.update(gb.Dataset(X, classes_of(y, 5)))
    assert "multi:softmax" in repr(gb.Learner.create(num_class=3))


@pytest.mark.parametrize("rounds", [slice(2, 7), slice(None, 4), slice(1, None, 3), 5])
def test_slices_equal_xgboosts(rounds):
    params = {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}
    learner, reference = assert_margins_match_xgboost(X, classes_of(y, 3), params)
    expected = xgboost_margins(reference[rounds], X)
    np.testing.assert_allclose(margins(learner[rounds], X), expected, atol=1e-4)


def test_a_range_of_rounds_equals_the_slice():
    learner = train(X, y, 8)
    for rounds, part in {(2, 5): learner[2:5], (6, 0): learner[-2:], (3, 3): learner[:0]}.items():
        np.testing.assert_array_equal(learner.predict(X, iteration_range=rounds), part.predict(X))
    assert len(list(learner)) == 8


def test_rounds_that_do_not_exist_are_refused():
    learner = train(X, y, 4)
    for index in (4, -5, slice(0, 5), slice(None, None, -1), "a", slice(0.5, 2)):
        with pytest.raises(gb.ParameterError):
            learner[index]
    for rounds in ((0, 5), (3, 2), (-1, 2), 3, (0.5, 2)):
        with pytest.raises(gb.ParameterError, match="iteration_range"):
            learner.predict(X, iteration_range=rounds)


def test_attributes_names_and_types_travel_with_a_slice():
    learner = train(X, y, 3, feature_names=list("abcdef"), feature_types=["float"] * 6)
    learner.attributes.update(owner="pricing", best_iteration="2")
    part = learner[:2]
    assert part.attributes == {"owner": "pricing"}
    assert (part.feature_names, part.feature_types) == (tuple("abcdef"), ("float",) * 6)
    part.feature_names, part.feature_types = list("uvwxyz"), ["q"] * 6
    assert (part.feature_names[0], part.feature_types[0], learner.feature_names[0]) == (
        "u",
        "q",
        "a",
    )
    with pytest.raises(gb.DataError, match="2 items"):
        part.feature_names = ["a", "b"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda learner: gb.Learner.create().predict(X), "not fitted"),
        (lambda learner: learner.predict(X[:, :5]), "5 columns, but the model has 6"),
        (lambda learner: learner.predict(np.c_[X, X]), "12 columns, but the model has 6"),
        (lambda learner: learner.predict(X, output="proba"), "'output'"),
        (lambda learner: learner.update(gb.Dataset(X[:, :5], y)), "5 columns"),
        (lambda learner: learner.update(gb.Dataset(X)), "no label"),
        (lambda learner: learner.update(gb.Dataset(X[:0], y[:0])), "no rows"),
        (lambda learner: learner.update(gb.Dataset(X, np.c_[y, y])), "needs 2"),
        (lambda learner: learner.fit(X, y), "Expected a Dataset"),
        (lambda learner: learner.fit(gb.Dataset(X, y), -1), "num_rounds"),
        (lambda learner: learner.fit(gb.Dataset(X, y), evals=[X]), "map names"),
        (
            lambda learner: learner.fit(gb.Dataset(X, y), evals={"v": gb.Dataset(X[:, :2], y)}),
            "'v'.*2 columns",
        ),
        (lambda learner: learner.boost(gb.Dataset(X), y[1:], y[1:]), "shape"),
        (
            lambda learner: train(X, y, 1, {"objective": "binary:logistic"}),
            "binary:logistic.*from 0 to 1",
        ),
        (
            lambda learner: train(X, y > 0, 1, {"objective": "binary:logistic", "base_score": 2}),
            "base_score",
        ),
        (
            lambda learner: train(X, y * 0 + 1e9, 1, {"objective": "multi:softprob"}),
            "whole numbers",
        ),
        (lambda learner: train(X, y * 0 + 3, 1, {"num_class": 3}), "from 0 to 2"),
        (lambda learner: train(X, y, 1, {"num_target": 2}), "num_target"),
    ],
)
def test_mistakes_are_named_and_cost_nothing(action, message):
    learner = train(X, y, 2)
    with pytest.raises(gb.GraftboostError, match=message) as caught:
        action(learner)
    assert isinstance(caught.value, ValueError)
    assert learner.num_rounds == 2


def test_a_front_end_can_run_the_rounds_itself():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    train = gb.Dataset(X, X[:, 0])
    learner = gb.Learner.create(max_depth=2)
    assert not learner.is_fitted
    assert learner.components.objective_name == "reg:squarederror"
    with pytest.raises(AttributeError):
        learner.components = None

    assert learner.prepare_training(train, {}) == 0
    assert learner.is_fitted
    twin = copy.copy(learner.update(train)).share_margin_cache(learner).update(train)
    expected = gb.Learner.create(max_depth=2).fit(train, 2).predict(X, output="margin")
    np.testing.assert_array_equal(twin.evaluation_margin(train)[:, 0], expected)
    assert learner.prepare_training(train, {}) == 1
