import asyncio
import gc
import logging
from concurrent.futures import ThreadPoolExecutor

import attrs
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, Security

import graftboost as gb
import graftboost.dask as gbd
from support.clusters import assert_same_model, local_client, spread, table
from support.processes import run_python

X, SIGNAL = table()
VALID_X, VALID_SIGNAL = table(700, seed=1)
CUTS = [0, 7, 1200, 1200, 2011]


def both(client, params, features, label, cuts=CUTS, owners=None, rounds=5, **fields):
    """Return the cluster's Learner, having compared it with one machine's."""
    data = gb.Dataset(features, label, **fields)
    expected = gb.Learner.create(params).fit(data, rounds, evals={"again": data})
    parts = {"data": spread(client, features, cuts, owners), "label": spread(client, label, [999])}
    parts |= {name: spread(client, values, cuts) for name, values in fields.items()}
    more = {name: parts[name] for name in fields}
    learner = gb.Learner.create(params)
    found = gbd.fit(
        client, learner, parts["data"], parts["label"], rounds, evals={"again": parts}, **more
    )
    assert found is learner
    assert_same_model(found, expected)
    return found


@pytest.mark.parametrize(
    ("cuts", "owners"),
    [([], [1]), ([1], [0, 2]), (CUTS, None), (CUTS, [1, 0, 2, 1, 0, 0])],
    ids=["one worker", "one row", "three workers", "a worker of empty partitions"],
)
def test_any_division_gives_one_machines_model(client, cuts, owners):
    params = {"objective": "binary:logistic", "eval_metric": ["auc", "logloss"]}
    params |= {"subsample": 0.6, "colsample_bynode": 0.7}
    both(client, params, X, SIGNAL > 0, cuts, owners, weight=np.abs(SIGNAL))


@pytest.mark.parametrize("protocol", ["tcp", "tls", "inproc"])
def test_large_messages_cross_under_each_protocol(protocol):
    """Both workers send megabytes at once, more than a socket's buffers hold."""
    options = {"protocol": f"{protocol}://", "processes": False}
    if protocol == "inproc":
        options["host"] = None
    if protocol == "tls":
        pytest.importorskip("cryptography")
        options["security"] = Security.temporary()
    wide = np.random.default_rng(0).normal(size=(3000, 600)).astype(np.float32)
    with local_client(2, **options) as client:
        both(client, {"max_depth": 4}, wide, wide[:, :9].sum(axis=1), [1500], rounds=2)


def test_dart(client):
    both(client, {"booster": "dart", "rate_drop": 0.4}, X, SIGNAL, rounds=8, base_margin=SIGNAL / 5)


@pytest.mark.parametrize(
    "params",
    [{"row_sampler": "goss"}, {"booster": "rf", "neg_bagging_fraction": 0.4, "bagging_freq": 2}],
    ids=["goss", "rf"],
)
def test_lightgbms_kinds_of_sampling(client, params):
    both(client, params, X, SIGNAL > 0)


def test_sparse_partitions(client):
    both(client, {}, scipy.sparse.csr_array(np.nan_to_num(X) * (X > 1)), SIGNAL)


@pytest.mark.parametrize("size", [13, 1400])
def test_queries_may_span_partitions(client, size):
    params = {"objective": "rank:ndcg", "lambdarank_pair_method": "mean", "min_child_weight": 0}
    qid = (1000 - np.arange(len(X)) // size).astype(str)
    both(client, params, X, np.digitize(SIGNAL, [0, 1]), qid=qid)


def test_categories_are_those_of_the_whole_frame(client):
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame["town"] = np.where(
        SIGNAL > 1, "west", np.where(np.arange(len(X)) > 2500, "east", "north")
    )
    frame.loc[:6, "town"] = None
    frame["size"] = pd.Categorical(np.where(SIGNAL < -1, "s", "l"), ["s", "m", "l"])
    learner = both(client, {}, frame, pd.Series(SIGNAL))
    assert learner.importance()[-2:].all()


def test_categories_that_dask_does_not_know(client):
    frame = pd.DataFrame(
        {"a": X[:, 0], "bin": np.digitize(np.sort(SIGNAL)[::-1], [-1, 0, 1]), "y": SIGNAL}
    )
    lazy = dd.from_pandas(frame, 4).astype({"bin": "category"})
    found = gbd.fit(client, gb.Learner.create(), lazy[["a", "bin"]], lazy["y"], 3)
    whole = lazy.compute()
    assert_same_model(
        found, gb.Learner.create().fit(gb.Dataset(whole[["a", "bin"]], whole["y"]), 3)
    )


def test_a_random_split_is_drawn_once(client):
    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(2000) % 7, "y": np.arange(2000) % 7}), 2)
    part = frame.random_split([0.5, 0.5])[0]
    learner = gbd.fit(client, gb.Learner.create(eta=1), part[["x"]], part["y"], 3)
    np.testing.assert_allclose(learner.predict(np.arange(7.0)[:, None]), range(7), atol=0.01)


