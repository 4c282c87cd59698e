import json
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import mlflow
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.integrations.mlflow import autolog, load_model, log_model, save_model
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor
from support import ROOT
from support.processes import run_python


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    yield mlflow.MlflowClient()
    autolog(disable=True)
    mlflow.end_run()


def _awkward(X):
    """Return columns of the types that MLflow's own signatures refuse."""
    return X.assign(
        city=X["city"].astype("category"),
        day=X["day"].dt.tz_localize("Asia/Tokyo"),
        rooms=X["rooms"].astype("Int64").mask(X["rooms"] == 2),
        is_large=X["size"] > 0,
    )


def _numbers(X):
    return X[["size", "rooms"]].to_numpy()


def _grades(y):
    return np.digitize(y, [0, 2])


def _learner(X, y, **params):
    return gb.Learner.create(params).fit(gb.Dataset(X, y), 3), X


def _estimator(estimator, X, y, **fields):
    return estimator.set_params(n_estimators=3).fit(X, y, **fields), X


MODELS = {
    "learner": lambda X, y: _learner(X, _grades(y), objective="multi:softprob"),
    "awkward types": lambda X, y: _estimator(GraftRegressor(), _awkward(X), y),
    "array": lambda X, y: _learner(_numbers(X).astype(np.float32), y),
    "classifier": lambda X, y: _estimator(GraftClassifier(), X, np.where(y > 1, "yes", "no")),
    "ranker": lambda X, y: _estimator(GraftRanker(), X, _grades(y), qid=np.arange(500) // 9),
    "missing": lambda X, y: _estimator(xgb.XGBClassifier(missing=3), _numbers(X), _grades(y)),
    "several labels, numbered columns": lambda X, y: _estimator(
        xgb.XGBClassifier(), pd.DataFrame(_numbers(X)), np.column_stack([y > 0, y > 2])
    ),
    "booster": lambda X, y: (
        xgb.train({}, xgb.DMatrix(X := _awkward(X).drop(columns="day"), y), 3),
        X,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_the_same(sales, tmp_path, name):
    model, X = MODELS[name](*sales)
    save_model(model, tmp_path / "model")
    rows = xgb.DMatrix(X) if name == "booster" else X
    loaded, served = load_model(tmp_path / "model"), mlflow.pyfunc.load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict(rows), expected := model.predict(rows))
    assert_array_equal(served.predict(X), expected)
    if isinstance(X, pd.DataFrame):  # Alone, a row leaves no hint of its missing values' types.
        row = X.isna().sum(axis=1).argmax()
        assert_array_equal(served.predict(X[row : row + 1]), expected[row : row + 1])
    (output,) = served.metadata.signature.outputs
    assert output.shape[1:] == expected.shape[1:]
    assert output.type.kind == expected.dtype.kind


def test_an_example_gives_a_sparse_matrix_its_signature(sales, tmp_path):
    model, X = _learner(scipy.sparse.csr_matrix(np.nan_to_num(_numbers(sales[0]))), sales[1])
    save_model(model, tmp_path / "model", input_example=X[:2])
    assert_array_equal(mlflow.pyfunc.load_model(tmp_path / "model").predict(X), model.predict(X))


def test_a_logged_model_serves_in_a_new_process_from_its_own_wheel(sales, store, tmp_path):
    model, X = MODELS["classifier"](*sales)
    info = log_model(model, input_example=X[:20])
    types = [column["type"] for column in info.signature.inputs.to_dict()]
    assert types == ["string", "datetime", "double", "any"]
    assert_array_equal(load_model(info.model_uri).predict(X), model.predict(X))

    folder, site = Path(mlflow.artifacts.download_artifacts(info.model_uri)), tmp_path / "site"
    (wheel,) = [it for it in (folder / "requirements.txt").read_text().split() if "graft" in it]
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, wheel], cwd=folder, check=True)
    request = json.loads(X.to_json(orient="split", date_format="iso", double_precision=15))
    request = {"dataframe_split": request, "params": {"method": "predict_proba"}}
    (tmp_path / "request.json").write_text(json.dumps(request))
    printed = run_python(
        f"""
        import pathlib, mlflow
        from mlflow.pyfunc import scoring_server
        model = mlflow.pyfunc.load_model({info.model_uri!r})
        assert __import__("graftboost").__file__.startswith({str(site)!r})
        request = pathlib.Path({str(tmp_path / "request.json")!r}).read_text()
        schema = model.metadata.get_input_schema()
        print(scoring_server.invocations(request, "application/json", model, schema).response)
        """,
        PYTHONPATH=site,
    )
    assert_array_equal(json.loads(printed)["predictions"], model.predict_proba(X))


