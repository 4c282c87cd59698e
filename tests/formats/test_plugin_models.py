"""Models that need a plugin."""

import os
import pickle
import sys

import attrs
import numpy as np
import pytest

import graftboost as gb
from support import train, xgboost
from support.files import X, assert_same_model, in_xgboost, y
from support.processes import run_python


@attrs.frozen
class Shifted(gb.Objective):
    shift: float = gb.parameter(0.0, "Added to the labels.")
    default_metric = "rmse"

    def gradients(self, margin, targets):
        return margin - targets.label - self.shift, np.ones_like(margin)


@attrs.frozen
class Doubled(Shifted):
    def inverse_link(self, margin):
        return 2 * margin


@pytest.fixture
def registered():
    gb.registry.objectives.register("shifted")(Shifted)
    gb.registry.objectives.register("doubled")(Doubled)
    yield
    gb.registry.objectives.unregister("shifted")
    gb.registry.objectives.unregister("doubled")


@pytest.mark.parametrize(
    "params", [{"objective": "doubled", "shift": 2}, {"objective": Doubled(shift=2)}]
)
def test_a_plugins_link_comes_back_and_stops_xgboost(registered, params):
    learner, data = train(X, y, 2, params), gb.Dataset(X, y)
    loaded = gb.Learner.load(content := learner.to_bytes())
    assert loaded.params == params
    assert_same_model(loaded.update(data), learner.update(data))
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(content)


def test_xgboost_reads_a_plugin_without_a_link(registered):
    learner = train(X, y, 2, {"objective": "shifted", "shift": 2})
    theirs = in_xgboost(learner.to_bytes()).inplace_predict(X)
    np.testing.assert_allclose(theirs, learner.predict(X), atol=1e-5)


def test_instances_of_built_in_components():
    objective = gb.registry.objectives.get("reg:tweedie")(tweedie_variance_power=1.2)
    booster = gb.registry.boosters.get("dart")(rate_drop=0.5)
    metric = gb.registry.metrics.get("mphe")(huber_slope=2)
    params = {"objective": objective, "booster": booster, "eval_metric": [metric, "rmse"]}
    learner = train(X, np.exp(y), 3, params)
    assert gb.Learner.load(learner.to_bytes()).params == params
    theirs = in_xgboost(learner.to_bytes()).inplace_predict(X)
    np.testing.assert_allclose(theirs, learner.predict(X), rtol=1e-5)


def test_an_unregistered_instance_must_be_passed_again():
    learner = train(X, y, 2, {"objective": Doubled(shift=1)})
    with pytest.raises(gb.PluginError, match=r"Doubled.*objective=\.\.\."):
        gb.Learner.load(learner.to_bytes())
    loaded = gb.Learner.load(learner.to_bytes(), objective=Doubled(shift=1))
    np.testing.assert_array_equal(loaded.predict(X), learner.predict(X))


def test_an_absent_metric_costs_only_a_warning():
    @gb.registry.metrics.register("mine")
    class Mine(gb.MeanMetric):
        def losses(self, prediction, targets):
            return prediction

    try:
        content = train(X, y, 1, {"eval_metric": "mine"}).to_bytes()
    finally:
        gb.registry.metrics.unregister("mine")
    with pytest.warns(gb.GraftboostWarning, match="needs 'mine'"):
        assert list(gb.Learner.load(content).metrics) == ["rmse"]


def test_the_absent_distribution_is_named_and_not_imported(tmp_path, monkeypatch):
    (metadata := tmp_path / "site" / "acme_losses-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme_losses\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[graftboost.objectives]\nacme = acme_losses:Loss")
    source = "from graftboost.objectives.binary import Logistic\nclass Loss(Logistic): pass"
    for folder in (tmp_path, metadata.parent):
        (folder / "acme_losses.py").write_text(source)
    code = f"""
        import pathlib, pickle, graftboost as gb
        learner = gb.Learner.create(objective="acme").fit(gb.Dataset([[0], [1]], [0, 1]), 0)
        learner.save({str(tmp_path / "model")!r})
        pathlib.Path({str(tmp_path / "pickle")!r}).write_bytes(pickle.dumps(learner))
        """
    paths = [str(metadata.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    run_python(code, PYTHONPATH=os.pathsep.join(paths))
    monkeypatch.syspath_prepend(tmp_path)  # The module is within reach; its entry point is not.
    with pytest.raises(gb.PluginError, match=r"'acme'.*acme_losses"):
        gb.Learner.load(tmp_path / "model")
    with pytest.raises(gb.PluginError, match=r"'acme'.*acme_losses"):
        pickle.loads((tmp_path / "pickle").read_bytes())
    assert "acme_losses" not in sys.modules