def test_the_collections_can_be_computed_straight_afterwards(client):
    for seed in range(4):
        features = da.random.default_rng(seed).normal(size=(2000, 8), chunks=(500, 8))
        part, label = features[:1600], features[:1600, 0] * features[:1600, 1]
        found = gbd.fit(client, gb.Learner.create(), part, label, 2)
        data = gb.Dataset(*(client.compute(it).result(timeout=60) for it in (part, label)))
        assert_same_model(found, gb.Learner.create().fit(data, 2))


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_linear(client, offset):
    expected = gb.Learner.create(booster="linear").fit(gb.Dataset(X, SIGNAL + offset), 5)
    features, label = da.from_array(X, (700, 2)), da.from_array(SIGNAL + offset, 450)
    found = gbd.fit(client, gb.Learner.create(booster="linear"), features, label, 5)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), rtol=0, atol=1e-5)


def test_linear_with_a_wide_column(client):
    features = wide_table()[0]
    label = features[:, 0] - 1.7e9 + features[:, 1]
    data = [spread(client, values, CUTS, [1, 0, 2, 1, 0, 0]) for values in (features, label)]
    found = gbd.fit(client, gb.Learner.create(booster="linear"), *data, 30)
    np.testing.assert_allclose(found.predict(features), label, atol=1e-3)


class Meddler(gb.Callback):
    """Takes the model back once, on the client."""

    def before_training(self, training):
        self.seen = []

    def after_round(self, training):
        self.seen.append(training.learner.num_rounds)
        if training.round == 3:
            training.learner.restore(training.learner[:2].snapshot())


@pytest.mark.parametrize("steers", [False, True])
def test_early_stopping_callbacks_and_resuming(client, steers):
    meddler = Meddler()
    callbacks = [gb.LearningRateSchedule(lambda index: 0.9**index), meddler] * steers
    options = {"early_stopping_rounds": 3, "callbacks": callbacks}
    train, valid = gb.Dataset(X, SIGNAL), gb.Dataset(VALID_X, VALID_SIGNAL)
    expected = gb.Learner.create().fit(train, 2).fit(train, 200, evals={"v": valid}, **options)
    assert expected.num_rounds < 50

    # The evaluation set is all on a worker that has no training rows.
    evals = {"v": (spread(client, VALID_X, [], [2]), spread(client, VALID_SIGNAL, [], [2]))}
    data = [spread(client, values, [1000], [0, 1]) for values in (X, SIGNAL)]
    found = gbd.fit(client, gb.Learner.create().fit(train, 2), *data, 200, evals=evals, **options)
    assert_same_model(found, expected)
    assert found.best_iteration == expected.best_iteration
    assert not steers or meddler.seen[:4] == [3, 4, 3, 4]


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize(
    "params", [{"eta": 1}, {"eta": 1, "rate_drop": 0.3}, {"booster": "linear"}], ids=str
)
def test_early_stopping_resumes_past_its_best_round(client, params, offset, tmp_path):
    data = [spread(client, values[:60], [25]) for values in (X, SIGNAL + offset)]
    valid = tuple(spread(client, values, [300]) for values in (VALID_X, VALID_SIGNAL + offset))
    options = {"evals": {"v": valid}, "early_stopping_rounds": 4}
    saver = gb.Checkpoint(tmp_path / "{rounds}.ubj", 1)
    straight = gbd.fit(client, gb.Learner.create(params), *data, 40, callbacks=[saver], **options)
    for past in (2, 4):
        resumed = gb.Learner.load(tmp_path / f"{straight.num_rounds + past}.ubj")
        gbd.fit(client, resumed, *data, 40, **options)
        assert resumed.to_bytes("json") == straight.to_bytes("json")
        later = straight.history["v"]["rmse"][straight.num_rounds + past :]
        assert resumed.history.get("v", {}).get("rmse", []) == later


