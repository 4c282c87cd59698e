"""The vector predictor and the few-rows path, on random trees, against a naive walk."""

import numpy as np
import pytest

import graftboost as gb
from graftboost.boosters.predictor import prediction
from graftboost.boosters.predictor.few_rows import few_rows_of
from graftboost.boosters.predictor.packing import pack
from graftboost.boosters.predictor.vector_packing import pack_vectors
from graftboost.boosters.predictor.vector_prediction import add_vectors, is_faster
from graftboost.core.data.features import DenseFeatures
from graftboost.core.model.tree import LEAF, Member, Tree
from support import table, train
from support.naive_tree import naive_leaf

FEATURES, OUTPUTS, CATEGORIES = 5, 3, 70
THRESHOLDS = np.float32([*np.linspace(-3, 3, 601), -np.inf, np.inf, 1e-45])
ODD_VALUES = np.float32([np.nan, np.nan, 0, -0.0, -0.5, 2.5, 1e12, -np.inf, np.inf])


def random_tree(rng, leaves, outputs, share_categorical, is_chain=False):
    """Any feature may be split both as a number and as a category."""
    left, open_leaves = np.full(2 * leaves - 1, LEAF), [0]
    for child in range(1, len(left), 2):
        left[
            open_leaves.pop(
                -rng.integers(1, 2 + (child > 1)) if is_chain else rng.integers(len(open_leaves))
            )
        ] = child
        open_leaves += [child, child + 1]
    words = (
        (left != LEAF) * (rng.random(len(left)) < share_categorical) * rng.integers(1, 4, len(left))
    )
    return Tree(
        left=left,
        right=np.where(left == LEAF, LEAF, left + 1),
        feature=rng.integers(FEATURES, size=len(left)) * (rng.random(len(left)) < 0.5),
        threshold=rng.choice(THRESHOLDS, len(left)),
        default_left=rng.random(len(left)) < 0.5,
        zero_is_missing=(rng.random(len(left)) < 0.2) & (words == 0),
        category_starts=np.append(0, np.cumsum(words)),
        category_words=rng.integers(2**32, size=words.sum()) * (rng.random(words.sum()) < 0.8),
        value=rng.normal(size=(len(left), outputs)),
        gain=np.zeros(len(left)),
        cover=np.ones(len(left)),
    )


def random_rows(rng, count):
    kinds = [THRESHOLDS, np.nextafter(THRESHOLDS, -np.inf), np.arange(CATEGORIES), ODD_VALUES]
    cells = [rng.choice(values, (count, FEATURES)) for values in kinds]
    return np.choose(rng.integers(len(kinds), size=(count, FEATURES)), cells).astype(np.float32)


def naive_margin(members, rows):
    margin = np.zeros((len(rows), OUTPUTS), np.float32)
    for member in members:
        margin[:, member.outputs] += member.values[[naive_leaf(member.tree, row) for row in rows]]
    return margin


@pytest.mark.parametrize("share_categorical", [0, 0.4, 1])
@pytest.mark.parametrize("rows", [1, 256, 600])
def test_every_predictor_equals_a_naive_walk(share_categorical, rows):
    rng = np.random.default_rng(rows)
    sizes = [1, 256, 2, 256, 1, 1, 37, 256, 255, 256, 256, 1]
    members = [
        Member(
            random_tree(rng, size, 1 + index % 2, share_categorical, is_chain=index == 3),
            first_output=int(rng.integers(2)),
            weight=0.7,
        )
        for index, size in enumerate(sizes)
    ]
    X, trees = random_rows(rng, rows), pack(members, FEATURES, OUTPUTS)
    expected = naive_margin(members, X)
    by_vectors, by_walking = np.zeros_like(expected), np.zeros_like(expected)
    add_vectors(pack_vectors(trees), DenseFeatures(X), by_vectors, threads=2)
    prediction.add_trees(trees, DenseFeatures(X), by_walking, threads=2)
    by_row = few_rows_of(trees, np.zeros(OUTPUTS, np.float32)).margins(X)
    for found in (by_vectors, by_walking, by_row):
        np.testing.assert_array_equal(found, expected)


def test_trees_without_splits():
    rng = np.random.default_rng(0)
    members = [Member(random_tree(rng, 1, OUTPUTS, 0), 0) for _ in range(3)]
    X, margin = random_rows(rng, 5), np.zeros((5, OUTPUTS), np.float32)
    add_vectors(pack_vectors(pack(members, FEATURES, OUTPUTS)), DenseFeatures(X), margin, 1)
    np.testing.assert_array_equal(margin, naive_margin(members, X))


def test_a_tree_whose_leaves_overflow_a_byte_is_left_to_walking():
    tree = random_tree(np.random.default_rng(0), 257, 1, 0)
    assert pack_vectors(pack([Member(tree, 0)], FEATURES, 1)) is None


def test_one_row_is_not_worth_a_whole_vector():
    rng = np.random.default_rng(0)
    trees = pack([Member(random_tree(rng, 64, 1, 0), 0) for _ in range(50)], FEATURES, 1)
    assert is_faster(pack_vectors(trees), trees, 10_000)
    assert not is_faster(pack_vectors(trees), trees, 1)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_batch_equals_its_parts(offset, monkeypatch):
    """With the offset, the first column and the labels need float64."""
    X, y = table(3000)
    X, y = X.astype(np.float64), y.astype(np.float64) + offset
    X[:, 0] += offset
    learner, calls = train(X, y, 30, {"max_depth": 5}), []
    monkeypatch.setattr(prediction, "is_faster", lambda *_: calls.append(1) or True)
    for rows in (X, X.astype(np.float32), X):
        parts = [learner.predict(gb.Dataset(part)) for part in np.split(rows, 30)]
        np.testing.assert_array_equal(learner.predict(rows), np.concatenate(parts))
    assert len(calls) == 3


def test_few_rows_of_linear_leaves_equal_a_batch():
    X, y = table()
    learner = train(X, y, 3, {"linear_tree": True})
    quick = learner.components.booster.few_rows(learner.snapshot().model, learner.intercept)
    np.testing.assert_array_equal(quick.margins(X[:70])[:, 0], learner.predict(gb.Dataset(X[:70])))
