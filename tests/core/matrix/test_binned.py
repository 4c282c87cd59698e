import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.matrix.binned import binned
from support import assert_margins_match_xgboost, assert_same_trees, table, train, trees_of


def edges_of(column, max_bin=256, weight=None, **params):
    data = gb.Dataset(np.c_[column], weight=weight)
    return data.binned(keep_raw=True, max_bin=max_bin, **params).mappers.edges(0)


def masses(column, edges, weight=None):
    return np.bincount(np.searchsorted(edges, np.float32(column), side="right"), weight)


def thresholds(learner, feature):
    trees = trees_of(learner)
    return {
        at for tree in trees for at in tree.threshold[(tree.left >= 0) & (tree.feature == feature)]
    }


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.floats(width=32, allow_infinity=False),
    ),
    st.sampled_from([2, 5, 256]),
    st.sampled_from([np.asarray, scipy.sparse.csr_array]),
)
def test_each_stored_index_is_the_bin_that_holds_its_value(X, max_bin, form):
    bins = binned(gb.Dataset(form(X)), BinParameters(max_bin=max_bin), True, Context())
    columns, groups, _ = bins.layout
    stored = np.zeros((len(X), bins.layout.bins), bool)
    for group in groups:
        bin_indices = (
            bins.words[group["panel"], :, group["word"]].astype(np.int64) >> group["shift"]
        )
        stored[np.arange(len(X)), group["offset"] + (bin_indices & group["mask"])] = True
    stored[
        np.repeat(np.arange(len(bins.sparse_starts) - 1), np.diff(bins.sparse_starts)),
        bins.sparse_bins,
    ] = True
    for column in columns:
        values, edges = X[:, column["feature"]], bins.mappers.edges(column["feature"])
        bin_indices = np.where(
            np.isnan(values), 0, 1 + np.searchsorted(edges, values, side="right")
        )
        expected = (bin_indices[:, None] == np.arange(column["size"])) & (
            bin_indices != column["default_bin"]
        )[:, None]
        np.testing.assert_array_equal(stored[:, column["offset"] :][:, : column["size"]], expected)
        assert len(edges) + 1 == max(1, min(max_bin, len(set(values[~np.isnan(values)]))))


def test_few_values_each_get_a_bin():
    assert edges_of([3, 1, np.nan, 2, 2, -0.0, 0.0], 4).tolist() == [1, 2, 3]


def test_bins_hold_equal_weight_even_when_drawn_from_a_sample():
    column = np.sort(np.random.default_rng(0).lognormal(size=400_000))
    for weight in (None, np.linspace(0, 1, len(column))):
        found = masses(column, edges_of(column, 20, weight), weight)
        np.testing.assert_allclose(found / found.sum(), np.full(20, 0.05), rtol=0.06)


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest_to_others():
    column = np.r_[np.zeros(90_000), np.random.default_rng(0).normal(size=10_000)]
    found = np.sort(masses(column, edges_of(column, 101)))
    assert len(found) == 101
    assert found[-1] < 90_100
    assert 50 < found[0] <= found[-2] < 150


def test_min_data_in_bin():
    column = np.repeat(np.arange(7.0), [1, 1, 5, 2, 2, 4, 1])
    assert masses(column, edges_of(column, min_data_in_bin=3)).tolist() == [7, 4, 5]


def test_max_bin_by_feature():
    X, y = table(columns=3, levels=None, missing=0)
    learner = train(X, y, 30, {"max_bin_by_feature": [4, 1000, 2], "max_depth": 9})
    counts = [len(thresholds(learner, feature)) for feature in range(3)]
    assert (counts[0], counts[2]) == (3, 1)
    assert counts[1] > 256


def test_forced_edges_are_kept_within_max_bin():
    X, _ = table(columns=2, levels=None, missing=0)
    params = {"max_bin": 4, "forced_bins": {"b": [0.123, 1.5]}}
    learner = train(X, (X[:, 1] >= 0.123) + X[:, 1], 20, params, feature_names=["a", "b"])
    assert len(thresholds(learner, 1)) == 3
    assert set(np.float32([0.123, 1.5])) < thresholds(learner, 1)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("params", "rewrite"),
    [
        ({"use_missing": False}, np.nan_to_num),
        ({"zero_as_missing": True}, lambda X: np.where(X == 0, np.nan, X)),
    ],
)
def test_zeros_and_missing_values_can_be_made_alike(params, rewrite, form):
    (X, y), (probe, _) = table(levels=8), table(levels=8, seed=1)
    found, expected = train(form(X), y, 5, params), train(rewrite(X), y, 5)
    np.testing.assert_array_equal(found.predict(probe), expected.predict(rewrite(probe)))