def wide_table():
    """Return times that float32 merges, but for the first rows', and labels that follow them."""
    seconds = np.random.default_rng(0).integers(0, 40, len(X))
    seconds[:7] = 0
    return np.column_stack([1.7e9 + seconds, np.nan_to_num(X[:, 0])]), seconds % 4 * 5.0


@pytest.mark.parametrize(
    "form", [np.asarray, scipy.sparse.csr_array, lambda it: pd.DataFrame(it, columns=["t", "x"])]
)
@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.2}, {"tree_method": "approx"}], ids=str)
def test_wide_columns_and_labels_with_an_offset(client, params, form):
    features, signal = wide_table()
    params, label = {"eta": 1, "max_depth": 0, **params}, 1.7e9 + signal
    # One worker has no rows, and one only the first, all of which float32 would hold.
    found = both(client, params, form(features), label, owners=[1, 2, 0, 1, 0, 0], rounds=3)
    parts = spread(client, form(features), CUTS)
    predicted = gbd.predict(client, found, parts).compute()
    np.testing.assert_array_equal(predicted, found.predict(form(features)))
    assert np.corrcoef(predicted, signal)[0, 1] > 0.99
    values = gbd.explain(client, found, parts).compute()
    np.testing.assert_allclose(np.sum(values, axis=1), predicted, rtol=0, atol=1e-4)


def test_partitions_may_differ_in_dtype(client):
    features, signal = wide_table()
    whole = gb.Dataset(features, 1.7e9 + signal * (np.arange(len(X)) >= 7))
    expected = gb.Learner.create().fit(whole, 3)
    parts = [
        spread(client, values, [7]).map_blocks(
            lambda part: part.astype("f4") if len(part) == 7 else part, dtype=float
        )
        for values in (features, np.array(whole.label))
    ]
    assert_same_model(gbd.fit(client, gb.Learner.create(), *parts, 3), expected)


def test_components_from_a_notebook(client):
    @gb.registry.objectives.register("notebook:huber")
    @attrs.frozen(kw_only=True)
    class Huber(gb.Objective):
        corner: float = gb.parameter(1.0, "Where it turns.")
        default_metric = "mae"

        def gradients(self, margin, targets):
            return np.clip(margin - targets.label, -self.corner, self.corner), np.ones_like(margin)

    class Worst(gb.Metric):
        higher_is_better = False

        def evaluate(self, prediction, targets):
            return np.abs(prediction - targets.label).max()

    try:
        learner = both(
            client,
            {"objective": "notebook:huber", "corner": 0.5, "eval_metric": Worst()},
            X,
            SIGNAL,
        )
        found = gbd.predict(client, learner, spread(client, X, CUTS)).compute()
        np.testing.assert_array_equal(found, learner.predict(X))
    finally:
        gb.registry.objectives.unregister("notebook:huber")


def test_two_jobs_share_single_threaded_workers(client):
    with ThreadPoolExecutor(2) as threads:
        list(
            threads.map(
                lambda seed: both(client, {"seed": seed, "subsample": 0.5}, X, SIGNAL), [1, 2]
            )
        )


def test_an_asynchronous_client(client):
    async def train():
        async with Client(
            client.scheduler.address, asynchronous=True, set_as_default=False
        ) as other:
            return await gbd.fit(
                other, gb.Learner.create(), da.from_array(X), da.from_array(SIGNAL), 3
            )

    assert_same_model(asyncio.run(train()), gb.Learner.create().fit(gb.Dataset(X, SIGNAL), 3))


