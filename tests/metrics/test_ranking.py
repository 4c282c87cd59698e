import numpy as np
import pytest

import graftboost as gb
from graftboost.core.data.queries import Queries
from support.scoring import score, xgboost_score


def queries(grades, ties=False, count=60, longest=80):
    """Return predictions, labels and query sizes; some queries have no relevant row."""
    rng = np.random.default_rng(0)
    sizes = np.append([1, 1, 2, 3, 300], rng.integers(1, longest, count))
    y = rng.integers(grades, size=sizes.sum()) * (rng.random(sizes.sum()) < 0.6)
    y[:4] = 0, 1, 0, 0
    prediction = y + 2 * rng.normal(size=len(y))
    return (prediction.round() if ties else prediction).astype(np.float32), y, sizes


@pytest.mark.parametrize("name", ["ndcg", "map", "pre"])
@pytest.mark.parametrize("suffix", ["", "-", "@1", "@5", "@5-", "@1000"])
@pytest.mark.parametrize("ties", [False, True])
def test_matches_xgboost(name, suffix, ties):
    prediction, y, sizes = queries(5 if name == "ndcg" else 2, ties)
    cases = [{}, {"group": sizes}]
    if name != "ndcg" or suffix.endswith("-"):  # See the test of weights below.
        cases.append({"group": sizes, "weight": np.linspace(0, 3, len(sizes))})
    for fields in cases:
        expected = xgboost_score(name + suffix, prediction, y, **fields)
        assert score(name + suffix, prediction, y, **fields) == pytest.approx(expected, abs=1e-9)


def test_linear_gain_matches_xgboost():
    prediction, y, sizes = queries(5)
    arguments = ("ndcg@10", prediction, y * 12.5, {"ndcg_exp_gain": False})
    expected = xgboost_score(*arguments, group=sizes)
    assert score(*arguments, group=sizes) == pytest.approx(expected, abs=1e-9)


def test_a_query_without_relevant_rows_counts_by_its_weight():
    # XGBoost adds 1 for such a query, whatever its weight, and then divides by the weights.
    found = score("ndcg", [2, 1, 2, 1], [0, 1, 0, 0], group=[2, 2], weight=[1, 3])
    assert found == pytest.approx((1 / np.log2(3) + 3) / 4)


@pytest.mark.parametrize("name", ["ndcg@5", "map@5-", "pre@5", "auc", "aucpr"])
def test_threads_do_not_change_a_bit(name):
    prediction, y, sizes = queries(2, count=3000)
    data = gb.Dataset(np.zeros((len(y), 1)), y, group=sizes, base_margin=prediction)
    learners = [gb.Learner.create(eval_metric=name, nthread=threads) for threads in (1, 2, 5)]
    scores = {learner.fit(data, 0).evaluate({"": data})[""][name] for learner in learners}
    assert scores == {score(name, prediction, y, group=sizes)}


def test_queries_are_ordered_as_by_a_stable_sort():
    sizes = [1, 2, 127, 128, 129, 256, 257, 700, 5000]
    choices = [-np.inf, -3e38, -1.5, -1e-45, -0.0, 0.0, 1e-45, 1.5, 1.5000001, np.inf]
    values = np.random.default_rng(0).choice(np.array(choices, np.float32), sum(sizes))
    found = Queries.of(gb.Dataset(np.zeros((len(values), 1)), values > 0, group=sizes).targets)
    order = found.map_ranked(found.scores(values), 1, lambda *_: None)
    lists = np.split(values, np.cumsum(sizes)[:-1])
    expected = np.concatenate([np.argsort(-part, kind="stable") for part in lists])
    np.testing.assert_array_equal(order, expected)


@pytest.mark.parametrize("ratio", [0, 0.0001, 0.15, 0.29, 0.7, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_ams_matches_xgboost(ratio, weighted):
    prediction, y, _ = queries(2, ties=ratio in (0, 1))
    weight = np.linspace(0, 0.2, 100) if weighted else None
    arguments = (f"ams@{ratio}", prediction[:100], y[:100])
    expected = xgboost_score(*arguments, weight=weight)
    assert score(*arguments, weight=weight) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "name", ["ndcg@", "ndcg@0", "ndcg@2.5", "map@-1", "pre@k", "ndcg@5--", "ams@2", "ams-", "auc@3"]
)
def test_bad_suffixes_are_refused(name):
    with pytest.raises(gb.ParameterError):
        gb.Learner.create(eval_metric=name)


@pytest.mark.parametrize(
    ("name", "prediction", "y", "message"),
    [
        ("ndcg", [1, 2], [0, 32], "0 to 31"),
        ("ndcg", [1, 2], [0, -1], "negative"),
        ("map", [1, 2], [0, 2], "0 or 1"),
        ("pre@1", [1, 2], [0, 0.5], "0 or 1"),
        ("ams@0.5", [1, 2], [0, 2], "0 to 1"),
        ("ams@0.5", np.eye(2), [0, 1], "one prediction"),
        ("ams@0.5", [1, np.nan], [0, 1], "NaN"),
        ("ndcg", np.eye(2), [0, 1], "one score"),
        ("map", [1, np.nan], [0, 1], "NaN"),
    ],
)
def test_bad_input_is_named(name, prediction, y, message):
    with pytest.raises(gb.DataError, match=message):
        score(name, prediction, y)
