import os
import signal
import sys
import threading
import time
import types

import dask
import dask.array as da
import numpy as np
import psutil
import pytest

import graftboost as gb
import graftboost.dask as gbd
from support.clusters import assert_same_model, spread, table
from support.processes import needs_posix

X, SIGNAL = table()
CUTS = [500, 1500]
PARAMS = {"booster": "dart", "rate_drop": 0.2, "subsample": 0.7}


@pytest.fixture(autouse=True)
def nothing_is_left_running(client):
    yield
    assert_idle(client)


def assert_idle(client):
    def open_communicators():
        return len(getattr(sys.modules.get("graftboost.dask.communicator"), "_communicators", ()))

    deadline = time.monotonic() + 60
    while any(client.processing().values()) or any(
        client.run(open_communicators, on_error="ignore").values()
    ):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fit(client, learner, rounds=3, **options):
    data = [spread(client, values, CUTS) for values in (X, SIGNAL)]
    return gbd.fit(client, learner, *data, rounds, **options)


class Killer(gb.Callback):
    def __init__(self, client, place):
        address = sorted(client.nthreads())[place]
        self.victim = client.run(os.getpid, workers=[address])[address]

    def after_round(self, training):
        if training.round == 3:
            psutil.Process(self.victim).kill()


def test_an_exception_on_one_worker_reaches_the_caller(client):
    class Faulty(gb.Objective):
        default_metric = "rmse"

        @gb.shardwise
        def gradients(self, margin, targets):
            if targets.num_rows == 1000 and margin.std() > 0.5:
                raise FileNotFoundError("just here")
            return margin - targets.label, np.ones_like(margin)

    learner = gb.Learner.create(objective=Faulty())
    with pytest.raises(FileNotFoundError, match=r"just here(.|\n)*on the worker"):
        fit(client, learner, 20)
    assert 0 < learner.num_rounds < 20


def test_a_plugin_that_workers_lack_is_named_before_training(client, monkeypatch):
    module = types.ModuleType("only_on_the_client")
    module.Rare = type(
        "Rare", (gb.registry.objectives.get("reg:squarederror"),), {"__module__": module.__name__}
    )
    monkeypatch.setitem(sys.modules, module.__name__, module)
    learner = gb.Learner.create(objective=module.Rare())
    with pytest.raises(gb.PluginError, match=r"objective Rare is missing.*only_on_the_client"):
        fit(client, learner)
    assert learner.num_rounds == 0


def test_versions_must_agree(client, monkeypatch):
    monkeypatch.setattr(gb, "__version__", "99")
    with pytest.raises(gbd.ClusterError, match=r"version of graftboost is .*, but 99"):
        fit(client, gb.Learner.create())


@needs_posix
def test_ctrl_c_leaves_the_cluster_usable(client):
    learner = gb.Learner.create(PARAMS)

    def interrupt():
        while learner.num_rounds < 3:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        fit(client, learner, 1000)
    assert_idle(client)
    fit(client, learner, 2)
    assert_same_model(
        learner, gb.Learner.create(PARAMS).fit(gb.Dataset(X, SIGNAL), learner.num_rounds)
    )


@pytest.mark.parametrize("victim", [0, 2], ids=["the first", "another"])
def test_training_survives_a_killed_worker(client, victim, caplog):
    caplog.set_level("WARNING", "graftboost")  # Silencing the cluster silences this handler too.
    data = tuple(spread(client, values, CUTS) for values in (X, SIGNAL))
    options = {"evals": {"train": data}, "callbacks": [Killer(client, victim)]}
    found = gbd.fit(client, gb.Learner.create(PARAMS), *data, 8, **options)
    whole = gb.Dataset(X, SIGNAL)
    assert_same_model(found, gb.Learner.create(PARAMS).fit(whole, 8, evals={"train": whole}))
    assert "Resuming after 4 rounds" in caplog.text


@pytest.mark.parametrize("message", ["cannot be computed again", "came out different"])
def test_lost_data_gives_the_model_so_far(client, message):
    first = sorted(client.nthreads())[0]
    if "cannot" in message:
        future = client.scatter(X, workers=[first], hash=False)
    else:
        future = client.submit(lambda: X + os.getpid(), workers=[first], allow_other_workers=True)
    features = da.from_delayed(dask.delayed(future), X.shape, X.dtype)
    with pytest.raises(gbd.ClusterError, match=message) as caught:
        gbd.fit(
            client,
            gb.Learner.create(),
            features,
            da.from_array(SIGNAL),
            8,
            callbacks=[Killer(client, 0)],
        )
    assert caught.value.learner.num_rounds == 4
