import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost import auto, plot
from support import table, train, xgboost
from support.drawings import axes, homes, texts

X, SIGNAL = table(300, levels=5)
SPARSE = scipy.sparse.csr_array(np.nan_to_num(X))


@pytest.fixture(scope="module")
def sales():
    """Return a table model that derives columns, and its raw frame."""
    frame, y = homes()
    rng = np.random.default_rng(1)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=400), "D")
    frame = frame.assign(agent=[f"a{code}" for code in rng.integers(90, size=400)], sold=days)
    label = np.where(y + 2 * (days.dayofweek > 4) > 3.5, "dear", "cheap")
    model = auto.fit(frame, label, task="classification", params={"eta": 0.3, "max_depth": 3})
    assert model.learner.num_features > frame.shape[1]
    return model, frame


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: types.SimpleNamespace(model_=model),
        lambda model: gb.Learner.load(model.learner.to_bytes()),
    ],
)
def test_a_table_model_is_shown_in_the_users_columns(sales, wrap):
    model, frame = sales
    ax = plot.importance(wrap(model), "weight", ax=axes())
    assert sorted(texts(ax.get_yticklabels())) == sorted(frame)
    splits = model.learner.importance("weight").sum()
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(splits)

    ax = plot.shap_summary(wrap(model), frame, ax=axes())
    dots = ax.collections[texts(ax.get_yticklabels()).index("sold")].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(dots), np.sort(model.explain(frame)[:, 4]), atol=1e-6)
    assert ax.get_xlabel() == "Effect on the margin of class dear"

    ax = plot.partial_dependence(wrap(model), frame, "agent", max_points=3, ax=axes())
    changed = (frame.assign(agent=name) for name in texts(ax.get_xticklabels()))
    expected = [model.predict_proba(rows)[:, 1].mean() for rows in changed]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, rtol=1e-5)
    assert ax.get_ylabel() == "Mean probability of class dear"


def test_what_is_derived_from_a_date_varies_with_it(sales):
    model, frame = sales
    days, means = (
        plot.partial_dependence(model, frame, "sold", max_points=9, ax=axes()).lines[0].get_data()
    )
    changed = (frame.assign(sold=pd.Timestamp(round(day), unit="D")) for day in days)
    np.testing.assert_allclose(means, [model.predict(rows).mean() for rows in changed], rtol=1e-5)


def test_a_table_models_curve_marks_the_round_that_it_chose(sales):
    ax = plot.learning_curves(sales[0], ax=axes())
    assert ax.lines[-1].get_xdata()[0] == np.argmin(ax.lines[-2].get_ydata())


@pytest.mark.parametrize("wrap", [lambda data: data, xgb.DMatrix])
def test_a_booster_takes_absent_cells_as_missing(wrap):
    booster = xgb.train({}, xgb.DMatrix(SPARSE, SIGNAL), 3)
    holder = types.SimpleNamespace(get_booster=lambda: booster)
    expected = booster.predict(xgb.DMatrix(SPARSE), pred_contribs=True)
    for model in (booster, holder):
        ax = plot.shap_summary(model, wrap(SPARSE), ax=axes())
        for name, dots in zip(texts(ax.get_yticklabels()), ax.collections, strict=True):
            drawn = np.sort(dots.get_offsets()[:, 0])
            np.testing.assert_array_equal(drawn, np.sort(expected[:, int(name[1])]))
    line = plot.partial_dependence(booster, wrap(SPARSE), 0, ax=axes()).lines[0]
    assert 0 not in line.get_xdata()


def test_xgboosts_own_booster_takes_absent_cells_as_missing_too():
    booster = xgboost().train({"nthread": 1}, xgboost().DMatrix(SPARSE, SIGNAL), 3)
    expected = booster.predict(xgboost().DMatrix(SPARSE), pred_contribs=True)
    ax = plot.shap_summary(booster, SPARSE, ax=axes())
    for name, dots in zip(texts(ax.get_yticklabels()), ax.collections, strict=True):
        drawn = np.sort(dots.get_offsets()[:, 0])
        np.testing.assert_allclose(drawn, np.sort(expected[:, int(name[1])]), atol=1e-5)
    assert 0 not in plot.partial_dependence(booster, SPARSE, 0, ax=axes()).lines[0].get_xdata()


def test_an_estimator_is_drawn_at_its_best_round_with_its_missing_marker():
    cells = np.nan_to_num(X, nan=-999)
    estimator = xgboost().XGBRegressor(early_stopping_rounds=5, missing=-999, n_jobs=1)
    estimator.fit(cells[:99], SIGNAL[:99], eval_set=[(cells[99:], SIGNAL[99:])], verbose=False)
    grid, means = plot.partial_dependence(estimator, cells, 0, ax=axes()).lines[0].get_data()
    changed = (np.c_[np.full(300, value), cells[:, 1:]] for value in grid)
    np.testing.assert_allclose(
        means, [estimator.predict(rows).mean() for rows in changed], atol=1e-6
    )
    ax = plot.learning_curves(estimator, ax=axes())
    assert ax.lines[1].get_xdata()[0] == estimator.best_iteration


def test_refusals():
    with pytest.raises(gb.NotFittedError):
        plot.importance(gb.Learner.create())
    with pytest.raises(gb.NotFittedError, match="not fitted"):
        plot.importance(types.SimpleNamespace(__sklearn_is_fitted__=lambda: False))
    with pytest.raises(TypeError, match="got str"):
        plot.tree("model.ubj")
    with pytest.raises(gb.ParameterError, match="one matplotlib Axes; got ndarray"):
        plot.importance(train(X, SIGNAL, 1), ax=Figure().subplots(2))
