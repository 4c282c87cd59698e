"""Whole rounds on a GPU: gradients, margins, and the parts that run on the host."""

import pickle

import attrs
import numpy as np
import pytest
import sympy

import graftboost as gb
from graftboost import formula as f
from graftboost.core.base import machine
from graftboost.core.base.errors import DeviceMemoryError
from graftboost.core.cuda.device import open_device
from graftboost.extend import GradientRequest
from graftboost.objectives.binary import Logistic
from graftboost.objectives.residuals import typical_residuals
from support import assert_same_trees, classes_of, margins, table, train
from support.devices import assert_same_on_both, needs_device, rows

pytestmark = needs_device

X, Y = table(rows(40, 3000), 2)
SHALLOW = {"max_depth": 2, "max_bin": 8, "min_child_weight": 0}
OBJECTIVES = {
    "binary:logistic": ({"scale_pos_weight": 2}, {"label": Y > 0}),
    "reg:tweedie": ({}, {"label": np.maximum(Y, 0)}),
    "reg:quantileerror": ({"quantile_alpha": [0.2, 0.7]}, {"label": Y}),
    "reg:pseudohubererror": ({"huber_slope": 0.01}, {"label": np.column_stack([Y, 5 * Y])}),
    "reg:expectileerror": ({"expectile_alpha": 0.3}, {"label": Y}),
    "multi:ova": ({"is_unbalance": True}, {"label": classes_of(Y, 3)}),
    "reg:xentlambda": ({}, {"label": Y > 0}),
    "sqrt:mape": ({"mape_floor": 1}, {"label": Y}),
    "multi:softmax": ({}, {"label": classes_of(Y, 3)}),
    "survival:aft": (
        {},
        {"label_lower_bound": np.exp(Y), "label_upper_bound": np.where(Y > 0, np.inf, np.exp(Y))},
    ),
}


@attrs.frozen
class Focal(f.FormulaObjective):
    gamma: float = 0.5

    def loss(self, margin, label):
        right = label * f.sigmoid(margin) + (1 - label) * f.sigmoid(-margin)
        return -((1 - right) ** self.gamma) * f.log(right)


@attrs.frozen
class Absolute(f.FormulaObjective):
    def loss(self, margin, label):
        return f.Abs(margin - label)


@attrs.frozen(kw_only=True)
class Steeper(Logistic):
    """It overrides a method that takes device arrays with one that does not."""

    def write_pairs(self, request):
        super().write_pairs(request)
        request.pairs[..., 0] *= 2


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives_give_the_same_gradients_there(name):
    params, labels = OBJECTIVES[name]
    data = gb.Dataset(X, weight=1 + np.arange(len(X)) % 3, **labels)
    assert_same_on_both(data, {**SHALLOW, "max_depth": 1, "objective": name, **params})


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:gamma"},
        {"objective": "reg:gamma", "rate_drop": 0.5, "one_drop": True},
        {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.4, 0.6, 0.9], "eta": 1},
    ],
    ids=["gamma", "dart", "expectiles"],
)
def test_rounds_that_overshoot_are_taken_again_there(params):
    data = gb.Dataset(X, np.exp(5 * np.nan_to_num(X[:, 0])))
    learner = assert_same_on_both(data, {**SHALLOW, "max_depth": 1, **params})
    (before,), (after,) = (
        it.evaluate({"train": data})["train"].values() for it in (learner[:0], learner)
    )
    assert after < before


@pytest.mark.parametrize("weight", [None, np.linspace(0, 2, 2300)])
def test_means_of_residuals_have_the_same_bits(weight):
    margin, label = np.random.default_rng(0).lognormal(0, 4, (2, 2300, 2)).astype(np.float32)
    targets = gb.Dataset(margin, label, weight=weight).targets
    on_gpu = typical_residuals(open_device(0).upload(margin), targets)
    np.testing.assert_array_equal(on_gpu, typical_residuals(margin, targets))


def test_a_formula_stays_on_the_device():
    assert_same_on_both(gb.Dataset(X, Y > 0), {**SHALLOW, "objective": Focal()})


def test_a_formulas_long_steps_are_refitted_on_the_host():
    """Newton's method will do for the round, but not for the leaf of the rare positives."""
    data = gb.Dataset(X, X[:, 0] > 1.5)
    with pytest.warns(gb.GraftboostWarning, match="Guarding the steps of Focal"):
        assert_same_on_both(data, {**SHALLOW, "objective": Focal(0.0), "lambda": 0}, 1)


@pytest.mark.parametrize(
    ("params", "subject"),
    [
        ({"objective": Absolute()}, "Guarding the steps of Absolute"),
        ({"objective": Steeper()}, "objective 'Steeper'"),
        ({"objective": "rank:pairwise"}, "objective 'rank:pairwise'"),
        ({"subsample": 0.7, "sampling_method": "gradient_based"}, "sampler 'gradient_based'"),
        ({"tree_method": "approx"}, "binning for each tree"),
        ({"updater": "hist,prune", "subsample": 0.9}, "updater 'prune'"),
    ],
    ids=["guard", "override", "ranking", "sampling", "approx", "prune"],
)
def test_work_on_the_host_is_reported_once(params, subject):
    with pytest.warns(gb.GraftboostWarning, match=f"{subject}.* runs on the CPU") as caught:
        assert_same_on_both(gb.Dataset(X, Y > 0), {**SHALLOW, "max_depth": 1, **params})
    assert [warning.category for warning in caught].count(gb.GraftboostWarning) == 1


