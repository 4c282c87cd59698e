import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost import auto
from support import assert_same_trees, classes_of, table

X, SIGNAL = table(rows=300, columns=4)
SIGN = SIGNAL > 0


def regress(data=X, label=SIGNAL, **options):
    return auto.fit(data, label, task="regression", **{"effort": "fast", **options})


def classify(data=X, label=SIGN, **options):
    return auto.fit(data, label, task="classification", **{"effort": "fast", **options})


def test_it_beats_the_plain_defaults_and_tells_what_it_chose():
    features, label = table(rows=2400, columns=4, seed=1)
    model = regress(features[:400], label[:400])
    plain = gb.Learner.create().fit(gb.Dataset(features[:400], label[:400]))
    score = model.evaluate(features[400:], label[400:])["rmse"]
    assert score < 0.95 * np.sqrt(np.mean((plain.predict(features[400:]) - label[400:]) ** 2))
    assert model.validation_scores["rmse"] == pytest.approx(score, rel=0.2)
    assert model.validation_scores["rmse"] <= min(model.history["validation"]["rmse"])


def test_the_parameters_of_one_run_train_it_again():
    model = regress(num_rounds=20)
    assert_same_trees(model.learner, gb.Learner.create(model.params).fit(gb.Dataset(X, SIGNAL), 20))


def test_noise_stops_it_early():
    model = regress(label=np.random.default_rng(0).normal(size=300))
    assert model.predict(X).std() < 0.25


def test_the_users_parameters_win_under_any_alias():
    given = {"learning_rate": 0.4, "lambda": 7, "min_child_samples": 3, "max_depth": 2}
    params = regress(params={**given, "colsample_bytree": 0.5, "gamma": None}).params
    assert given.items() <= params.items()
    ours = {"eta", "reg_lambda", "min_data_in_leaf", "max_leaves", "colsample_bynode", "gamma"}
    assert not ours & params.keys()


def test_a_limit_that_the_user_lifts_is_not_put_back_by_another():
    model = regress(params={"max_leaves": 100, "min_child_weight": 0, "lambda": 0}, num_rounds=1)
    assert model.learner.snapshot().model.rounds[0][0].tree.num_leaves == 100


def test_scale_pos_weight_counts_in_choosing_the_model_as_row_weights_do():
    label, params = np.quantile(SIGNAL, 0.9) < SIGNAL, {"eta": 0.3, "lambda": 5}
    by_rows = classify(label=label, weight=np.where(label, 9, 1), params=params)
    by_name = classify(label=label, params={"scale_pos_weight": 9, **params})
    assert by_name.validation_scores == pytest.approx(by_rows.validation_scores, rel=0.05)


def test_named_fields_follow_their_rows_into_every_fold():
    class FromField(gb.Objective):
        default_metric = "rmse"

        def gradients(self, margin, targets):
            np.testing.assert_array_equal(targets.fields["twice"], 2 * targets.label)
            return margin - targets.label, np.ones_like(margin)

    frame, label = mixed()
    label, params = label.astype(np.float32), {"objective": FromField(), "eta": 0.5}
    fields = {"fields": {"twice": 2 * label}, "weight": np.arange(300) % 9 > 0}
    assert regress(frame, label, params=params, **fields).validation_scores["rmse"] < label.std()


def test_rounds_are_exact_unless_early_stopping_makes_them_a_limit():
    model = regress(num_rounds=7)
    assert (model.num_rounds, model.validation_scores) == (7, {})
    assert regress(num_rounds=9, early_stopping_rounds=3).num_rounds <= 9
    assert regress(num_rounds=900, callbacks=[gb.EarlyStopping(2)]).num_rounds < 400


def test_the_last_own_set_chooses_the_rounds():
    evals = {"seen": {"data": X, "label": SIGNAL}, "wrong": {"data": X, "label": -SIGNAL}}
    model = regress(evals=evals)
    assert model.num_rounds == 1
    assert list(model.history) == ["seen", "wrong"]
    assert model.validation_scores == model.evaluate(X, -SIGNAL)


def test_callbacks_see_the_run_that_makes_the_model(tmp_path):
    options = {"label": np.where(SIGN, "a", "b"), "params": {"eta": 0.5}}
    model = classify(**options, callbacks=[gb.Checkpoint(tmp_path / "m", 999)])
    saved = auto.AutoModel.load(tmp_path / "m")
    assert_same_trees(model.learner, saved.learner)
    np.testing.assert_array_equal(saved.predict_class(X), model.predict_class(X))


def test_a_schedule_sets_the_rate():
    model = regress(callbacks=[gb.LearningRateSchedule(lambda _: 0.0)])
    assert np.ptp(model.predict(X)) == 0


def mixed(rows=300):
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=rows)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "shop": [f"s{at}" for at in shop]})
    return frame, frame["x"].to_numpy() + shop % 3 + rng.normal(size=rows)