def test_what_could_not_be_loaded_is_not_saved(sales, tmp_path):
    @attrs.frozen
    class Local(gb.registry.objectives.get("reg:squarederror")):
        pass

    for model, error in [
        (pd.DataFrame(), TypeError),
        (GraftRegressor(), gb.NotFittedError),
        (gb.Learner.create(), gb.NotFittedError),
        (_learner(*sales, objective=Local())[0], gb.GraftboostError),
    ]:
        with pytest.raises(error):
            save_model(model, tmp_path / "model")
        assert not (tmp_path / "model").exists()


def test_the_first_version_of_the_flavour_loads_and_a_later_one_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    stored = ROOT / "tests/api/xgboost/fixtures/version-1/regressor.ubj"
    shutil.copy(stored, tmp_path / "data" / "model.ubj")
    text = "flavors: {graftboost: {version: 1, model_class: XGBRegressor, missing: -1.0}}"
    (tmp_path / "MLmodel").write_text(text)
    model = load_model(tmp_path)
    assert (type(model), model.missing) == (xgb.XGBRegressor, -1)
    assert model.get_booster().get_dump() == xgb.Booster(model_file=stored).get_dump()
    (tmp_path / "MLmodel").write_text(text.replace("version: 1", "version: 2"))
    with pytest.raises(gb.ModelFileError, match="newer graftboost"):
        load_model(tmp_path)


def _fit_learner(X, y):
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(max_depth=2).fit(data, 4, evals={"all": data})
    return learner, "all-rmse", learner.history["all"]["rmse"]


def _fit_estimator(X, y):
    model = GraftRegressor(max_depth=2, n_estimators=4, early_stopping_rounds=4).fit(X, y)
    return model, "validation-rmse", model.history_["validation"]["rmse"]


def _fit_booster(X, y):
    data = xgb.DMatrix(X, y > 1)
    params = {"max_depth": 2, "objective": "binary:logistic", "eval_metric": "error@0.7"}
    booster = xgb.train(params, data, 4, evals=[(data, "all")])
    curve = [booster[: at + 1].scores([(data, "all")])[0][2] for at in range(4)]
    return booster, "all-error_at_0.7", curve


def _fit_classifier(X, y):
    model = xgb.XGBClassifier(max_depth=2, n_estimators=4).fit(X, y > 1, eval_set=[(X, y > 1)])
    return model, "validation_0-logloss", model.evals_result()["validation_0"]["logloss"]


@pytest.mark.parametrize("fit", [_fit_learner, _fit_estimator, _fit_booster, _fit_classifier])
def test_autolog_makes_one_run_of_a_fit(sales, store, fit):
    X, y = _numbers(sales[0]), sales[1]
    autolog()
    model, metric, curve = fit(X, y)
    gb.cv(gb.Learner.create(), gb.Dataset(X, y), 1, 2)
    autolog(disable=True)
    fit(X, y)
    (run,) = store.search_runs(["0"])
    assert (run.info.status, run.data.params["max_depth"]) == ("FINISHED", "2")
    points = store.get_metric_history(run.info.run_id, metric)
    assert {point.step: point.value for point in points} == pytest.approx(dict(enumerate(curve)))
    loaded = load_model(f"runs:/{run.info.run_id}/model")
    rows = xgb.DMatrix(X) if fit is _fit_booster else X
    assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_autolog_uses_the_active_run_and_lets_errors_through(sales, store):
    autolog(log_models=False)
    with mlflow.start_run() as run:
        _fit_learner(*sales)
        assert mlflow.active_run() is run
    assert store.get_run(run.info.run_id).data.metrics["num_rounds"] == 4
    assert not store.search_logged_models(["0"])
    with pytest.raises(gb.DataError):
        GraftRegressor().fit(sales[0], sales[1] * np.nan)
    assert sorted(it.info.status for it in store.search_runs(["0"])) == ["FAILED", "FINISHED"]


def test_a_further_fit_in_a_run_is_logged_to_a_child(sales, store):
    autolog(log_models=False)
    with mlflow.start_run() as parent:
        for depth in (2, 3):
            model = GraftRegressor(n_estimators=depth, max_depth=depth, effort="fast").fit(*sales)
        assert log_model(model, artifact_path="last").name == "last"
    runs = sorted(store.search_runs(["0"]), key=lambda run: run.data.metrics["num_rounds"])
    assert [(it.data.params["max_depth"], it.data.params["effort"]) for it in runs] == [
        ("2", "fast"),
        ("3", "fast"),
    ]
    assert runs[1].data.tags["mlflow.parentRunId"] == parent.info.run_id
