import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import dates

import graftboost as gb
from graftboost import plot
from support import classes_of, margins, table, train, train_xgboost, xgboost
from support.drawings import axes, homes, texts

FRAME, y = homes()
X, SIGNAL = table(200, levels=5)


def heights(ax):
    return np.array([bar.get_height() for bar in ax.patches])


def with_column(cells, feature, value):
    return np.where(np.arange(cells.shape[1]) == feature, np.float32(value), cells)


@pytest.mark.parametrize("params", [{}, {"booster": "dart", "rate_drop": 0.5}])
def test_a_curve_is_the_weighted_mean_prediction_over_the_middle_of_the_data(params):
    learner, weight = train(FRAME, y, 5, params), np.arange(400) % 7
    ax = plot.partial_dependence(learner, gb.Dataset(FRAME, weight=weight), "area", ax=axes())
    grid, means = ax.lines[0].get_data()
    expected = [np.average(learner.predict(FRAME.assign(area=at)), weights=weight) for at in grid]
    np.testing.assert_allclose(means, expected, rtol=1e-6)
    assert 40 < len(grid) <= 60
    np.testing.assert_array_equal(grid[[0, -1]], np.sort(FRAME.area)[[4, -5]])
    counts = np.histogram(FRAME.area, np.linspace(grid[0], grid[-1], 31))[0]
    np.testing.assert_allclose(heights(ax) / heights(ax).max(), counts / counts.max())
    assert ax.transLimits.transform((0, means.min()))[1] > heights(ax).max()


def test_missing_values_have_a_point_and_a_bar_of_their_own():
    learner = train(FRAME, y, 5)
    ax = plot.partial_dependence(learner, FRAME, 1, ax=axes())
    assert ax.lines[0].get_xdata().tolist() == [1, 2, 3, 4, 5]
    ((place, mean),) = ax.lines[1].get_xydata()
    assert mean == pytest.approx(learner.predict(FRAME.assign(rooms=np.nan)).mean())
    (label,) = ax.get_xticklabels(minor=True)
    assert label.get_position()[0] == place > max(ax.get_xticks())
    assert label.get_text() == f"missing\n{FRAME.rooms.isna().mean():.0%}"
    counts = FRAME.rooms.value_counts(dropna=False).sort_index()
    np.testing.assert_allclose(heights(ax) / heights(ax).sum(), counts / 400)


@pytest.mark.parametrize("objective", ["multi:softmax", "multi:softprob"])
def test_the_commonest_categories_have_a_probability_for_each_class(objective):
    learner = train(FRAME, classes_of(y, 3), 3, {"objective": objective})
    ax = plot.partial_dependence(learner, FRAME.iloc[:, ::-1], "town", max_points=3, ax=axes())
    assert texts(ax.get_xticklabels()) == ["Oslo", "Turku", "Ystad", "(missing)"]
    assert "top 3 of 4" in ax.get_title()
    for place, town in enumerate(["Oslo", "Turku", "Ystad", "unheard of"]):
        powers = np.exp(margins(learner, FRAME.assign(town=town)))
        expected = (powers / powers.sum(axis=1, keepdims=True)).mean(axis=0)
        np.testing.assert_allclose([line.get_ydata()[place] for line in ax.lines], expected, 1e-5)
    assert texts(ax.texts)[0] == f"{np.mean(FRAME.town == 'Oslo'):.0%}"
    assert texts(ax.get_legend().get_texts()) == ["class 0", "class 1", "class 2"]


@pytest.mark.parametrize("scale", ["value", "margin"])
@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_an_imported_model_on_sparse_data_agrees_with_xgboost(booster, scale):
    cells = np.where(X == 0, np.nan, X)
    params = {"booster": booster, "objective": "binary:logistic"}
    theirs = train_xgboost(cells, SIGNAL > 0, 3, params)
    data = gb.Dataset(scipy.sparse.csr_array(np.nan_to_num(cells)), missing=0)
    ax = plot.partial_dependence(
        gb.Learner.load(theirs.save_raw()), data, "f2", scale=scale, ax=axes()
    )
    grid, means = ax.lines[0].get_data()
    changed = (xgboost().DMatrix(with_column(cells, 2, value)) for value in [*grid, np.nan])
    expected = [theirs.predict(rows, output_margin=scale == "margin").mean() for rows in changed]
    np.testing.assert_allclose([*means, *ax.lines[1].get_ydata()], expected, atol=1e-6)


