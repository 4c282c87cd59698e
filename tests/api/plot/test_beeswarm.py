import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost import plot
from graftboost.plot import beeswarm
from support import classes_of, table, train, train_xgboost, xgboost
from support.drawings import axes, homes, texts

X, y = table(200)


def swarms(ax):
    """Return each feature's dots, from the top down."""
    return dict(zip(texts(ax.get_yticklabels()), ax.collections, strict=True))


def across(dots):
    return np.sort(dots.get_offsets()[:, 0])


@pytest.mark.parametrize(
    ("label", "params", "output"),
    [
        (y, {"booster": "dart", "rate_drop": 0.5}, 0),
        (y, {"booster": "gblinear"}, 0),
        (classes_of(y, 3), {"num_class": 3}, 2),
    ],
)
def test_dots_are_at_xgboosts_shap_values(label, params, output):
    booster = train_xgboost(X, label, 4, params)
    values = booster.predict(xgboost().DMatrix(X), pred_contribs=True).reshape(200, -1, 7)
    values = values[:, output, :-1]
    learner = gb.Learner.load(booster.save_raw())
    drawn = swarms(plot.shap_summary(learner, X, output=output, max_features=4, ax=axes()))
    assert list(drawn) == [f"f{at}" for at in np.argsort(-np.abs(values).mean(axis=0))[:4]]
    for row, (name, dots) in enumerate(drawn.items()):
        np.testing.assert_allclose(across(dots), np.sort(values[:, int(name[1])]), atol=1e-5)
        assert np.abs(dots.get_offsets()[:, 1] - row).max() < 0.5
        assert len(np.unique(dots.get_offsets(), axis=0)) == 200


def test_colours_follow_each_dots_own_value():
    # Under a falling line, a dot's place tells its value, and a missing one is at zero.
    values = np.append(np.linspace(1, 2, 50), [np.nan] * 5)[:, None]
    learner = train(values, -np.nan_to_num(values[:, 0]), 20, {"booster": "linear"})
    (dots,) = swarms(plot.shap_summary(learner, values, ax=axes())).values()
    red, green, blue, _ = dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 0])].T
    assert (np.diff(red[:50]) <= 0).all()
    assert (red[0] > blue[0], red[49] < blue[49]) == (True, True)
    assert ((red == green) & (green == blue)).tolist() == [False] * 50 + [True] * 5


def test_frames_are_matched_by_name_and_categories_have_one_colour():
    frame, target = homes()
    learner = train(frame, target, 3)
    ax = plot.shap_summary(learner, frame[["town", "area", "rooms"]], ax=axes())
    np.testing.assert_array_equal(across(swarms(ax)["town"]), np.sort(learner.explain(frame)[:, 2]))
    counts = np.unique(swarms(ax)["town"].get_facecolors(), axis=0, return_counts=True)[1]
    assert sorted(counts) == [frame.town.isna().sum(), frame.town.notna().sum()]
    assert texts(ax.get_legend().get_texts()) == ["categorical", "missing"]


def test_sparse_data_in_blocks_gives_the_same_picture(monkeypatch):
    dense = np.nan_to_num(X)
    learner = train(dense, y, 3)
    whole = swarms(plot.shap_summary(learner, dense, max_rows=50, ax=axes()))
    monkeypatch.setattr(beeswarm, "_BLOCK_CELLS", 100)
    parts = swarms(
        plot.shap_summary(learner, scipy.sparse.csc_array(dense), max_rows=50, ax=axes())
    )
    assert list(parts) == list(whole)
    for name, dots in parts.items():
        assert len(dots.get_offsets()) == 50
        np.testing.assert_array_equal(dots.get_offsets(), whole[name].get_offsets())
        np.testing.assert_array_equal(dots.get_facecolors(), whole[name].get_facecolors())


def test_one_row_with_constant_missing_and_infinite_cells():
    row = np.array([[np.inf, np.nan, 0, 0, 0, 0]])
    drawn = swarms(plot.shap_summary(train(X, y, 0), row, ax=axes()))
    assert [across(dots).tolist() for dots in drawn.values()] == [[0]] * 6


def test_refusals():
    learner = train(X, y, 1)
    with pytest.raises(gb.ParameterError, match="from 0 to 0; got 1"):
        plot.shap_summary(learner, X, output=1)
    with pytest.raises(gb.DataError, match="no rows"):
        plot.shap_summary(learner, X[:0])
    with pytest.raises(gb.DataError, match="5 columns"):
        plot.shap_summary(learner, X[:, :5])
