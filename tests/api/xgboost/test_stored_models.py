"""What graftboost 0.1.0 stored opens, and predicts exactly as it did there."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb

FOLDER = Path(__file__).parent / "fixtures" / "version-1"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
X = EXPECTED["X"]  # The last column is of timestamps, which that release rounded.
WOODS = np.array(["ash", "elm", "fir", "oak", "yew"])[X[:, 0].astype(int)]
FRAME = pd.DataFrame({"x": EXPECTED["x"], "wood": pd.Categorical(WOODS)})


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(
    ("name", "method", "rows"),
    [
        ("learner", "predict", X),
        ("learner-frame", "predict", FRAME),
        ("booster", "inplace_predict", X),
        ("booster-sparse", "inplace_predict", scipy.sparse.csr_matrix(X)),
        ("regressor", "predict", X),
        ("classifier-frame", "predict_proba", FRAME),
        ("ranker", "predict", X),
        ("forest", "predict", X),
        ("linear", "predict", X),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pickle(name, method, rows):
    model = unpickled(name)
    for twin in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(getattr(twin, method)(rows), EXPECTED[name], strict=True)


def test_a_model_of_sparse_data_refuses_dense_zeros():
    booster = unpickled("booster-sparse")
    for predict in (booster.inplace_predict, gb.Learner.load(booster.save_raw()).predict):
        with pytest.raises(gb.DataError, match="stored zeros or absent"):
            predict(X)


def test_an_early_stopped_estimators_file():
    estimator, learner = xgb.XGBRegressor(), gb.Learner.load(FOLDER / "regressor.ubj")
    estimator.load_model(FOLDER / "regressor.ubj")
    np.testing.assert_array_equal(estimator.predict(X), EXPECTED["regressor"])
    for twin in (learner, gb.Learner.load(learner.to_bytes())):
        np.testing.assert_array_equal(twin.predict(X), EXPECTED["regressor.ubj"])


def test_a_boosters_configuration():
    booster = xgb.Booster()
    booster.load_config((FOLDER / "booster-config.json").read_text())
    expected = {"max_depth": 2, "eta": 0.5, "subsample": 0.8}
    assert {name: booster.learner.params[name] for name in expected} == expected
