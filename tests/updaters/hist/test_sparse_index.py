"""The index from which sparse columns are split."""

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.bins import sample
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.matrix import layout
from graftboost.core.matrix.binned import binned
from graftboost.updaters.hist.cpu import group_copies, sparse_index
from support import assert_same_trees, train, trees_of

ROWS, CATEGORICAL, MOSTLY_MISSING = 20_000, 3, 11


@pytest.fixture(scope="module")
def thin():
    """Thin columns of every kind, ever rarer; then indicators that conflict in a few rows."""
    rng = np.random.default_rng(0)
    X = rng.integers(-40, 400, (ROWS, 150)) * (rng.random((ROWS, 150)) < 0.5 / np.arange(5, 155))
    X = X.astype(np.float32)
    X[:, CATEGORICAL] = np.abs(X[:, CATEGORICAL]) % 9
    X[:, ::5][rng.random((ROWS, 30)) < 0.01] = np.nan
    X[X[:, MOSTLY_MISSING] == 0, MOSTLY_MISSING] = np.nan
    groups = [np.eye(count, dtype=np.float32)[rng.integers(count, size=ROWS)] for count in (20, 30)]
    for group in groups:
        group[rng.integers(ROWS, size=5), rng.integers(20, size=5)] = 2
    effects = np.hstack([np.sin(np.nan_to_num(X, nan=70) / 60) + (X == 4), *groups])
    types = ["c" if column == CATEGORICAL else "q" for column in range(effects.shape[1])]
    return np.hstack([X, *groups]), effects @ rng.normal(size=effects.shape[1]), types


@pytest.mark.parametrize("cell_bits", [32, 18])
@pytest.mark.parametrize("block_starts", [[0, ROWS], [0, 1, 4096, 4096 + 8191, ROWS]], ids=len)
def test_the_index_holds_each_sparse_bin_in_its_bucket(thin, block_starts, cell_bits, monkeypatch):
    monkeypatch.setattr(sparse_index, "_CELL_BITS", cell_bits)
    bins = binned(gb.Dataset(thin[0]), BinParameters(), False, Context())
    index = sparse_index.index_sparse_bins(bins, np.array(block_starts), None, 2)
    assert index.cells.max() < 2**cell_bits
    sizes, row_bits = np.diff(index.starts).ravel(), index.row_bits[0]
    blocks, buckets = np.divmod(np.repeat(np.arange(len(sizes)), sizes), len(index.first_bins))
    rows = np.take(block_starts, blocks) + index.cells % 2**row_bits
    own_bins = index.first_bins[buckets] + (index.cells >> row_bits)
    np.testing.assert_array_equal(np.searchsorted(index.first_bins, own_bins, "right") - 1, buckets)
    order = np.lexsort((own_bins, rows))
    np.testing.assert_array_equal(own_bins[order], bins.sparse_bins)
    np.testing.assert_array_equal(rows[order], np.arange(ROWS).repeat(np.diff(bins.sparse_starts)))


@pytest.mark.parametrize(
    "patches",
    [
        [],
        [(sparse_index, "_CELL_BITS", 18)],  # Columns span buckets.
        [(sparse_index, "_CELLS_PER_BUCKET", 3000)],  # Buckets span columns.
        [(group_copies, "_LEAST_GROUPS", 1), (group_copies, "_AFFORDABLE_BYTES", 0)],
    ],
    ids=["usual", "small buckets", "large buckets", "groups not copied"],
)
@pytest.mark.parametrize("params", [{"nthread": 1}, {"subsample": 0.5, "nthread": 2}], ids=str)
def test_the_trees_are_those_of_dense_storage(thin, params, patches, monkeypatch):
    (X, y, types), params = thin, {**params, "max_depth": 14}
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 4096)  # So that conflicts go unseen at first
    with monkeypatch.context() as dense:
        dense.setattr(layout, "_MOST_NON_DEFAULT_FOR_BUNDLING", -1)
        expected = train(X, y, 4, params, feature_types=types)
    for patch in patches:
        monkeypatch.setattr(*patch)
    data = gb.Dataset(X, y, feature_types=types)
    used = np.concatenate([tree.feature[tree.left >= 0] for tree in trees_of(expected)])
    for enable_bundle in (True, False):
        learner = gb.Learner.create(params, enable_bundle=enable_bundle).fit(data, 4)
        assert_same_trees(expected, learner)
        columns = binned(data, BinParameters(), enable_bundle, learner.context).layout.columns
        split = columns[np.isin(columns["feature"], used) & (columns["has_sparse"] == 1)]
        assert (split["group"] != layout.NO_GROUP).any() if enable_bundle else len(split) > 50
    assert {CATEGORICAL, MOSTLY_MISSING} <= set(split["feature"])
