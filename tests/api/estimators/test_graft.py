import decimal
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import graftboost as gb
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor
from support import classes_of, table, xgboost

QUICK = {"n_estimators": 10, "learning_rate": 0.3, "n_jobs": 1}
X, y = table(300, 4)
grades, qid = classes_of(y, 4), np.arange(300) // 15


def messy_frame(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    town, size = rng.integers(25, size=rows), rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "town": [f"t{number}" for number in town],
            "kind": pd.Categorical(rng.choice(["flat", "house", None], rows)),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "size": np.where(rng.random(rows) < 0.1, np.nan, size),
        }
    )
    return frame, 2 * (town % 3) + size + 0.2 * rng.normal(size=rows)


def test_a_raw_frame_is_learnt_explained_and_saved(tmp_path):
    (frame, price), (fresh, truth) = messy_frame(), messy_frame(seed=1)
    model = GraftRegressor(n_jobs=1).fit(frame, price)
    predicted = model.predict(fresh)
    assert model.score(fresh, truth) > 0.75
    assert model.feature_names_in_.tolist() == list(frame)
    assert set(frame.columns[model.feature_importances_.argsort()[-2:]]) == {"town", "size"}
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.explain(fresh).shape == (400, 5)
    np.testing.assert_allclose(model.explain(fresh).sum(axis=1), predicted, atol=1e-4)
    np.testing.assert_array_equal(model.predict(fresh.iloc[:, ::-1]), predicted)

    model.save(tmp_path / "model.ubj")
    for twin in GraftRegressor.load(tmp_path / "model.ubj"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict(fresh), predicted)
        assert twin.n_estimators_ == model.n_estimators_
        assert twin.validation_scores_ == model.validation_scores_ != {}
    with pytest.raises(gb.ModelFileError, match="for regression"):
        GraftClassifier.load(tmp_path / "model.ubj")


def test_what_was_chosen_makes_the_same_model_in_a_learner():
    model = GraftRegressor(max_depth=2, max_bin=16, validation_fraction=0, n_jobs=1).fit(X, y)
    assert (model.params_["max_depth"], model.params_["max_bin"]) == (2, 16)
    assert model.learning_rate is model.n_estimators is None
    learner = gb.Learner.create(model.params_).fit(gb.Dataset(X, y), model.n_estimators_)
    np.testing.assert_array_equal(model.predict(X), learner.predict(X))


def test_no_rows_are_held_out_with_a_fraction_of_zero():
    assert GraftRegressor(validation_fraction=0, n_jobs=1).fit(X, y).validation_scores_ == {}


def test_rounds_are_chosen_on_validation_rows_that_a_pipeline_transforms():
    X_val, y_val = table(200, 4, seed=1)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GraftRegressor(learning_rate=0.5, n_jobs=1).set_fit_request(X_val=True, y_val=True)
        steps = [("scale", StandardScaler()), ("boost", model)]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X_val, y_val=y_val)
    error = np.sqrt(np.mean((pipeline.predict(X_val) - y_val) ** 2))
    assert error == pytest.approx(min(model.history_["validation"]["rmse"]), rel=1e-5)
    assert error == pytest.approx(model.validation_scores_["rmse"], rel=1e-5)


@pytest.mark.parametrize(
    "names",
    [["no", "yes"], [False, True], [-7, 3, 10**9], ["a\n", 'b"', "é"], [2.0, 5.0, 9.0]],
    ids=str,
)
def test_labels_come_back_as_they_were_given(names, tmp_path):
    numbers = classes_of(y, len(names))
    plain = GraftClassifier(**QUICK).fit(X, numbers)
    GraftClassifier(**QUICK).fit(X, pd.Series(np.array(names)[numbers])).save(tmp_path / "m.json")
    model = GraftClassifier.load(tmp_path / "m.json")
    assert model.classes_.tolist() == names
    assert model.predict(X).tolist() == [names[at] for at in plain.predict(X)]


def trainable_objectives():
    return [name for name in gb.registry.objectives.names() if not name.startswith("link:")]