def test_traffic_follows_the_bins_and_not_the_rows(client, caplog):
    def bytes_in_second_round(rows):
        data = [spread(client, values, [rows // 2]) for values in table(rows)]
        with caplog.at_level(logging.DEBUG, "graftboost"):
            gbd.fit(client, gb.Learner.create(verbosity=3, max_depth=3), *data, 2)
        first, second = [it.args[1] for it in caplog.records if "have sent" in it.msg][-2:]
        return second - first

    assert 0 < bytes_in_second_round(120_000) < 1.2 * bytes_in_second_round(12_000)


def test_warnings_reach_the_caller(client):
    data = [spread(client, values, CUTS) for values in (X, np.zeros(len(X)))]
    with pytest.warns(gb.GraftboostWarning, match="AUC is undefined"):
        gbd.fit(client, gb.Learner.create(eval_metric="auc"), *data, 1, evals={"t": tuple(data)})


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"tree_method": "exact"}, {}, "updater 'exact' needs all rows"),
        ({"linear_tree": True}, {}, "updater 'linear_leaves' needs all rows"),
        ({"objective": "rank:ndcg"}, {}, "needs each row's qid"),
        ({}, {"y": SIGNAL}, "label must be a Dask array or frame"),
        ({}, {"y": da.ones(5)}, "length of label is 5"),
        (
            {},
            {"y": da.from_array(np.where(np.arange(3000) == 2999, np.nan, 1))},
            "finite.*row 2999",
        ),
        ({}, {"weight": da.zeros(3000)}, "All weights are zero"),
        ({}, {"wieght": da.zeros(3000)}, "weight"),
        ({}, {"qid": da.from_array(np.arange(3000) // 1200 % 2)}, "next to each other"),
        ({}, {"evals": {"v": (da.ones((4, 3)), da.ones(4))}}, "'v'.*3 columns"),
        ({}, {"X": da.ones((0, 3)), "y": da.ones(0)}, "no rows"),
    ],
)
def test_mistakes_are_named(client, params, change, message):
    arguments = {"X": spread(client, X, CUTS), "y": spread(client, SIGNAL > 0, CUTS), **change}
    with pytest.raises(gb.GraftboostError, match=message):
        gbd.fit(client, gb.Learner.create(params), **arguments, num_rounds=2)


def test_lazy_predictions(client):
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(X)) * 2)
    classes = gb.Learner.create(objective="multi:softprob")
    classes.fit(gb.Dataset(frame, np.digitize(SIGNAL, [0, 1])), 3)
    single = gb.Learner.create().fit(gb.Dataset(frame, SIGNAL), 3)
    array, lazy = spread(client, X, CUTS), dd.from_pandas(frame[list("edcba")], 3)

    for learner in (single, classes):
        for output in ("value", "margin", "leaf"):
            expected = learner.predict(X, output=output)
            found = gbd.predict(client, learner, array, output=output)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_array_equal(found.compute(), expected)
        found = gbd.predict(client, learner, lazy).compute()
        np.testing.assert_array_equal(found, learner.predict(X))
        assert found.index.equals(frame.index)
        np.testing.assert_array_equal(
            gbd.explain(client, learner, lazy).compute(), learner.explain(X)
        )

    for temporary in (da.from_array(X, 2000), lazy):  # Nothing else holds on to their futures.
        found = gbd.predict(client, single, abs(temporary).persist())
        gc.collect()
        client.submit(int, pure=False).result()
        np.testing.assert_array_equal(found.compute(), single.predict(abs(X)))

    pending = gbd.predict(client, single, lazy, base_margin=da.from_array(SIGNAL, 777))
    expected = single.predict(X, base_margin=SIGNAL)
    single.fit(gb.Dataset(frame, SIGNAL), 1)
    np.testing.assert_array_equal(pending.compute(), expected)
    with pytest.raises(gb.DataError, match="Absent"):
        gbd.predict(client, single, lazy[["a", "b"]])


def test_no_client_need_be_the_default(client):
    printed = run_python(
        f"""
        import dask.array as da, numpy as np
        from distributed import Client
        import graftboost as gb, graftboost.dask as gbd
        from graftboost.xgboost import dask as dxgb

        with Client({client.scheduler.address!r}, set_as_default=False) as client:
            X = da.from_array(np.arange(80.0).reshape(40, 2), (20, 2))
            X = client.persist(X[X[:, 0] > 10])  # Its rows must be counted on the cluster.
            learner = gbd.fit(client, gb.Learner.create(), X, X[:, 0], 2)
            booster = dxgb.train(client, {{}}, dxgb.DaskDMatrix(client, X, X[:, 0]), 2)
            estimator = dxgb.DaskXGBRegressor(n_estimators=2)
            estimator.client = client
            for lazy in (
                gbd.predict(client, learner, X, base_margin=X[:, 1]),
                dxgb.inplace_predict(client, booster, X, base_margin=X[:, 1]),
                estimator.fit(X, X[:, 0]).predict(X, base_margin=X[:, 1]),
            ):
                print(len(client.compute(lazy).result()))
        """
    )
    assert printed.split() == ["34"] * 3
