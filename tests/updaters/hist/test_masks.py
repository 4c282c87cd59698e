"""Large nodes keep their rows as bits, and must have the rows that a walk down the tree gives."""

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.compute import simd
from graftboost.core.compute.jit import kernel
from graftboost.updaters.hist.cpu import engine, group_copies, masks
from support import margins, trees_of


@kernel
def has_masks():
    return simd.permutes_quickly()


@kernel
def list_mask(mask, total, first_row, skipped, target):
    masks.list_mask(mask, total, first_row, skipped, target)


@kernel
def split_mask(mask, cells, members, lefts, rights):
    return masks.split_mask(mask, cells, members, lefts, rights)


def as_bits(flags, dtype=np.int64):
    return np.packbits(flags, bitorder="little").view(dtype)


@pytest.mark.parametrize("share", [0.004, 0.05, 0.2, 0.9, 1])
def test_any_stretch_of_a_mask_is_listed_and_nothing_past_it_is_written(share):
    rng = np.random.default_rng(0)
    flags = rng.random(64 * 40) < share
    rows = 1000 + np.flatnonzero(flags)
    for start, stop in [(0, len(rows)), *np.sort(rng.integers(len(rows) + 1, size=(100, 2)))]:
        room = np.zeros(stop - start + 16, np.uint32)
        list_mask(as_bits(flags), len(rows), 1000, int(start), room[:-16])
        np.testing.assert_array_equal(room, np.r_[rows[start:stop], [0] * 16])


def test_a_mask_is_split_by_any_set_of_bytes():
    if not has_masks():
        pytest.skip("masks need AVX2")
    rng = np.random.default_rng(0)
    cells, flags = rng.integers(256, size=64 * 90, dtype=np.uint8), rng.random(64 * 90) < 0.8
    goes_left, (lefts, rights) = rng.random(256) < 0.5, np.empty((2, 90), np.int64)
    kept = split_mask(as_bits(flags), cells, as_bits(goes_left, np.uint32), lefts, rights)
    assert kept == np.count_nonzero(flags & goes_left[cells])
    np.testing.assert_array_equal(lefts, as_bits(flags & goes_left[cells]))
    np.testing.assert_array_equal(rights, as_bits(flags & ~goes_left[cells]))


@pytest.mark.parametrize("rows", [5, 63, 64, 65, 4097, 20_011])
@pytest.mark.parametrize("copied_groups", [2, 12])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 9},
        {"max_depth": 9, "subsample": 0.5},
        {"max_depth": 0, "grow_policy": "lossguide", "max_leaves": 6},  # Large splits are dropped.
    ],
    ids=str,
)
def test_every_row_ends_in_the_leaf_that_predicts_it(rows, copied_groups, params, monkeypatch):
    rng = np.random.default_rng(rows)
    X = rng.integers(200, size=(rows, 8)).astype(np.float32)
    y = np.float32((X > 170) @ rng.normal(size=8) + (X[:, 0] > 90) * (X[:, 7] > 90))
    X[rng.random(X.shape) < 0.05] = np.nan
    monkeypatch.setattr(group_copies, "_LEAST_GROUPS", copied_groups)
    monkeypatch.setattr(group_copies, "_AFFORDABLE_BYTES", 0)
    monkeypatch.setattr(engine, "_useful_threads", lambda *given: 3)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(params, eta=1, base_score=0, reg_lambda=0).fit(data, 1)
    if "subsample" not in params:
        leaves, (tree,) = learner.predict(X, output="leaf")[:, 0], trees_of(learner)
        is_leaf, count = tree.left < 0, tree.num_nodes
        np.testing.assert_array_equal(
            tree.cover[is_leaf], np.bincount(leaves, None, count)[is_leaf]
        )
        sums = np.bincount(leaves, y, count)[is_leaf]
        np.testing.assert_allclose(tree.value[is_leaf, 0], sums / tree.cover[is_leaf], atol=1e-4)
    learner.fit(data, 3)
    np.testing.assert_allclose(margins(learner, data), margins(learner, X), atol=1e-5)
