import itertools
import json

import numpy as np
import pytest

import graftboost as gb
import support
from graftboost.core.base.context import Context
from graftboost.extend import GradientRequest

OBJECTIVES = ["rank:ndcg", "rank:map", "rank:pairwise"]
MEAN = {"lambdarank_pair_method": "mean"}
UNBIASED = {"lambdarank_unbiased": True}
PAIRS = "lambdarank_num_pair_per_sample"


def queries(objective="rank:ndcg", count=40, longest=60, seed=0):
    """Return features, labels that the objective takes, and query sizes from 1 up."""
    sizes = np.random.default_rng(seed).integers(1, longest, count)
    sizes[:2] = 1, 5
    X, signal = support.table(sizes.sum(), seed=seed)
    y = support.classes_of(signal, 5)
    y[1:6] = 0  # A query without a relevant row.
    return X, y // 3 if objective == "rank:map" else y, sizes


def gradients(objective, score, y, sizes, **params):
    data = gb.Dataset(np.zeros((len(y), 1)), y, group=sizes)
    return np.array(gb.registry.objectives.get(objective)(**params).gradients(score, data.targets))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {PAIRS: 3},
        {PAIRS: 1000},
        {"lambdarank_normalization": False},
        {"lambdarank_score_normalization": False},
        UNBIASED,
        {**UNBIASED, "lambdarank_bias_norm": 0.5, PAIRS: 8},
        {**UNBIASED, "lambdarank_bias_norm": 2, "lambdarank_score_normalization": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_margins_match_xgboost(objective, options, weighted):
    X, y, sizes = queries(objective)
    weight = np.random.default_rng(1).uniform(0.2, 3, len(sizes)) if weighted else None
    params = {"objective": objective, "max_depth": 3, **options}
    learner, reference = support.assert_margins_match_xgboost(
        X, y, params, group=sizes, weight=weight
    )
    assert np.ptp(support.margins(learner, X)) > 0.3
    if "lambdarank_unbiased" in options:
        theirs = json.loads(reference.save_config())["learner"]["objective"]
        np.testing.assert_allclose(learner.objective_state["clicked_bias"], theirs["ti+"], 1e-4)
        np.testing.assert_allclose(learner.objective_state["unclicked_bias"], theirs["tj-"], 1e-4)
    else:
        assert learner.objective_state == {}


def test_linear_gain_matches_xgboost():
    X, y, sizes = queries()
    params = {"objective": "rank:ndcg", "max_depth": 3, "ndcg_exp_gain": False}
    support.assert_margins_match_xgboost(X, y * 10.5, params, group=sizes)


def test_ungrouped_rows_are_one_query_as_in_xgboost():
    X, y, _ = queries()
    support.assert_margins_match_xgboost(X, y, {"objective": "rank:pairwise", "max_depth": 3})


def swap_change(objective, labels, first, second):
    """Measure the whole list before and after a swap."""

    def measure(ranked):
        ranks = np.arange(1, len(ranked) + 1)
        if objective == "rank:map":
            return (ranked * np.cumsum(ranked) / ranks).sum() / ranked.sum()
        gains = 2.0**ranked - 1
        return (gains / np.log2(ranks + 1)).sum() / (-np.sort(-gains) / np.log2(ranks + 1)).sum()

    swapped = labels.copy()
    swapped[[first, second]] = labels[[second, first]]
    return 1.0 if objective == "rank:pairwise" else abs(measure(labels) - measure(swapped))


def naive_gradients(objective, score, y, times=lambda first, second: 1):
    order = np.argsort(-score, kind="stable")
    result = np.zeros((2, len(y)))
    for (high, better), (low, worse) in itertools.permutations(enumerate(order), 2):
        if y[better] > y[worse]:
            gap = float(score[better]) - float(score[worse])
            stake = swap_change(objective, y[order], high, low) / (abs(gap) + 0.01)
            stake *= times(better, worse)
            wrong = np.exp(-np.logaddexp(0, gap))
            result[0, [better, worse]] += -wrong * stake, wrong * stake
            result[1, [better, worse]] += 2 * wrong * (1 - wrong) * stake
    return result


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("spread", [0, 1000])
def test_gradients_match_swapping_every_pair(objective, spread):
    rng = np.random.default_rng(0)
    y = rng.integers(2 if objective == "rank:map" else 4, size=25)
    score = (rng.normal(size=25).round(1) + spread * rng.integers(4, size=25)).astype(np.float32)
    found = gradients(objective, score, y, [25], lambdarank_normalization=False)
    np.testing.assert_allclose(found, naive_gradients(objective, score, y), 1e-5, 1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_drawn_pairs_average_to_their_expectation(objective):
    rng = np.random.default_rng(0)
    y = rng.integers(2 if objective == "rank:map" else 4, size=12)
    score = rng.permutation(12).astype(np.float32) / 4

    def chance(*rows):
        return sum(1 / (y != y[row]).sum() for row in rows)

    expected = naive_gradients(objective, score, y, chance)
    found = gradients(objective, score, y, [12], **MEAN, **{PAIRS: 65_000})
    np.testing.assert_allclose(found, expected, atol=0.01 * abs(expected).max())
    options = {**MEAN, PAIRS: 65_000, "lambdarank_normalization": False}
    np.testing.assert_allclose(
        gradients(objective, score, y, [12], **options), found * 65_000, 1e-5
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("options", [{}, {**UNBIASED, PAIRS: 3}], ids=str)
def test_drawn_pairs_score_as_xgboost_does(objective, options):
    X, y, sizes = queries(objective, 100)
    probe, truth, probe_sizes = queries(objective, 300, seed=1)
    targets = gb.Dataset(probe, truth, group=probe_sizes).targets
    metric = gb.registry.metrics.get("ndcg")(rank_cutoff=10)
    ours, theirs = [], []
    for seed in range(3):
        params = {"objective": objective, "max_depth": 4, "seed": seed, **MEAN, **options}
        ours.append(support.train(X, y, 30, params, group=sizes).predict(probe))
        reference = support.train_xgboost(X, y, 30, params, group=sizes)
        theirs.append(support.xgboost_margins(reference, probe))
    assert not np.array_equal(ours[0], ours[1])
    ours, theirs = (np.mean([metric.evaluate(p, targets) for p in side]) for side in (ours, theirs))
    assert ours == pytest.approx(theirs, abs=0.015)


def test_each_round_draws_other_pairs():
    X, y, sizes = queries()
    params = {"objective": "rank:pairwise", "eta": 0.0, **MEAN}
    first, second = support.trees_of(support.train(X, y, 2, params, group=sizes))
    assert any(
        not np.array_equal(getattr(first, field.name), getattr(second, field.name))
        for field in first.__attrs_attrs__
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("options", [{}, UNBIASED, {**MEAN, **UNBIASED}], ids=str)
def test_threads_do_not_change_a_bit(objective, options):
    X, y, sizes = queries(objective, 300, longest=300)
    targets = gb.Dataset(X, y, group=sizes).targets
    margin = np.random.default_rng(0).normal(size=(len(y), 1)).astype(np.float32)
    loss, results = gb.registry.objectives.get(objective)(**options), []
    for threads in (1, 2, 5):
        pairs = np.full((1, len(y), 2), np.nan, np.float32)
        request = GradientRequest(margin, targets, pairs, Context(threads=threads), round=7)
        loss.write_pairs(request)
        assert np.isfinite(pairs).all()
        results.append([pairs.tobytes(), *(bias.tobytes() for bias in request.learnt.values())])
    assert results[0] == results[1] == results[2]


def test_a_query_of_weight_zero_is_left_out():
    X, y, sizes = queries()
    weight, rows = np.arange(len(sizes)) < 30, sizes[:30].sum()
    params = {"objective": "rank:ndcg", **UNBIASED}
    weighted = support.train(X, y, 1, params, group=sizes, weight=weight)
    cut = support.train(X[:rows], y[:rows], 1, params, group=sizes[:30])
    np.testing.assert_equal(weighted.objective_state, cut.objective_state)


class TestState:
    params = {"objective": "rank:ndcg", "max_depth": 3, **MEAN, **UNBIASED}  # noqa: RUF012

    @pytest.fixture
    def data(self):
        X, y, sizes = queries()
        return gb.Dataset(X, y, group=sizes)

    def assert_is_straight_run(self, learner, data):
        straight = gb.Learner.create(self.params).fit(data, learner.num_rounds)
        support.assert_same_trees(learner, straight)
        assert set(learner.objective_state) == {"clicked_bias", "unclicked_bias"}
        np.testing.assert_equal(learner.objective_state, straight.objective_state)

    def test_follows_restore_reset_and_set_params(self, data):
        learner = gb.Learner.create(self.params).fit(data, 3)
        snapshot = learner.snapshot()
        learner.fit(data, 4).restore(snapshot).reset().set_params(nthread=3).fit(data, 2)
        assert learner.num_rounds == 5
        self.assert_is_straight_run(learner, data)

    def test_is_that_of_the_best_round(self, data):
        X, y, sizes = queries(seed=1)
        evals = {"valid": gb.Dataset(X, y, group=sizes)}
        learner = gb.Learner.create(self.params)
        learner.fit(data, 200, evals=evals, early_stopping_rounds=2)
        assert learner.num_rounds < len(learner.history["valid"]["ndcg"])
        self.assert_is_straight_run(learner, data)

    def test_survives_an_interrupt_after_the_gradients(self, data, monkeypatch):
        learner = gb.Learner.create(self.params).fit(data, 2)

        def interrupt(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(gb.registry.updaters.get("hist"), "update", interrupt)
            with pytest.raises(KeyboardInterrupt):
                learner.update(data)
        self.assert_is_straight_run(learner.fit(data, 2), data)

    def test_goes_with_the_rounds_or_the_objective_that_made_it(self, data):
        learner = gb.Learner.create(self.params).fit(data, 3)
        self.assert_is_straight_run(learner[:], data)
        self.assert_is_straight_run(learner[:2], data)
        assert learner[:].set_params(objective="rank:pairwise").objective_state == {}
        assert learner.set_params(lambdarank_unbiased=False).update(data).objective_state == {}

    def test_follows_the_number_of_positions(self, data):
        learner = gb.Learner.create(objective="rank:ndcg", **UNBIASED)
        for positions in (8, 4, 12):
            learner.set_params({PAIRS: positions}).update(data)
            assert learner.objective_state["clicked_bias"].shape == (positions,)


def test_debiasing_recovers_a_simulated_position_bias():
    rng = np.random.default_rng(0)
    count, size = 3000, 10
    X = rng.normal(size=(count, size, 2))
    # An earlier ranker sorted by column 1, which says nothing about relevance.
    X = np.take_along_axis(X, np.argsort(-X[..., 1:], axis=1), axis=1).reshape(-1, 2)
    relevant, examined = X[:, 0] + rng.normal(size=len(X)) > 1, 1 / np.arange(1, size + 1)
    clicks = relevant & (rng.random(len(X)) < np.tile(examined, count))
    truth = gb.Dataset(X, relevant, group=[size] * count)
    params = {"objective": "rank:ndcg", "max_depth": 3, "eta": 0.1}
    naive = support.train(X, clicks, 40, params, group=[size] * count)
    params |= {**UNBIASED, "lambdarank_bias_norm": 0}
    unbiased = support.train(X, clicks, 40, params, group=[size] * count)
    scores = [learner.evaluate({"": truth})[""]["ndcg@32"] for learner in (naive, unbiased)]
    np.testing.assert_allclose(unbiased.objective_state["clicked_bias"], examined, atol=0.06)
    assert scores[1] > scores[0] + 0.01


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"objective": "rank:ndcg"}, [0, 1, 32, 0], "0 to 31, unless ndcg_exp_gain.*row 2"),
        ({"objective": "rank:ndcg"}, [0, 0.5, 1, 0], "whole numbers.*row 1"),
        ({"objective": "rank:ndcg", "ndcg_exp_gain": False}, [0, -1, 1, 0], "negative.*row 1"),
        ({"objective": "rank:map"}, [0, 1, 2, 0], "0 or 1, but row 2"),
        ({"objective": "rank:pairwise"}, np.ones((4, 2)), "one label for each row"),
        ({"objective": "rank:pairwise"}, None, "no label"),
    ],
)
def test_bad_labels_are_named(params, label, message):
    with pytest.raises(gb.DataError, match=f"{params['objective']}.*{message}"):
        support.train(np.eye(4), label, 1, params, qid=[1, 1, 2, 2])


def test_weights_must_be_those_of_queries():
    fields = {"qid": [1, 1, 2, 2], "weight": [1, 2, 3, 3]}
    with pytest.raises(gb.DataError, match="one weight"):
        support.train(np.eye(4), [0, 1, 0, 1], 1, {"objective": "rank:ndcg"}, **fields)


def test_parameters_without_effect_are_reported():
    with pytest.warns(gb.GraftboostWarning, match="lambdarank_bias_norm"):
        support.train(np.eye(2), [0, 1], 1, {"objective": "rank:ndcg", "lambdarank_bias_norm": 2})
    with pytest.warns(gb.GraftboostWarning, match="ndcg_exp_gain"):
        gb.Learner.create(objective="rank:map", ndcg_exp_gain=False)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"objective": "rank:ndcg"}, "ndcg@32"),
        ({"objective": "rank:map", PAIRS: 5}, "map@5"),
        ({"objective": "rank:pairwise", PAIRS: "4294967295"}, "ndcg@32"),
        ({"objective": "rank:pairwise", PAIRS: 5, **MEAN}, "ndcg"),
    ],
)
def test_default_metric(params, name):
    assert list(gb.Learner.create(params).metrics) == [name]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_real_queries_are_ranked_as_well_as_by_xgboost(objective):
    from sklearn.datasets import load_svmlight_file

    X, y, qid = load_svmlight_file(str(support.shared_data("lambdarank.svm.gz")), query_id=True)
    X, seen = X.toarray(), qid <= 201
    label = y[seen] >= 2 if objective == "rank:map" else y[seen]
    params = {"objective": objective, "eta": 0.1, "max_depth": 4, "nthread": 1}
    learner = support.train(X[seen], label, 30, params, qid=qid[seen])
    reference = support.train_xgboost(X[seen], label, 30, params, qid=qid[seen])
    held_out = gb.Dataset(X[~seen], y[~seen], qid=qid[~seen])
    ndcg = gb.registry.metrics.get("ndcg")(rank_cutoff=10)
    ours = ndcg.evaluate(learner.predict(held_out), held_out.targets)
    theirs = ndcg.evaluate(support.xgboost_margins(reference, X[~seen]), held_out.targets)
    assert ours > 0.7
    assert ours == pytest.approx(theirs, abs=0.015)