def test_a_booster_on_the_host_grows_its_trees_there():
    params = {**SHALLOW, "max_depth": 1, "booster": "rf", "neg_bagging_fraction": 0.6}
    assert_same_on_both(gb.Dataset(X, Y > 0), params)


def test_dart_with_an_evaluation_set():
    params, data = {**SHALLOW, "rate_drop": 0.6, "one_drop": True}, gb.Dataset(X, Y)
    evals = {"valid": gb.Dataset(*table(20, 2, seed=1))}
    on_cpu, on_gpu = (
        gb.Learner.create(params, device=device).fit(data, 3, evals=evals)
        for device in ("cpu", "cuda")
    )
    assert_same_trees(on_gpu, on_cpu)
    assert on_gpu.history == on_cpu.history


def test_the_device_may_change_between_rounds():
    data, hessian = gb.Dataset(X, Y), np.ones(len(Y))
    moving, staying = gb.Learner.create(SHALLOW), gb.Learner.create(SHALLOW)
    for device, eta in [("cuda", 0.3), ("cuda", 0.2), ("cpu", 0.1)]:
        moving.set_params(device=device, eta=eta).update(data)
        staying.set_params(eta=eta).update(data)
    assert_same_trees(
        moving.set_params(device="cuda").boost(data, -Y, hessian), staying.boost(data, -Y, hessian)
    )


def test_nothing_of_the_rows_size_is_copied_in_a_round(monkeypatch):
    count, driver, copied = rows(1200, 50_000), open_device(0).driver, []
    data = gb.Dataset(*table(count, 1))
    learner = gb.Learner.create(SHALLOW, device="cuda", max_depth=1, subsample=0.5).update(data)
    upload, download = driver.upload, driver.download
    monkeypatch.setattr(driver, "upload", lambda to, own: (copied.append(own), upload(to, own)))
    monkeypatch.setattr(driver, "download", lambda own, at: (copied.append(own), download(own, at)))
    learner.update(data)
    assert 0 < max(array.nbytes for array in copied) < count
    assert len(copied) == 3  # The nodes come back, and their numbers and values go out.


def test_a_model_from_a_gpu_opens_without_one(monkeypatch):
    learner = train(X, Y, 1, {**SHALLOW, "device": "cuda"})
    expected, saved, pickled = margins(learner, X), learner.to_bytes(), pickle.dumps(learner)
    monkeypatch.setattr(machine, "visible_gpus", lambda: 0)
    np.testing.assert_array_equal(margins(gb.Learner.load(saved), X), expected)
    with pytest.warns(gb.GraftboostWarning, match="No GPU is visible"):
        np.testing.assert_array_equal(margins(pickle.loads(pickled), X), expected)


def test_a_lack_of_memory_is_reported_with_the_size(monkeypatch):
    device, learner, data = open_device(0), gb.Learner.create(device="cuda"), gb.Dataset(X, Y)
    with pytest.raises(DeviceMemoryError, match=r"needs 1,048,576\.0 MiB more on cuda:0"):
        device.empty(1 << 40, np.uint8)
    with monkeypatch.context() as patch:
        patch.setattr(device.driver, "memory", lambda: (50_000, 2 << 20))
        with pytest.raises(DeviceMemoryError, match=r"Growing trees needs .* of 2\.0 MiB free"):
            learner.fit(data, 1)
    assert_same_trees(learner.set_params(SHALLOW).fit(data, 1), train(X, Y, 1, SHALLOW))


def test_every_function_of_a_formula_runs_there():
    """Those of the C library may differ from the GPU's in the last digit."""

    @attrs.frozen
    class Everything(f.FormulaObjective):
        newton_steps = True

        def loss(self, margin, label):
            size = 2 + margin**2
            waves = sympy.sin(margin) + sympy.atan(margin) + sympy.erf(margin) * sympy.erfc(margin)
            return 9 * (margin - label) ** 2 + waves + f.loggamma(size) * margin / 9 + size**1.3

    margin, targets, device = Y[:, None] / 4, gb.Dataset(X, Y).targets, open_device(0)
    expected, pairs = np.empty((1, len(Y), 2), np.float32), device.empty((1, len(Y), 2), np.float32)
    Everything().write_pairs(GradientRequest(margin, targets, expected))
    Everything().write_pairs(GradientRequest(device.upload(margin), targets, pairs))
    np.testing.assert_allclose(np.asarray(pairs), expected, rtol=1e-6)


def test_a_distribution_trains_there():
    params = {"objective": "dist:normal", **SHALLOW}
    assert_same_on_both(gb.Dataset(X, Y), params)