@pytest.mark.parametrize("feature", [0, 5])
def test_absent_cells_are_zeros_and_a_sample_keeps_base_margins(feature):
    cells = np.nan_to_num(X)
    data = gb.Dataset(
        scipy.sparse.csr_array(cells), SIGNAL, base_margin=np.full(200, 7), group=[200]
    )
    learner = gb.Learner.create().fit(data, 3)
    grid, means = plot.partial_dependence(learner, data, feature, ax=axes()).lines[0].get_data()
    changed = (with_column(cells, feature, value) for value in grid)
    expected = [learner.predict(rows, base_margin=np.full(200, 7)).mean() for rows in changed]
    assert 0 in grid
    np.testing.assert_allclose(means, expected, atol=1e-6)
    sampled = plot.partial_dependence(learner, data, feature, max_rows=100, ax=axes()).lines[0]
    assert 0 < np.abs(sampled.get_ydata() - means).max() < 0.3


def test_a_sample_is_of_rows_that_have_weight():
    learner, data = train(X, SIGNAL, 2), gb.Dataset(X, weight=np.arange(200) == 7)
    grid, means = (
        plot.partial_dependence(learner, data, 0, max_rows=3, ax=axes()).lines[0].get_data()
    )
    assert means.tolist() == [learner.predict(with_column(X, 0, value))[7] for value in grid]


def test_a_models_missing_marker_holds_for_arrays():
    cells = np.nan_to_num(X, nan=-999)
    ax = plot.partial_dependence(train(cells, SIGNAL, 2, missing=-999), cells, 0, ax=axes())
    assert ax.lines[0].get_xdata().min() == -2


def test_of_many_outputs_those_that_vary_most_are_drawn():
    learner = train(X, np.outer(SIGNAL, np.arange(12)), 1)
    legend = plot.partial_dependence(learner, X, 0, ax=axes()).get_legend()
    assert texts(legend.get_texts()) == [f"output {output}" for output in range(2, 12)]
    assert legend.get_title().get_text() == "10 of 12"
    ax = plot.partial_dependence(learner, X, 0, output=[1, 0], ax=axes())
    assert [np.ptp(line.get_ydata()) > 0 for line in ax.lines[:2]] == [True, False]


def test_dates_are_on_a_date_axis():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=40)})
    ax = plot.partial_dependence(train(days, np.arange(40), 1), days, "day", ax=axes())
    np.testing.assert_allclose(ax.lines[0].get_xdata(), dates.date2num(days.day), atol=1e-3)
    assert "Feb" in texts(ax.get_xticklabels())


def test_a_second_model_on_the_same_axes_is_in_view():
    ax = plot.partial_dependence(train(FRAME, y, 2), FRAME, "area", ax=axes())
    plot.partial_dependence(train(FRAME, y + 50, 2), FRAME, "area", ax=ax)
    low, high = ax.get_ylim()
    assert all(low < mean < high for line in ax.lines for mean in line.get_ydata())


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_column_that_is_nearly_all_one_value_is_still_varied(count):
    cells = np.append(np.zeros(2000), np.linspace(0.1, 1, 10))[:, None]
    ax = plot.partial_dependence(
        train(cells, cells[:, 0], 1), cells, 0, max_points=count, ax=axes()
    )
    grid = ax.lines[0].get_xdata()
    assert (grid[0], grid[-1], len(grid)) == (0, 1, count)


def test_refusals():
    learner = train(FRAME, y, 1)
    with pytest.raises(gb.ParameterError, match=r"'room'.*rooms"):
        plot.partial_dependence(learner, FRAME, "room")
    with pytest.raises(gb.ParameterError, match="'scale'"):
        plot.partial_dependence(learner, FRAME, 0, scale="leaf")
    with pytest.raises(gb.DataError, match="no value of 'town'"):
        plot.partial_dependence(learner, FRAME.assign(town="Riga"), "town")


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("params", "period"), [({}, 3), ({"booster": "linear"}, 10)], ids=str)
def test_wide_values_and_labels_with_an_offset_keep_their_digits(params, period, form):
    steps = np.arange(200) % 10
    cells = form(1.7e9 + steps[:, None])
    learner = train(cells, 1.7e9 + steps % period, 30, params)
    grid, means = plot.partial_dependence(learner, cells, 0, ax=axes()).lines[0].get_data()
    np.testing.assert_array_equal(grid - 1.7e9, np.arange(10))
    np.testing.assert_allclose(means - 1.7e9, np.arange(10) % period, atol=0.01)