def test_constant_features_are_dropped_but_keep_their_places():
    X, y = table(columns=3)
    padded = np.c_[np.full(len(y), 7), X[:, :2], np.full(len(y), np.nan), X[:, 2]]
    bins = binned(gb.Dataset(padded), BinParameters(), True, Context())
    assert bins.layout.columns["feature"].tolist() == [1, 2, 4]
    assert_margins_match_xgboost(padded, y, {})


def test_kept_values_can_be_binned_again():
    X, y = table(levels=None)
    again = gb.Dataset(X, y).binned(keep_raw=True, max_bin=4).binned(max_bin=64)
    assert_same_trees(gb.Learner.create(max_bin=64).fit(again, 3), train(X, y, 3, {"max_bin": 64}))


def test_the_text_dump():
    X = [[1, 5, 0], [2.5, 5, 2], [np.nan, 5, 1]]
    data = gb.Dataset(X, feature_names=list("abc"), feature_types=list("qqc"))
    assert data.dump_bins(rows=3).splitlines()[1:] == [
        "column 'a': edges [2.5]",
        "column 'b': constant, dropped",
        "column 'c': categories [0, 1, 2]",
        "row 0: 1 1 1",
        "row 1: 2 1 3",
        "row 2: 0 1 2",
    ]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_bin_by_feature": [4]}, "1 items for 6 features"),
        ({"max_bin_by_feature": [1] * 6}, ">= 2"),
        ({"forced_bins": {9: [1]}}, "feature 9"),
        ({"forced_bins": [1, 2]}, "must map features"),
        ({"forced_bins": {0: [1, 2]}, "max_bin": 2}, "more edges"),
        ({"forced_bins": {0: [np.nan]}}, "finite"),
        ({"zero_as_missing": True, "use_missing": False}, "cannot be combined"),
        ({"force_row_wise": True, "force_col_wise": True}, "at most one"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(gb.ParameterError, match=message):
        train(*table(50), 1, params)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("keep_raw", [False, True])
@pytest.mark.parametrize("params", [{}, {"max_bin": 700}], ids=str)
def test_binned_sets_train_and_score_as_raw_ones_do(params, keep_raw, form):
    (X, y), (other, truth) = table(levels=None), table(500, levels=None, seed=1)
    for values in (X, other):
        values[:, 4] = np.where(values[:, 4] > 1, values[:, 4], 0)
        values[:, 5] = np.floor(np.abs(values[:, 5]) * 3) % 7
    raw = [
        gb.Dataset(form(a), b, feature_types=list("qqqqqc")) for a, b in ((X, y), (other, truth))
    ]
    fixed = raw[0].binned(keep_raw=keep_raw, **params)
    valid = raw[1].binned(fixed, keep_raw=keep_raw)
    expected = gb.Learner.create(params, rate_drop=0.3).fit(raw[0], 8, evals={"v": raw[1]})
    found = gb.Learner.create(params, rate_drop=0.3).fit(fixed, 8, evals={"v": valid})
    assert_same_trees(expected, found)
    assert found.history == expected.history
    np.testing.assert_array_equal(found.predict(valid), expected.predict(other))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda data: gb.Learner.create(max_bin=16).fit(data, 1), "binned with max_bin=256"),
        (lambda data: gb.Learner.create(booster="linear").fit(data, 1), "keep_raw"),
        (lambda data: gb.Learner.create(tree_method="exact").fit(data, 1), "keep_raw"),
        (lambda data: gb.Learner.create(tree_method="approx").fit(data, 1), "keep_raw"),
        (lambda data: gb.Learner.create(linear_tree=True).fit(data, 2), "keep_raw"),
        (lambda data: train(*table(levels=None, seed=1)).predict(data), "not edges"),
        (lambda data: data.binned(gb.Dataset(*table(seed=1))), "keep_raw"),
        (lambda data: data.binned(keep_raw=True), "keep_raw"),
        (lambda data: data.binned(max_bin=9), "keep_raw"),
        (lambda data: data.binned({"max_bin": 9}), "another Dataset"),
        (lambda data: data.binned(max_bins=3), "Did you mean 'max_bin'"),
    ],
)
def test_what_bins_alone_cannot_do_is_refused(action, message):
    with pytest.raises(gb.GraftboostError, match=message):
        action(gb.Dataset(*table(levels=None)).binned())


@pytest.mark.parametrize("levels", [16, 17, 18, 32, 33, 100, 241, 255, 256, 257, 258])
def test_each_level_gets_its_own_bin(levels):
    column = np.r_[np.random.default_rng(0).permutation(3 * levels) % levels - 7.0, np.nan]
    bins = binned(gb.Dataset(np.c_[column]), BinParameters(max_bin=300), True, Context())
    np.testing.assert_array_equal(bins.words.ravel(), np.nan_to_num(column + 8))
