import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from support import assert_margins_match_xgboost, margins, table, train, trees_of
from support.naive_tree import naive_leaf

TYPES = ["q", "q", "c", "c", "c", "c"]


def categorical_table(rows=3000):
    X, y = table(rows)
    rng = np.random.default_rng(1)
    for column, count in {2: 3, 3: 12, 4: 150, 5: 400}.items():
        codes = rng.permutation(rows) % count
        y = y + 0.5 * rng.normal(size=count)[codes]
        X[:, column] = np.where(rng.random(rows) < 0.05, np.nan, codes)
    return X, y


def stump(codes, y, **params):
    params = {"max_depth": 1, "eta": 1, "lambda": 0, "base_score": 0, **params}
    return trees_of(train(np.c_[codes], y, 1, params, feature_types=["c"]))[0]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_cat_to_onehot": 1},
        {"max_cat_to_onehot": 12},
        {"max_cat_to_onehot": 1000},
        {"max_cat_threshold": 5, "alpha": 1, "max_delta_step": 0.6},
        {"min_child_weight": 10, "grow_policy": "lossguide", "max_leaves": 20},
        {"objective": "binary:logistic", "tree_method": "approx"},
        {"monotone_constraints": "(1,-1)"},
    ],
    ids=str,
)
def test_margins_equal_xgboosts(params):
    X, y = categorical_table()
    label = y > 0 if "objective" in params else y
    assert_margins_match_xgboost(X, label, params, feature_types=TYPES)


def test_vector_leaves_split_one_hot_as_xgboost_does():
    X, y = categorical_table()
    params = {"multi_strategy": "multi_output_tree", "max_cat_to_onehot": 1000}
    assert_margins_match_xgboost(X, np.c_[y, y * y], params, feature_types=TYPES)


def test_vector_leaves_find_a_partition_whose_outputs_cancel():
    codes = np.arange(600) % 20
    sign = np.where(codes % 3 == 0, 1.0, -1.0)
    tree = stump(codes, np.c_[sign, -sign], multi_strategy="multi_output_tree")
    np.testing.assert_allclose(np.abs(tree.value[1:]), 1)


def test_prediction_follows_the_category_sets():
    X, y = categorical_table()
    data = gb.Dataset(X, y, feature_types=TYPES)
    learner = gb.Learner.create(subsample=0.6).fit(data, 3)
    expected = [[naive_leaf(tree, row) for tree in trees_of(learner)] for row in X[:300]]
    np.testing.assert_array_equal(learner.predict(X[:300], output="leaf"), expected)
    np.testing.assert_array_equal(learner.predict(data), learner.predict(X))


@pytest.mark.parametrize("count", [30, 31, 32, 33, 63, 64, 65, 255, 256, 257])
def test_a_set_holds_the_categories_of_one_side_and_no_others(count):
    codes = np.arange(3 * count) % count
    tree = stump(codes, 1.0 * (codes % 3 == (count - 1) % 3), max_cat_threshold=count)
    is_high = np.arange(count) % 3 == (count - 1) % 3
    right_is_high = tree.value[tree.right[0], 0] > 0.5
    assert tree.right_categories(0).tolist() == np.flatnonzero(is_high == right_is_high).tolist()


@pytest.mark.parametrize("count", [5000, 65_535])
def test_thousands_of_levels(count):
    codes = np.arange(2 * count) % count
    y = np.random.default_rng(0).integers(2, size=count)[codes].astype(float)
    params = {"max_cat_threshold": count, "eta": 1, "lambda": 0, "max_depth": 1}
    learner = train(np.c_[codes], y, 1, params, feature_types=["c"])
    np.testing.assert_allclose(learner.predict(np.c_[codes]), y, atol=1e-4)


def test_too_many_levels_are_refused():
    frame = pd.DataFrame({"id": [f"row {index}" for index in range(65_536)]})
    with pytest.raises(gb.DataError, match="65536 categories in column 'id'"):
        train(frame, np.zeros(len(frame)))