def test_one_seed_gives_one_model_at_any_thread_count():
    frame, label = mixed()
    one, two, other = (
        regress(frame, label, params={"eta": 0.5, **params}, effort="default")
        for params in ({"nthread": 1}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert one.learner.to_bytes() == two.learner.to_bytes()
    assert (one.predict(frame) != other.predict(frame)).any()


def test_a_row_of_weight_zero_is_removed():
    frame, signal = mixed()
    weight = np.random.default_rng(1).integers(3, size=300)
    label, kept = np.where(weight > 0, signal > 1, 2), weight > 0
    frame.loc[~kept, "shop"] = "gone"
    weighted = classify(frame, label, weight=weight)
    removed = classify(frame[kept], label[kept], weight=weight[kept])
    np.testing.assert_array_equal(weighted.predict_proba(frame), removed.predict_proba(frame))


@pytest.mark.parametrize(("weight", "unit"), [(2.0**-20, 1), (2.0**20, 1), (1, 2.0**-20)])
def test_the_scale_of_weights_and_labels_does_not_matter(weight, unit):
    scaled = regress(label=SIGNAL * unit, weight=np.full(300, weight), num_rounds=20)
    expected = regress(num_rounds=20).evaluate(X, SIGNAL)["rmse"]
    # Not the same trees: the penalties are rounded to three digits.
    assert scaled.evaluate(X, SIGNAL * unit)["rmse"] / unit == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("rows", [2, 3, 10, 60])
def test_tiny_tables_and_classes_of_one_member_are_learnt(rows):
    features = np.arange(rows)[:, None]
    label = np.where(features[:, 0] < rows / 2, "low", "high").astype(object)
    label[0] = "alone"
    model = classify(features, label)
    assert set(model.classes) == set(label)
    assert (model.predict_class(features) == label).sum() >= max(2, rows - 1)


def test_sparse_and_dense_train_alike():
    dense = np.nan_to_num(X)
    models = (regress(data, num_rounds=5) for data in (dense, scipy.sparse.csr_array(dense)))
    assert_same_trees(*(model.learner for model in models))


def test_a_base_margin_is_allowed_for():
    frame, label = mixed()
    model = regress(frame, label, base_margin=label)
    np.testing.assert_allclose(model.predict(frame, base_margin=label), label, atol=1e-5)


@pytest.mark.parametrize("objective", gb.registry.objectives.names())
def test_every_objective_trains(objective):
    frame, signal = mixed(100)
    task, fields = auto.model.task_of(objective), {"label": 1 / (1 + np.exp(-signal))}
    if task != "regression":
        fields = {"label": classes_of(signal, 3 if "multi" in objective else 2)}
    if objective in ("dist:negative_binomial", "dist:zero_inflated_poisson"):
        fields["label"] = np.round(9 * fields["label"])
    if task == "ranking":
        fields["qid"] = np.arange(100) // 10
    if objective == "survival:aft":
        fields = dict.fromkeys(("label_lower_bound", "label_upper_bound"), np.exp(signal))
    params = {"objective": objective}
    if "tile" in objective:
        params[objective.partition(":")[2].replace("error", "_alpha")] = [0.2, 0.8]
    options = {"task": task, "params": params, "num_rounds": 4, "early_stopping_rounds": 2}
    if objective.startswith("link:"):
        with pytest.raises(gb.GraftboostError):
            auto.fit(frame, **fields, **options)
        return
    model = auto.fit(frame, **fields, **options)
    assert np.isfinite(list(model.validation_scores.values())).all()
    assert model.predict(frame, output="margin").std() > 0
    if task == "classification":
        np.testing.assert_allclose(model.predict_proba(frame).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "params", [{"booster": "gblinear"}, {"booster": "dart"}, {"tree_method": "exact"}]
)
def test_other_boosters_take_categories_too(params):
    frame, label = mixed()
    model = regress(frame.assign(few=["a", "b"] * 150), label, params=params, num_rounds=20)
    assert model.evaluate(frame.assign(few="a"), label)["rmse"] < 0.8 * label.std()
    assert model.importance().shape == (3,)


class RawLogistic(gb.Objective):
    default_metric = "rmse"

    def gradients(self, margin, targets):
        chance = 1 / (1 + np.exp(-margin))
        return chance - targets.label, chance * (1 - chance)


@pytest.mark.parametrize("objective", [RawLogistic(), "binary:logitraw", "reg:squarederror"])
def test_a_loss_without_a_link_still_gives_probabilities(objective):
    chances = classify(params={"objective": objective}, num_rounds=20).predict_proba(X)
    assert chances[:, 1].mean() == pytest.approx(SIGN.mean(), abs=0.03)
    assert (chances.argmax(axis=1) == SIGN).mean() > 0.85


def test_several_labels_at_once():
    label = np.c_[SIGN, X[:, 0] > 0].astype(int)
    assert (classify(label=label, num_rounds=20).predict_class(X) == label).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": X[:1], "label": [1]}, "1 sample"),
        ({"label": np.ones(300)}, "one class"),
        ({"label": pd.array([None, "a", "b"] * 100)}, "missing"),
        ({"label": np.array([1, "a"] * 150, object)}, "all be text"),
        ({"validation_fraction": 1.5}, "validation_fraction"),
        ({"validation_fraction": 0, "early_stopping_rounds": 5}, "held-out rows"),
        ({"effort": "most"}, "'effort'.*'best'"),
        ({"time_limit": 0}, "'time_limit'"),
        ({"num_rounds": 2.5}, "integer"),
        ({"params": {"max_dept": 2}}, "max_depth"),
        ({"label": np.arange(300) % 3, "params": {"objective": "reg:squarederror"}}, "3 classes"),
        ({"evals": {"v": {"data": X, "label": np.full(300, 7)}}}, "'v'.*among the classes"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(gb.GraftboostError, match=message):
        classify(**options)
