"""The public bins, against the reference grower's plain NumPy."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.matrix.binned import binned
from graftboost.extend import LEAF, BinParameters, Bins, FittedTree, TreeUpdater
from graftboost.updaters.hist import reference
from support import table
from support.shards import on_shards, shard_of
from support.tree_problems import random_problem

BIN_PARAMETERS = attrs.fields_dict(BinParameters).keys()


def problem(seed):
    rng = np.random.default_rng(seed)
    data, params = random_problem(rng, [1, 70, 600, 5000][seed % 4], [1, 9, 40][seed % 3])
    return rng, data, {name: params[name] for name in params.keys() & BIN_PARAMETERS}


@pytest.mark.parametrize("seed", range(24))
def test_columns_histograms_and_partitions(seed):
    rng, data, params = problem(seed)
    binning = BinParameters(**params)
    bins = Bins(data, binning, Context())
    expected, _ = reference.bin_features(data, binned(data, binning, True, Context()).mappers)
    pairs = rng.normal(size=(data.num_rows, 2)).astype(np.float32)
    rows = np.flatnonzero(rng.random(data.num_rows) < 0.6)
    features = rng.integers(data.num_features, size=5)
    some, whole = bins.histogram(pairs, rows, features), bins.histogram(pairs)
    for feature, histogram in zip(features, some, strict=True):
        column = expected[:, feature]
        np.testing.assert_array_equal(bins.column(feature), column)
        for found, kept in ((histogram, rows), (whole[feature], slice(None))):
            sums = [np.bincount(column[kept], values, len(found)) for values in pairs[kept].T]
            np.testing.assert_allclose(found.T, sums, atol=1e-9)
        goes_left = rng.random(bins.sizes[feature]) < 0.5
        left, right = bins.partition(rows, feature, goes_left)
        np.testing.assert_array_equal(left, rows[goes_left[column[rows]]])
        np.testing.assert_array_equal(right, np.setdiff1d(rows, left))


@pytest.mark.parametrize("seed", range(24))
def test_a_tree_sends_rows_where_the_partition_does(seed):
    rng, data, params = problem(seed)

    @attrs.frozen
    class RandomStump(TreeUpdater):
        binning: BinParameters = attrs.Factory(BinParameters)

        def update(self, earlier, request):
            bins = Bins(request.data, self.binning, request.context)
            feature = rng.integers(data.num_features)
            goes_left = rng.random(bins.sizes[feature]) < 0.5
            if not bins.is_categorical[feature]:
                goes_left[1:] = np.sort(goes_left[1:])[::-1]
            tree = bins.tree(
                left=[1, LEAF, LEAF],
                right=[2, LEAF, LEAF],
                feature=[feature, None, None],
                goes_left=[goes_left, None, None],
                value=[[0], [0], [0]],
                gain=[1, 0, 0],
                cover=[2, 1, 1],
            )
            left, _ = bins.partition(None, feature, goes_left)
            np.testing.assert_array_equal(np.flatnonzero(request.find_leaves(tree) == 1), left)
            return FittedTree(tree)

    learner = gb.Learner.create(updater=RandomStump(BinParameters(**params)))
    assert learner.fit(data.with_fields(feature_weights=None), 8).num_rounds == 8


def test_threads_do_not_change_a_histogram():
    X, y = table(70_000, 3)
    data, pairs = gb.Dataset(X, y), np.c_[y, np.exp(5 * y)]
    one, three = (Bins(data, BinParameters(), Context(threads=n)).histogram(pairs) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_workers_and_batches_do_not_change_a_histogram():
    X, y = table(900, 3)
    data, pairs = gb.Dataset(X, y), np.c_[y, np.exp(y)]

    def histogram(data, rows=slice(None)):
        return Bins(data, BinParameters(), Context()).histogram(pairs[rows])

    batches = gb.Dataset.from_batches([(X[:200], y[:200]), (X[200:], y[200:])])
    others = on_shards(2, [0, 9, 500, 900], lambda it: histogram(shard_of(data, it), it.numbers()))
    for other in [histogram(batches), *others]:
        np.testing.assert_array_equal(other, histogram(data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bins: bins.histogram(np.ones((49, 2))), "'pairs' must be"),
        (lambda bins: bins.histogram(np.full((50, 2), np.nan)), "NaN"),
        (lambda bins: bins.histogram(np.ones((50, 2)), [0, 50]), "Rows must be"),
        (lambda bins: bins.histogram(np.ones((50, 2)), [-1, 3]), "Rows must be"),
        (lambda bins: bins.histogram(np.ones((50, 2)), [1, 99, 2]), "rising"),
        (lambda bins: bins.histogram(np.ones((50, 2)), np.ones(50, bool)), "flatnonzero"),
        (lambda bins: bins.histogram(np.ones((50, 2)), None, [6]), "Features must be"),
        (lambda bins: bins.column(-1), "Features must be"),
        (lambda bins: bins.edges(0.5), "Features must be"),
        (lambda bins: bins.partition(None, 0, [True]), "a boolean for each"),
        (lambda bins: bins.column(0).fill(200), "read-only"),
        (lambda bins: bins.tree(left=[1], feature=[0], goes_left=[np.arange(99) == 5]), "a lower"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((gb.GraftboostError, ValueError), match=message):
        call(Bins(gb.Dataset(*table(50)), BinParameters(), Context()))
