"""What the layer promises beyond XGBoost, and its links to the native API."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from support import assert_same_trees, classes_of, table, train

X, Y = table(rows=300, columns=4, levels=8)
X_VALID, Y_VALID = table(rows=150, columns=4, levels=8, seed=1)
DENSE = np.nan_to_num(X)
SPARSE = scipy.sparse.csr_matrix(DENSE)


def fit(data=None, rounds=4, params=None, **options):
    data = xgb.DMatrix(X, Y) if data is None else data
    params = {"nthread": 1, "max_depth": 3, **(params or {})}
    return xgb.train(params, data, rounds, verbose_eval=False, **options)


def squared_error(margin, data):
    return margin - data.get_label(), np.ones_like(margin)


class Batches(xgb.DataIter):
    def __init__(self, parts, **options):
        super().__init__(**options)
        self.parts = parts

    def reset(self):
        self.remaining = list(self.parts)

    def next(self, input_data):
        if not self.remaining:
            return False
        data, label = self.remaining.pop(0)
        input_data(data=(buffer := data.copy()), label=label)
        buffer *= 0
        return True


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_the_model_is_the_native_one(kind):
    params = {"max_depth": 3, "subsample": 0.7, "colsample_bynode": 0.5, "seed": 4}
    native = train(X, Y, 4, params, feature_weights=[1, 5, 0, 2])
    booster = fit(kind(X, Y, feature_weights=[1, 5, 0, 2]), params=params)
    assert_same_trees(booster.learner, native)
    wrapped = xgb.Booster.from_learner(native)
    assert wrapped.learner is native
    np.testing.assert_array_equal(wrapped.inplace_predict(X), native.predict(X))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("given", [X, X.astype(">f8"), SPARSE, pd.DataFrame(X)], ids=type)
def test_a_matrix_does_not_change_with_its_source(kind, given):
    data, label = given.copy(), Y.copy()
    matrix = kind(data, label)
    if isinstance(data, pd.DataFrame):
        data.iloc[:] = 1
    else:
        (data.data if scipy.sparse.issparse(data) else data)[:] = 1
    label[:], matrix.get_label()[:] = 0, 0
    assert fit(matrix).save_raw() == fit(kind(given, Y)).save_raw()


@pytest.mark.parametrize(("max_bin", "constant"), [(256, False), (1000, False), (256, True)])
def test_bins_read_back_as_the_native_ones(max_bin, constant):
    rows, label = table(rows=1500, columns=40, levels=0)
    rows[:, 3] = 7 if constant else np.arange(1500) % 5
    expected = gb.Dataset(rows).binned(max_bin=max_bin).features.at_bin_precision()
    found = xgb.QuantileDMatrix(rows, label, max_bin=max_bin).dataset.features.at_bin_precision()
    for cells in ([slice(None)], [np.array([9, 2]), np.array([39, 3, 0])]):
        np.testing.assert_array_equal(found.read(*cells), expected.read(*cells))


def test_fields_read_the_same_after_training_and_stay_the_matrixs_own():
    X, y = table(200)
    given = {"label": y, "weight": np.abs(y), "base_margin": y / 2}
    matrix = xgb.QuantileDMatrix(X, **given)
    xgb.train({}, matrix, 1)
    for name, values in given.items():
        matrix.get_float_info(name)[:] = 0
        np.testing.assert_array_equal(matrix.get_float_info(name), values, strict=True)


def test_sparse_input_stays_sparse():
    wide = scipy.sparse.csr_matrix((Y, np.arange(300) % 3, np.arange(301)), shape=(300, 10**5))
    data = xgb.DMatrix(wide, Y).slice(np.arange(200))
    assert data.dataset.features.matrix.nnz == data.num_nonmissing() == 200


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("step", [1, -1])
def test_batches_of_either_form_train_as_one_table(kind, step, tmp_path):
    holed = np.where(DENSE == 0, np.nan, DENSE)
    forms = [holed, SPARSE][::step]
    parts = [(forms[0][:100], Y[:100]), (forms[1][100:], Y[100:])]
    data = kind(Batches(parts, cache_prefix=str(tmp_path / "cache")))
    assert_same_trees(fit(data).learner, fit(xgb.DMatrix(holed, Y)).learner)


def test_a_binary_file_keeps_all_fields(tmp_path):
    data = xgb.DMatrix(SPARSE, Y, group=[100, 200], weight=[1, 2], feature_names=list("abcd"))
    data.save_binary(tmp_path / "rows")
    loaded = xgb.DMatrix(tmp_path / "rows")
    assert loaded.get_weight().tolist() == [1, 2]
    assert fit(loaded).save_raw() == fit(data).save_raw()
    marked = xgb.DMatrix(tmp_path / "rows", missing=-2)
    assert marked.num_nonmissing() == data.num_nonmissing() - (DENSE == -2).sum() < SPARSE.nnz


def test_only_a_new_category_that_occurs_is_refused():
    frame = pd.DataFrame({"kind": pd.Categorical(np.where(Y > 0, "up", "down"))})
    booster = fit(xgb.DMatrix(frame, Y))
    wider = pd.DataFrame({"kind": pd.Categorical(["up", "level"])})
    assert booster.inplace_predict(wider[:1]) == booster.inplace_predict(frame).max()
    with pytest.raises(ValueError, match="'level'"):
        booster.inplace_predict(wider)


def test_too_few_dense_columns_are_refused():
    with pytest.raises(xgb.core.XGBoostError, match="columns"):
        fit().predict(xgb.DMatrix(X[:, :3]))


def test_categories_match_as_they_do_natively():
    def frame(*names):
        return pd.DataFrame({"wood": pd.Categorical(names)})

    booster = fit(xgb.DMatrix(frame(*["Ash", "Elm", "2"] * 30), [1, 8, 20] * 30), 30)
    later = frame(" elm", "2.0", "ASH")
    np.testing.assert_allclose(booster.inplace_predict(later), [8, 20, 1], atol=0.01)
    np.testing.assert_allclose(booster.inplace_predict(frame(2)), [20], atol=0.01)
    for new in (frame("oak"), frame(3)):
        for types in (None, booster.get_categories()):
            with pytest.raises(ValueError, match="not in the training set"):
                booster.predict(xgb.DMatrix(new, feature_types=types))


@pytest.mark.parametrize("is_recoded", [False, True])
def test_further_training_learns_new_categories(is_recoded):
    first = pd.DataFrame({"wood": pd.Categorical(["elm", "oak"] * 40)})
    second = pd.DataFrame({"wood": pd.Categorical(["ash", "elm", "oak", "yew"] * 40)})
    booster = fit(xgb.DMatrix(first, [1, 5] * 40), 20)
    types = booster.get_categories() if is_recoded else None
    data = xgb.DMatrix(second, [20, 1, 5, -20] * 40, feature_types=types)
    booster = fit(data, 30, xgb_model=booster, evals=[(data, "train")])
    np.testing.assert_allclose(booster.inplace_predict(second[:4]), [20, 1, 5, -20], atol=0.05)


@pytest.mark.parametrize(("classes", "kept"), [(3, [0, 1]), (3, [0, 2]), (3, [2]), (2, [1])])
def test_training_goes_on_with_a_batch_that_lacks_a_class(classes, kept, tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 2))
    label = classes_of(rows[:, 0], classes)
    first, batch = xgb.XGBClassifier(n_estimators=10).fit(rows, label), np.isin(label, kept)
    first.save_model(tmp_path / "first.ubj")
    for start in (first, tmp_path / "first.ubj"):
        model = xgb.XGBClassifier(n_estimators=2).fit(rows[batch], label[batch], xgb_model=start)
        assert model.predict_proba(rows).shape == (600, classes)
        assert model.score(rows, label) > 0.95
    with pytest.raises(ValueError, match="classes of `xgb_model`"):
        xgb.XGBClassifier().fit(rows, label + 1, xgb_model=first)


def test_a_reloaded_model_knows_categories_by_name():
    woods = pd.DataFrame({"wood": pd.Categorical(["ash", "birch", "cedar", "elm"] * 30)})
    booster = xgb.Booster(model_file=fit(xgb.DMatrix(woods, [1, 8, 3, 20] * 30), 30).save_raw())
    fresh = pd.DataFrame({"wood": pd.Categorical(["elm", "cedar"])})
    np.testing.assert_allclose(booster.predict(xgb.DMatrix(fresh)), [20, 3], atol=0.01)


def test_a_stopper_carries_nothing_from_one_cross_validation_to_the_next():
    def losses(label, stopper):
        return xgb.cv({"max_depth": 2}, xgb.DMatrix(X, label), 30, callbacks=[stopper])

    used = xgb.callback.EarlyStopping(rounds=2)
    losses(Y / 100, used)
    assert losses(Y, used).equals(losses(Y, xgb.callback.EarlyStopping(rounds=2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"obj": lambda margin, _: None}, "a gradient and a hessian; got None"),
        ({"obj": lambda margin, _: margin}, "a gradient and a hessian"),
        ({"obj": lambda margin, _: (margin[1:], margin[1:])}, "gradient has shape"),
        ({"obj": lambda margin, _: (margin * np.nan, margin)}, "gradient must be finite"),
        ({"custom_metric": lambda *_: 0.5}, "a name and a number"),
        ({"early_stopping_rounds": np.nan}, "early_stopping_rounds"),
        ({"rounds": -1}, "num_boost_round"),
    ],
)
def test_faulty_functions_and_counts_are_named(options, message):
    with pytest.raises(xgb.core.XGBoostError, match=message):
        fit(evals=[(xgb.DMatrix(X, Y), "train")], **options)


@pytest.mark.parametrize(
    "params", [{}, {"rate_drop": 0.5}, {"booster": "gblinear", "max_depth": None}], ids=str
)
def test_early_stopping_delivers_what_it_scored_and_can_be_reused(params):
    stopper, valid = xgb.callback.EarlyStopping(rounds=2, min_delta=0.01), xgb.DMatrix(X, Y)
    fit(None, 30, params, evals=[(valid, "valid")], callbacks=[stopper])
    valid = xgb.DMatrix(X_VALID, Y_VALID + 0.5)
    booster = fit(None, 30, params, evals=[(valid, "valid")], callbacks=[stopper])
    assert booster.best_iteration < 27
    best = booster.predict(valid, iteration_range=(0, booster.best_iteration + 1))
    assert np.sqrt(np.mean((best - valid.get_label()) ** 2)) == pytest.approx(booster.best_score)
    assert "best_iteration" not in fit(params=params, xgb_model=booster).attributes()


def test_early_stopping_sees_all_digits_of_a_custom_metric():
    def tiny(prediction, data):
        return "tiny", 1e-9 * np.mean((prediction - data.get_label()) ** 2)

    evals = [(xgb.DMatrix(X, Y), "train")]
    assert fit(evals=evals, custom_metric=tiny, early_stopping_rounds=1).best_iteration == 3


def test_a_custom_objective_works_with_dropout():
    params = {"rate_drop": 0.5, "base_score": 0.5}
    assert_same_trees(fit(params=params, obj=squared_error).learner, fit(params=params).learner)


def test_training_goes_on_after_a_bad_objective_or_parameter():
    data, booster = xgb.DMatrix(X, Y), fit(rounds=2)
    with pytest.raises(xgb.core.XGBoostError, match="hessian"):
        booster.update(data, 2, lambda margin, _: (margin, 0 * margin))
    booster.set_param("eta", np.nan)
    with pytest.raises(xgb.core.XGBoostError, match="eta"):
        booster.update(data, 2)
    booster.set_param("learning_rate", 0.3)
    booster.update(data, 2)
    assert booster.save_raw() == fit(rounds=3).save_raw()


def test_resuming_from_a_checkpoint_equals_training_straight(tmp_path):
    params = {"subsample": 0.6, "seed": 3}
    whole = fit(None, 6, params, callbacks=[xgb.callback.TrainingCheckPoint(tmp_path, interval=2)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model_2.ubj", "model_4.ubj"]
    assert fit(None, 3, params, xgb_model=tmp_path / "model_2.ubj").save_raw() == whole.save_raw()


def test_an_unknown_parameter_warns_unless_the_settings_are_silent():
    with pytest.warns(gb.GraftboostWarning, match="max_dept"):
        fit(params={"max_dept": 2})
    with xgb.config_context(verbosity=0), ThreadPoolExecutor(1) as other:
        fit(params={"max_dept": 2})
        assert other.submit(xgb.get_config).result()["verbosity"] == 1
    assert xgb.get_config()["verbosity"] == 1


def test_a_configuration_keeps_native_parameters_and_takes_edits():
    params = {"forced_bins": {0: [0.25]}, "eta": 0.1, "monotone_constraints": {1: -1}}
    config = json.loads(fit(params=params).save_config())
    config["learner"]["gradient_booster"]["tree_train_param"]["max_depth"] = "1"
    booster = xgb.Booster()
    booster.load_config(json.dumps(config))
    expected = {**params, "max_depth": 1}
    assert {name: booster.learner.params[name] for name in expected} == expected


def test_threads_share_a_booster_whose_parameters_are_pending():
    booster, start = fit(), threading.Barrier(8)
    expected = booster.inplace_predict(X)
    booster.set_param("eta", 0.1)

    def predict(_):
        start.wait()
        return booster.inplace_predict(X)

    with ThreadPoolExecutor(8) as threads:
        np.testing.assert_array_equal(list(threads.map(predict, range(8))), [expected] * 8)


def test_names_stay_text_and_a_feature_map_replaces_them(tmp_path):
    names = ['a"[<', "b\n$", "c d", "猫"]
    booster = xgb.Booster(model_file=fit(xgb.DMatrix(X, Y, feature_names=names)).save_raw("json"))
    assert set(names[:3]) <= set(booster.trees_to_dataframe()["Feature"]) & set(booster.get_score())
    (tmp_path / "map").write_text("0 first one q\n1 second q\n")
    assert list(booster.get_fscore(tmp_path / "map"))[:3] == ["first one", "second", "f2"]


def test_a_pickle_of_version_1_opens():
    booster = pickle.loads((Path(__file__).parent / "fixtures" / "version-1.pickle").read_bytes())
    assert (booster.attributes(), booster.learner.params["eta"]) == ({"note": "kept"}, 1)
    np.testing.assert_allclose(booster.inplace_predict(np.array([[0], [1]])), [2, 4])


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("wrap", [lambda learner: learner, xgb.Booster.from_learner])
def test_shap_explains_our_models(classes, wrap):
    shap = pytest.importorskip("shap")
    label = classes_of(Y, classes) if classes else Y
    learner = train(X, label, 3, {"num_class": classes, "max_depth": 3, "rate_drop": 0.5})
    rows, margin = X[:20], learner.predict(X[:20], output="margin")
    for background in (None, X[50:90]):
        explainer = xgb.interpret.tree_explainer(wrap(learner), background)
        assert isinstance(explainer, shap.TreeExplainer)
        result = explainer(rows)
        np.testing.assert_allclose(
            result.values.sum(axis=1) + result.base_values, margin, atol=1e-4
        )
    explainer = xgb.interpret.tree_explainer(wrap(learner))
    for method in ("shap_values", "shap_interaction_values"):
        by_shap = getattr(shap.TreeExplainer, method)(explainer, rows)
        np.testing.assert_allclose(getattr(explainer, method)(rows), by_shap, atol=1e-4)


def test_shap_explains_categories_without_background_alone():
    pytest.importorskip("shap")
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.where(Y > 0, "up", "down"))})
    booster = fit(xgb.DMatrix(frame, Y))
    result = xgb.interpret.tree_explainer(booster)(frame)
    total = result.values.sum(axis=1) + result.base_values
    np.testing.assert_allclose(total, booster.inplace_predict(frame), atol=1e-4)
    with pytest.raises(ValueError, match="background"):
        xgb.interpret.tree_explainer(booster, X[:9, :2])


def test_a_name_for_onnx_never_gets_ubjson(tmp_path):
    with pytest.raises(gb.ParameterError, match=r"booster\.learner\.save"):
        fit().save_model(tmp_path / "model.ONNX")
    assert not list(tmp_path.iterdir())