@pytest.mark.parametrize("objective", trainable_objectives())
def test_every_objective_learns(objective):
    params = {**QUICK, "objective": objective}
    if objective.startswith(("binary:", "multi:")):
        labels = classes_of(y, 3 if objective.startswith("multi:") else 2)
        model = GraftClassifier(**params).fit(X, labels)
        chances = model.predict_proba(X)
        assert chances.min() >= 0
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
        predicted = chances[:, -1]
    elif objective.startswith("rank:"):
        predicted = GraftRanker(**params).fit(X, grades // 2, qid=qid).predict(X)
    else:
        if objective.endswith("tileerror"):
            params[objective.partition(":")[2][:-5] + "_alpha"] = 0.4
        label = 1 / (1 + np.exp(-y))
        if objective in ("dist:negative_binomial", "dist:zero_inflated_poisson"):
            label = np.round(9 * label)
        predicted = GraftRegressor(**params).fit(X, label).predict(X)
    sign = -1 if objective == "survival:cox" else 1
    assert sign * np.corrcoef(predicted, y)[0, 1] > 0.5


def test_two_columns_are_the_bounds_of_censored_times():
    times = np.exp(y)
    bounds = np.column_stack([np.minimum(times, 1.5), np.where(times > 1.5, np.inf, times)])
    model = GraftRegressor(objective="survival:aft", **QUICK).fit(X, bounds)
    data = gb.Dataset(X, label_lower_bound=bounds[:, 0], label_upper_bound=bounds[:, 1])
    learner = gb.Learner.create(model.params_).fit(data, 10)
    np.testing.assert_array_equal(model.predict(X), learner.predict(X))


def test_a_whole_weight_is_so_many_copies_of_the_row():
    weight = np.arange(300) % 3
    weighted = GraftClassifier(**QUICK).fit(X[:20], grades[:20], weight[:20])
    rows = np.repeat(np.arange(20), weight[:20])
    repeated = GraftClassifier(**QUICK).fit(X[rows], grades[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_a_plugin_s_parameter_survives_clone_and_grid_search(shifted):
    model = GraftRegressor(objective=shifted, shift=4.0, **QUICK)
    assert clone(model).get_params()["shift"] == 4.0
    grid = {"shift": [-2.0, 0.0, 2.0], "max_leaves": [4]}
    search = GridSearchCV(model, grid, cv=2).fit(X, y)
    assert search.best_estimator_.params_["shift"] == 0.0
    assert search.best_estimator_.params_["max_leaves"] == 4
    assert model.get_params()["shift"] == 4.0


def test_calibration_and_parallel_search():
    labels = np.array(["low", "high"])[classes_of(y, 2)]
    pipeline = make_pipeline(StandardScaler(), GraftClassifier(**QUICK))
    grid = {"graftclassifier__gamma": [1e6, 0]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, labels)
    assert search.best_params_ == {"graftclassifier__gamma": 0}
    calibrated = CalibratedClassifierCV(GraftClassifier(**QUICK), cv=2).fit(X, labels)
    assert log_loss(labels, calibrated.predict_proba(X)) < 0.55


def test_the_ranker_s_score_is_ndcg_and_higher_is_always_better():
    model = GraftRanker(eval_metric="ndcg", **QUICK).fit(X, grades, qid=qid)
    scores = model.predict(X)
    untied = scores.reshape(20, 15) - 1e-9 * np.arange(15)
    expected = ndcg_score(2.0 ** grades.reshape(20, 15) - 1, untied)
    assert model.score(X, grades, qid=qid) == pytest.approx(expected)
    model.set_params(eval_metric="mae")
    assert model.score(X, grades, qid=qid) == pytest.approx(-np.abs(scores - grades).mean())


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_matrix, pd.DataFrame, pl.DataFrame])
def test_queries_may_be_interleaved(form):
    order = np.arange(300).reshape(20, 15).T.ravel()
    weight = 1.0 + qid % 3
    expected = GraftRanker(**QUICK).fit(X, grades, weight, qid=qid).predict(X)
    for given in weight[order], weight[::15]:
        model = GraftRanker(**QUICK).fit(form(X[order]), grades[order], given, qid=qid[order])
        np.testing.assert_array_equal(model.predict(form(X)), expected)


def test_routed_queries_and_a_qid_column_agree():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(qid=[f"q{at}" for at in qid])
    plain = cross_validate(GraftRanker(**QUICK), frame, grades, cv=GroupKFold(2), groups=qid)
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = GraftRanker(**QUICK).set_fit_request(qid=True).set_score_request(qid=True)
        params = {"qid": qid, "groups": qid}
        routed = cross_validate(ranker, X, grades, cv=GroupKFold(2), params=params)
    assert plain["test_score"].tolist() == routed["test_score"].tolist()
    assert routed["test_score"].min() > 0.8


def test_weights_are_routed_through_a_pipeline():
    weight = np.where(y > 0, 9.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        model = GraftRegressor(**QUICK).set_fit_request(sample_weight=True)
        routed = make_pipeline("passthrough", model).fit(X, y, sample_weight=weight).predict(X)
    np.testing.assert_array_equal(routed, GraftRegressor(**QUICK).fit(X, y, weight).predict(X))
    assert routed.mean() > y.mean() + 0.1


def test_masks_and_markers_are_missing_values():
    expected = GraftRegressor(**QUICK).fit(X, y).predict(X)
    marked = np.nan_to_num(X, nan=-9)
    for data, params in (np.ma.masked_equal(marked, -9), {}), (marked, {"missing": -9}):
        model = GraftRegressor(**QUICK, **params).fit(data, y)
        np.testing.assert_array_equal(model.predict(data), expected)
    assert model.predict(X[:0]).shape == (0,)


def test_a_linear_model_has_one_importance_for_each_column():
    model = GraftClassifier(booster="gblinear", **QUICK).fit(X, grades)
    assert model.feature_importances_.shape == (4,)
    assert model.feature_importances_.argmin() in (1, 3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: GraftRegressor(max_dept=2).fit(X, y), "max_depth"),
        (lambda: GraftRegressor(n_estimators=-1).fit(X, y), "rounds"),
        (lambda: GraftRegressor(validation_fraction=1.5).fit(X, y), "validation_fraction"),
        (lambda: GraftRegressor().fit(X, y, y_val=y), "X_val"),
        (lambda: GraftRegressor().fit(X[:, 0], y), "2D"),
        (lambda: GraftClassifier().fit(X, y), "continuous"),
        (lambda: GraftRanker().fit(X, grades), "qid"),
        (lambda: GraftRanker().fit(X, grades, qid=np.arange(7) % 2), "qid"),
        (lambda: GraftRanker().fit(pd.DataFrame({"a": y, "qid": qid}), grades, qid=qid), "twice"),
        (lambda: GraftRegressor().feature_importances_, "not fitted"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(gb.GraftboostError, match=message):
        action()


def test_an_unfitted_estimator_raises_scikit_learn_s_error():
    with pytest.raises(NotFittedError):
        GraftRanker().predict(X)


def test_without_scikit_learn_the_extra_is_named():
    program = "import sys; sys.modules['sklearn'] = None; import graftboost.sklearn"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "extra 'sklearn'" in result.stderr


def test_a_pickle_of_version_1_opens():
    stored = (Path(__file__).parent / "fixtures" / "version-1-graft.pickle").read_bytes()
    model, rows, expected = pickle.loads(stored)
    assert model.get_params()["max_leaves"] == 3
    assert model.classes_.tolist() == ["high", "low"]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)


def test_a_pickle_gets_new_defaults_but_may_not_be_newer():
    model = GraftRegressor.__new__(GraftRegressor)
    model.__setstate__({"version": 1, "attributes": {"max_depth": 2}})
    assert repr(model) == "GraftRegressor(max_depth=2)"
    with pytest.raises(gb.ModelFileError, match="newer graftboost"):
        model.__setstate__({"version": 2})


def test_dates_and_numbers_do_not_stand_in_for_each_other():
    dated, price = messy_frame()
    numbered = dated.assign(sold=dated["sold"].dt.strftime("%y%m%d").astype(int))
    for own, other, held in ((dated, numbered, "dates"), (numbered, dated, "numbers")):
        model = GraftRegressor(**QUICK).fit(own, price)
        with pytest.raises(gb.DataError, match=f"'sold' held {held}"):
            model.predict(other.iloc[:, ::-1])
        with pytest.raises(gb.DataError, match=f"'sold' held {held}"):
            GraftRegressor(**QUICK).fit(own, price, X_val=other, y_val=price)
        gaps = [model.predict(own.assign(sold=gap)) for gap in (np.nan, pd.NaT)]
        np.testing.assert_array_equal(*gaps)


def test_dates_without_a_calendar_are_still_taken(tmp_path):
    frame, price = messy_frame()
    frame = frame[["sold", "size"]]
    rising = GraftRegressor(**QUICK, monotone_constraints={"sold": 1}).fit(frame, price)
    rising.save(tmp_path / "rising.ubj")
    plain = gb.Learner.create(nthread=1).fit(gb.Dataset(frame, price), 3)
    plain.save(tmp_path / "plain.ubj")
    for path in tmp_path.iterdir():
        expected = gb.Learner.load(path).predict(frame)
        np.testing.assert_array_equal(GraftRegressor.load(path).predict(frame), expected)


def test_explanations_follow_the_order_of_the_given_columns():
    frame, price = messy_frame()
    model = GraftRegressor(**QUICK).fit(frame, price)
    turned, order = frame.iloc[:5, [1, 2, 3, 0]], [1, 2, 3, 0, 4]
    np.testing.assert_array_equal(model.explain(turned), model.explain(frame[:5])[:, order])
    pairs = model.explain(frame[:5], interactions=True)
    np.testing.assert_array_equal(
        model.explain(turned, interactions=True), pairs[:, order][:, :, order]
    )


def test_labels_with_an_offset_are_learnt_as_those_without(tmp_path):
    frame, price = messy_frame()
    model = GraftRegressor(**QUICK).fit(frame, 1.7e9 + price)
    expected = GraftRegressor(**QUICK).fit(frame, price).predict(frame)
    np.testing.assert_allclose(model.predict(frame) - 1.7e9, expected, atol=1e-3)
    np.testing.assert_allclose(model.explain(frame).sum(axis=1) - 1.7e9, expected, atol=1e-3)
    model.save(tmp_path / "model.ubj")
    for again in (GraftRegressor.load(tmp_path / "model.ubj"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "make", [lambda step: 10**9 + step, lambda step: pd.to_datetime(1.7e9 + step, unit="s")]
)
def test_large_ids_and_close_times_stay_apart_beside_derived_columns(make):
    frame, _ = messy_frame()
    step = np.arange(len(frame)) % 10
    frame["key"] = make(step)
    model = GraftClassifier(n_jobs=1).fit(frame, step % 2)
    assert model.score(frame.iloc[:, ::-1], step % 2) == 1


def test_the_hour_changes_at_the_very_second():
    hours = np.arange(480)
    before, after = (pd.to_datetime(1_700_006_400 + 3600 * hours - s, unit="s") for s in (1, 0))
    frame = pd.DataFrame({"at": before.append(after)})
    is_day = frame["at"].dt.hour.between(9, 16)
    assert GraftClassifier(n_estimators=60, n_jobs=1).fit(frame, is_day).score(frame, is_day) == 1


def test_a_column_of_objects_that_starts_with_gaps_is_numeric():
    amounts = [decimal.Decimal(cents) / 100 for cents in range(0, 100_000, 167)]
    gaps = [None] * 100
    model = GraftRegressor(n_estimators=100, n_jobs=1)
    model.fit(pd.DataFrame({"amount": gaps + amounts}), [0] * 100 + list(map(float, amounts)))
    new = pd.DataFrame({"amount": [*gaps, decimal.Decimal("100.005"), decimal.Decimal("900.005")]})
    np.testing.assert_allclose(model.predict(new)[-2:], [100, 900], atol=60)


def test_times_are_the_same_in_any_zone_but_need_one(tmp_path):
    times = pd.Series(pd.date_range("2024-01-01", periods=960, freq="h", tz="America/Denver"))
    GraftRegressor(**QUICK).fit(times.to_frame("at"), times.dt.hour).save(tmp_path / "model.ubj")
    model = GraftRegressor.load(tmp_path / "model.ubj")
    for same in (times.dt.tz_convert("Asia/Tokyo"), times.astype(str), times.astype(object)):
        np.testing.assert_array_equal(*(model.predict(it.to_frame("at")) for it in (same, times)))
    with pytest.raises(gb.DataError, match="'at' held dates with a time zone"):
        model.predict(times.dt.tz_localize(None).to_frame("at"))


def test_a_frame_s_array_and_its_csv_file_are_predicted_as_the_frame():
    frame, price = messy_frame()
    frame["cylinders"] = pd.Categorical(np.resize([4, 6, 8], len(frame)))
    model = GraftRegressor(**QUICK).fit(frame, price + frame["cylinders"].astype(int))
    for same in (frame.to_numpy(), pd.read_csv(io.StringIO(frame.to_csv(index=False)))):
        np.testing.assert_array_equal(model.predict(same), model.predict(frame))


def test_validation_labels_match_the_classes_as_categories_do():
    names = np.where(y > 0, "yes", "no")
    scores = [
        GraftClassifier(**QUICK).fit(X, names, X_val=X, y_val=given).validation_scores_
        for given in (names, np.char.upper(names))
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("ours", "theirs", "label"),
    [(GraftRegressor, "XGBRegressor", y), (GraftClassifier, "XGBClassifier", grades)],
)
def test_xgboost_s_early_stopped_estimator_predicts_as_it_did(ours, theirs, label, tmp_path):
    marked = np.nan_to_num(X, nan=-99)
    writer = getattr(xgboost(), theirs)(early_stopping_rounds=20, missing=-99, n_jobs=1)
    writer.fit(marked[:200], label[:200], eval_set=[(marked[200:], label[200:])], verbose=False)
    writer.save_model(tmp_path / "model.json")
    model = ours.load(tmp_path / "model.json", missing=-99)
    assert model.n_estimators_ < writer.get_booster().num_boosted_rounds()
    np.testing.assert_allclose(model.predict(marked), writer.predict(marked), atol=1e-5)


def test_missing_may_be_given_in_loading_a_model_with_derived_columns(tmp_path):
    frame, price = messy_frame()
    model = GraftRegressor(**QUICK).fit(frame, price)
    model.save(tmp_path / "model.ubj")
    loaded = pickle.loads(pickle.dumps(GraftRegressor.load(tmp_path / "model.ubj", missing=99)))
    np.testing.assert_array_equal(loaded.predict(frame.fillna({"size": 99})), model.predict(frame))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_boost_round": 5}, "Use 'n_estimators'"),
        ({"early_stopping_rounds": 5, "validation_fraction": 0}, "validation_fraction=0 gives"),
    ],
)
def test_advice_is_in_the_estimators_own_terms(params, message):
    with pytest.raises(gb.ParameterError, match=message):
        GraftRegressor(**params).fit(X, y)


def test_a_boosters_file_predicts_with_its_best_round(tmp_path):
    theirs = xgboost().XGBRegressor(n_estimators=99, early_stopping_rounds=3, n_jobs=1)
    theirs.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    theirs.get_booster().save_model(tmp_path / "model.json")
    model = GraftRegressor.load(tmp_path / "model.json")
    assert (
        model.n_estimators_ == theirs.best_iteration + 1 < theirs.get_booster().num_boosted_rounds()
    )
    np.testing.assert_allclose(model.predict(X), theirs.predict(X), atol=1e-5)
