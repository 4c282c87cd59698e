import lightgbm
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend
from support import assert_same_trees, table, trees_of


def sample(sampler, data, gradients, round=0):
    return sampler.sample(
        extend.SampleRequest(data, gradients, None, round, 0, extend.Context(), {})
    )


def rows_by_round(data, rounds, **params):
    """Return the mask that each tree was fitted to."""
    masks = []

    class Watching(gb.registry.updaters.get("hist")):
        def update(self, earlier, request):
            masks.append(None if request.sampled is None else request.sampled.copy())
            return super().update(earlier, request)

    gb.Learner.create(params, updater=Watching()).fit(data, rounds)
    return masks


def test_unsampled_rows_enter_no_sum_but_get_their_margin():
    X, y = table(20_000)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(subsample=0.25, num_parallel_tree=2).fit(data, 3)
    covers = [tree.cover[0] for tree in trees_of(learner)]
    assert covers == pytest.approx([5000] * 6, rel=0.05)
    assert len(set(covers)) == 6
    np.testing.assert_array_equal(learner.predict(data), learner.predict(X))


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_gradient_based_sampling_is_unbiased_and_keeps_large_gradients(share):
    gradients = np.random.default_rng(0).lognormal(0, 1.5, (1, 500, 2)).astype(np.float32)
    sampler, data = gb.registry.samplers.get("gradient_based")(subsample=share), table(500)[0]
    weights = np.array([sample(sampler, gb.Dataset(data), gradients, at) for at in range(400)])
    assert np.mean(weights > 0) == pytest.approx(share, rel=0.02)
    assert weights[:, gradients[0, :, 0].argmax()].all()
    np.testing.assert_allclose(weights.mean(0) @ gradients[0], gradients[0].sum(0), rtol=0.03)


def test_goss_keeps_the_largest_over_all_outputs_and_scales_up_a_draw_of_the_rest():
    gradients = np.random.default_rng(0).normal(size=(3, 20_000, 2)).astype(np.float32)
    goss = gb.registry.samplers.get("goss")(top_rate=0.15, other_rate=0.25, eta=0.1)
    data = gb.Dataset(table(20_000)[0])
    assert sample(goss, data, gradients, 9) is None
    weights = sample(goss, data, gradients, 10)
    order = np.argsort(-np.abs(gradients.prod(axis=2)).sum(axis=0))
    assert (weights[order[:3000]] == 1).all()
    np.testing.assert_allclose(np.unique(weights[order[3000:]]), [0, 0.85 / 0.25])
    assert np.count_nonzero(weights[order[3000:]]) == pytest.approx(5000, rel=0.04)


def test_a_bag_lasts_for_bagging_freq_rounds_and_all_classes():
    X, y = table(300)
    data = gb.Dataset(X, np.digitize(y, np.quantile(y, [0.3, 0.6])))
    masks = rows_by_round(data, 5, objective="multi:softprob", subsample=0.5, bagging_freq=2)
    firsts = [[mask.tobytes() for mask in masks].index(mask.tobytes()) for mask in masks]
    assert firsts == [0] * 6 + [6] * 6 + [12] * 3
    assert rows_by_round(gb.Dataset(X, y), 1, subsample=0.5, bagging_freq=0) == [None]


def test_bagging_by_query_draws_whole_queries():
    X, y = table(3000)
    data = gb.Dataset(X, y > 0, group=[5] * 600)
    (mask,) = rows_by_round(data, 1, objective="rank:ndcg", subsample=0.4, bagging_by_query=True)
    assert set(mask.reshape(600, 5).sum(axis=1)) == {0, 5}
    assert mask.mean() == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"subsample": 0.5, "bagging_by_query": True}, "'uniform'.*needs queries"),
        ({"neg_bagging_fraction": 0.5}, "labels 0 and 1"),
        ({"neg_bagging_fraction": 0.5, "bagging_by_query": True}, "cannot go with"),
        ({"row_sampler": "goss", "top_rate": 0.6, "other_rate": 0.6}, "at most 1"),
    ],
)
def test_settings_that_cannot_be_met_raise(params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.Learner.create(params).fit(gb.Dataset(*table(50)), 1)


SETTINGS = {
    "goss": ({"top_rate": 0.1, "other_rate": 0.3}, {"data_sample_strategy": "goss"}),
    "bags": ({"subsample": 0.3, "bagging_freq": 4}, {}),
    "balanced": ({"pos_bagging_fraction": 0.9, "neg_bagging_fraction": 0.2, "bagging_freq": 1}, {}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_samples_and_loss_are_as_in_lightgbm(name):
    X, y = table(24_000)
    y = (y + np.random.default_rng(0).normal(0, y.std(), len(y)) > 0).astype(float)
    shared, their_own = SETTINGS[name]
    shared = {**shared, "learning_rate": 0.2, "max_depth": 3, "reg_lambda": 1, "nthread": 1}
    theirs = lightgbm.train(
        {**shared, **their_own, "objective": "binary", "verbose": -1},
        lightgbm.Dataset(X[:16_000], y[:16_000]),
        20,
    )
    sampler = "goss" if name == "goss" else "uniform"
    ours = gb.Learner.create(shared, objective="binary:logistic", row_sampler=sampler)
    ours.fit(gb.Dataset(X[:16_000], y[:16_000]), 20)
    roots = [tree["tree_structure"] for tree in theirs.dump_model()["tree_info"]]
    covers = [tree.cover[0] for tree in trees_of(ours)]
    assert covers == pytest.approx([root["internal_weight"] for root in roots], rel=0.08)
    label, predictions = y[16_000:], [model.predict(X[16_000:]) for model in (ours, theirs)]
    losses = [-np.log(np.where(label, p, 1 - p)).mean() for p in predictions]
    assert losses[0] == pytest.approx(losses[1], rel=0.015)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_run_that_is_resumed_from_a_file_is_the_straight_run(name):
    X, y = table(400)
    data = gb.Dataset(X, y > 0)
    params = {**SETTINGS[name][0], "row_sampler": "goss" if name == "goss" else "uniform"}
    resumed = gb.Learner.load(gb.Learner.create(params).fit(data, 5).to_bytes()).fit(data, 4)
    assert_same_trees(resumed, gb.Learner.create(params).fit(data, 9))