@pytest.mark.parametrize("onehot", [1, 100])
def test_an_unseen_category_counts_as_missing(onehot):
    X, y = categorical_table()
    X[X[:, 3] == 5, 3] = 6
    learner = train(X, y, 20, {"max_cat_to_onehot": onehot}, feature_types=TYPES)
    X[:, 3] = np.nan
    expected = margins(learner, X)
    for unseen in (5, 12, 1e9, -1, 2.5, np.inf):
        X[:, 3] = unseen
        np.testing.assert_array_equal(margins(learner, X), expected)


def test_cat_smooth_keeps_rare_categories_with_the_rest():
    codes = np.repeat([0, 1, 2, 3, 4], [2, 50, 50, 50, 50])
    y = np.array([-30.0, -2, 0, 0, 0])[codes]
    assert stump(codes, y).right_categories(0).tolist() == [0]
    smoothed = stump(codes, y, cat_smooth=10)
    assert min(smoothed.cover[1:]) >= 50


def test_cat_l2_shrinks_the_leaves_of_a_partition():
    codes = np.arange(100) % 4
    y = np.where(codes < 2, -1.0, 1.0)
    np.testing.assert_allclose(stump(codes, y, cat_l2=50).value[1:, 0], [0.5, -0.5])
    one_hot = stump(codes, y, cat_l2=50, max_cat_to_onehot=5)
    np.testing.assert_allclose(one_hot.value[1:, 0], [1 / 3, -1], rtol=1e-6)


def test_min_data_per_group_spaces_the_candidates():
    codes = np.arange(100) % 10
    y = np.where(codes < 1, -5.0, codes / 100)
    assert stump(codes, y).cover[1:].tolist() == [90, 10]
    assert stump(codes, y, min_data_per_group=25).cover[1:].tolist() == [70, 30]


@pytest.mark.parametrize("rows", [2000, 30_000])
@pytest.mark.parametrize("cat_smooth", [0, 3])
@pytest.mark.parametrize("most", [2, 9, 64, 400])
def test_a_partition_is_the_best_run_from_either_end_of_many_levels(rows, most, cat_smooth):
    rng = np.random.default_rng(most)
    codes = np.int64(3000 * rng.random(rows) ** 2)
    y = np.float32(rng.normal(size=3000)[codes] + rng.normal(size=rows))
    sums, counts = np.bincount(codes, y), np.bincount(codes)
    levels = np.flatnonzero(counts >= max(1, cat_smooth))
    levels = levels[np.argsort(sums[levels] / (counts[levels] + cat_smooth))]
    longest = min(most - 1, (len(levels) + 1) // 2) if cat_smooth else most - 1
    gains = []
    for taken in (levels[:longest], levels[::-1][:longest]):
        total, count = np.cumsum(sums[taken]), np.cumsum(counts[taken])
        gains.append(total**2 / count + (sums.sum() - total) ** 2 / (rows - count))
    tree = stump(codes, y, max_cat_threshold=most, cat_smooth=cat_smooth)
    np.testing.assert_allclose(tree.gain[0], np.max(gains) - sums.sum() ** 2 / rows, rtol=1e-3)
    goes_right = np.isin(codes, tree.right_categories(0))
    means = [y[~goes_right].mean(), y[goes_right].mean()]
    np.testing.assert_allclose(tree.value[1:, 0], means, atol=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_empty_and_weightless_levels_take_their_places_in_the_order(seed):
    rng = np.random.default_rng(seed)
    most, sign = rng.integers(3, 30), rng.choice([-1, 1])
    filled = np.r_[rng.choice(99, 25, replace=False), 99]
    means = sign * rng.choice([-0.1, 0, 1], 26, p=[0.1, 0.4, 0.5]) * rng.uniform(1, 2, 26)
    codes, y = np.repeat(filled, 4), np.repeat(np.float32(means), 4)
    sums, counts = np.bincount(codes, y), np.bincount(codes)
    order = np.argsort(sums / np.maximum(1, counts), kind="stable")
    gains = []
    for taken in (order[: most - 1], order[::-1][: most - 1]):
        total, count = np.cumsum(sums[taken]), np.cumsum(counts[taken])
        total, count = total[count > 0], count[count > 0]
        gains.extend(total**2 / count + (sums.sum() - total) ** 2 / (len(y) - count))
    tree = stump(codes, y, max_cat_threshold=int(most))
    np.testing.assert_allclose(tree.gain[0], max(gains) - sums.sum() ** 2 / len(y), rtol=1e-5)
