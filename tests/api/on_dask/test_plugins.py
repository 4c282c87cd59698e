"""Plugins on a cluster: they give one machine's model, or are refused by name."""

import sys

import attrs
import numpy as np
import pandas as pd
import pytest

import graftboost as gb
import graftboost.dask as gbd
from graftboost.xgboost import dask as dxgb
from support.clusters import assert_same_model, spread, table
from support.plugins import KINDS, WATCHER, learner_with

X, SIGNAL = table(600)
OFFSET = np.arange(600.0)


@pytest.fixture
def data(client):
    return [spread(client, values, [100, 350]) for values in (X, SIGNAL)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_plugin_that_says_it_cannot_run_there_is_refused(client, data, kind):
    learner = learner_with(kind, cannot_run_on=("dask",))
    with pytest.raises(gb.ParameterError, match=f"The {kind} 'Mine' cannot run on a Dask cluster"):
        gbd.fit(client, learner, *data, 1)
    assert not learner.is_fitted


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("booster", "boost"),
        ("booster", "fit_trees"),
        ("updater", "update"),
        ("updater", "_bins"),
        ("row sampler", "sample"),
        ("column sampler", "sample"),
    ],
)
def test_a_replaced_method_does_not_inherit_the_mark(client, data, kind, method):
    learner = learner_with(kind, **{method: lambda *_: None})
    message = f"The {kind} 'Mine' needs all rows.*'{method}'"
    with pytest.raises(gb.ParameterError, match=message):
        gbd.fit(client, learner, *data, 1)
    with pytest.raises(gb.ParameterError, match=message):
        dxgb.train(client, learner.params, dxgb.DaskDMatrix(client, *data), 1)


@pytest.mark.parametrize("is_sound", [True, False])
def test_workers_whose_models_differ_stop_at_once(client, data, is_sound):
    @attrs.frozen
    class Noting(gb.registry.boosters.get("gbtree")):
        @gb.shardwise
        def boost(self, model, step):
            mean = step.data.targets.mean if is_sound else np.mean
            step.state["mean"] = mean(step.data.label)
            return super().boost(model, step)

    learner = gb.Learner.create(booster=Noting())
    if is_sound:
        expected = gb.Learner.create(booster=Noting()).fit(gb.Dataset(X, SIGNAL), 2)
        assert gbd.fit(client, learner, *data, 2).states == expected.states
        np.testing.assert_array_equal(learner.predict(X), expected.predict(X))
    else:
        with pytest.raises(gb.PluginError, match="models differ, so the booster 'Noting' cannot"):
            gbd.fit(client, learner, *data, 2)
        assert learner.num_rounds == 0


@pytest.mark.parametrize("mark", [gb.shardwise, lambda method: method], ids=["shardwise", "whole"])
def test_named_fields_follow_their_rows(client, data, mark):
    @attrs.frozen
    class Offset(gb.Objective):
        default_metric = "mae"

        @mark
        def gradients(self, margin, targets):
            return margin + targets.fields["offset"] - targets.label, np.ones_like(margin)

    params = {"objective": Offset(), "base_score": 0}
    expected = gb.Learner.create(params).fit(gb.Dataset(X, SIGNAL, fields={"offset": OFFSET}), 2)
    frame = spread(client, pd.DataFrame({"offset": OFFSET}), [500])
    found = gbd.fit(client, gb.Learner.create(params), *data, 2, fields=frame)
    assert_same_model(found, expected)
    matrix = dxgb.DaskDMatrix(client, *data, fields={"offset": spread(client, OFFSET, [7])})
    booster = dxgb.train(client, params, matrix, 2)["booster"]
    np.testing.assert_array_equal(booster.inplace_predict(X), expected.predict(X))
    with pytest.raises(gb.DataError, match="no field 'offset'"):
        gbd.fit(client, gb.Learner.create(params), *data, 2)


def test_the_callback_hook_sees_training(client, data, install_plugin):
    install_plugin("watcher", "[graftboost]\nwatcher = watcher", WATCHER)
    gbd.fit(client, gb.Learner.create(), *data, 9, evals={"a": tuple(data)})
    matrix = dxgb.DaskDMatrix(client, *data)
    dxgb.train(client, {}, matrix, 9, evals=[(matrix, "a")])
    native, other = sys.modules["watcher"].WATCHERS
    assert native.events == other.events == ["start", 0, 1, 2, "end at 3", "closed"]
    assert native.history == other.history
