import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost.sklearn import GraftClassifier, GraftRegressor
from support import classes_of, table

WARM = {"warm_start": True, "learning_rate": 0.3, "n_jobs": 1}
X, y = table(600, 3)
TOWN = np.arange(600) % 20
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    town=[f"t{at}" for at in TOWN], kind=np.resize(["x", "y", "z"], 600), number=np.arange(600)
)
PRICE = y + TOWN % 3 + (FRAME.kind == "y")


@pytest.mark.parametrize(("data", "label"), [(X, y), (FRAME, PRICE)], ids=["array", "frame"])
def test_two_fits_make_the_model_of_one(data, label):
    model = GraftRegressor(n_estimators=5, **WARM).fit(data, label)
    model.set_params(n_estimators=12).fit(data, label).fit(data, label)
    whole = GraftRegressor(n_estimators=12, **WARM).fit(data, label)
    assert model.n_estimators_ == 12
    np.testing.assert_allclose(model.predict(data), whole.predict(data), atol=1e-5)


def test_a_loaded_model_learns_from_a_batch_that_lacks_a_class(tmp_path):
    label = np.array(["a", "b", "c"])[classes_of(PRICE, 3)]
    first = GraftClassifier(n_estimators=3, **WARM).fit(FRAME, label)
    first.save(tmp_path / "model.json")
    model, batch = (
        GraftClassifier.load(tmp_path / "model.json", n_estimators=9, **WARM),
        label != "c",
    )
    model.fit(FRAME[batch].assign(kind="secret").iloc[:, ::-1], label[batch])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.score(FRAME[batch], label[batch]) > first.score(FRAME[batch], label[batch])
    assert b"secret" not in model.model_.learner.to_bytes()
    np.testing.assert_array_equal(
        model.model_.predict(FRAME, iteration_range=(0, 3)), first.predict_proba(FRAME)
    )


def test_early_stopping_says_how_many_rounds_to_add():
    model = GraftRegressor(effort="fast", **WARM).fit(X[:300], y[:300])
    before = model.score(X[500:], y[500:] + 3)
    model.fit(X[300:500], y[300:500] + 3)
    assert model.score(X[500:], y[500:] + 3) > 0.5 > before
    assert model.validation_scores_ == {}
    with pytest.raises(gb.ParameterError, match="X_val"):
        model.predict_interval(X)
    model.fit(X[300:500], y[300:500] + 3, X_val=X[500:], y_val=y[500:] + 3)
    low, high = model.predict_interval(X[500:]).T
    assert np.mean((low <= y[500:] + 3) & (y[500:] + 3 <= high)) >= 0.9


def test_a_refused_fit_loses_nothing():
    model = GraftClassifier(n_estimators=5, **WARM).fit(X, y > 0)
    with pytest.raises(gb.ParameterError, match="5 rounds too"):
        model.set_params(n_estimators=4).fit(X, y > 0)
    with pytest.raises(gb.DataError, match="among the classes"):
        model.set_params(n_estimators=9).fit(X, classes_of(y, 3))
    assert model.n_estimators_ == 5
