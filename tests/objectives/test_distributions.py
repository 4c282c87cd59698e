"""The objectives "dist:...", and the scores of distributions."""

import functools
import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import graftboost as gb
from graftboost import formula as f
from graftboost import testing
from graftboost.cli.app import run
from graftboost.distributions import Normal
from graftboost.sklearn import GraftRegressor
from support import train
from support.losses import targets_of

X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
FIRST, SECOND = np.exp(X.T)


class Inflated:
    """A zero-inflated Poisson distribution, from its definition."""

    def __init__(self, rate, inflation):
        self.poisson, self.inflation = stats.poisson(rate), inflation

    def logpmf(self, k):
        return np.log(self.inflation * (k == 0) + (1 - self.inflation) * self.poisson.pmf(k))

    def cdf(self, k):
        return self.inflation + (1 - self.inflation) * self.poisson.cdf(k)

    def rvs(self, random_state):
        counts = self.poisson.rvs(random_state=random_state)
        return counts * (np.random.default_rng(9).random(len(counts)) > self.inflation)


# Each has a reference by its parameters' names, and their true values.
FAMILIES = {
    "normal": (lambda loc, scale: stats.norm(loc, scale), (4 * FIRST, SECOND)),
    "lognormal": (
        lambda meanlog, sdlog: stats.lognorm(sdlog, 0, np.exp(meanlog)),
        (X[:, 0], SECOND / 3),
    ),
    "gamma": (lambda mean, shape: stats.gamma(shape, 0, mean / shape), (FIRST, 4 * SECOND)),
    "student_t": (lambda loc, scale, df: stats.t(df, loc, scale), (4 * FIRST, SECOND, 4)),
    "negative_binomial": (
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        (9 * FIRST, 3 * SECOND**2),
    ),
    "zero_inflated_poisson": (Inflated, (4 * FIRST, special.expit(2 * X[:, 1] - 1))),
}
COUNTS = ["negative_binomial", "zero_inflated_poisson"]
CONTINUOUS = [name for name in FAMILIES if name not in COUNTS]
each_family = pytest.mark.parametrize("name", FAMILIES)


def log_density(frozen, label):
    return (frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf)(label)


@functools.cache
def labels(name):
    reference, truth = FAMILIES[name]
    return reference(*truth).rvs(random_state=1).astype(np.float32)


def fit(name, label, rounds=20, **fields):
    params = {"objective": f"dist:{name}", "max_depth": 2, "eval_metric": ["log-score", "crps"]}
    return gb.Learner.create(params).fit(gb.Dataset(X[:2000], label[:2000], **fields), rounds)


@functools.cache
def fitted(name):
    return fit(name, labels(name), 120)


def test_every_family_is_tested():
    names = [it for it in gb.registry.objectives.names() if it.startswith("dist:")]
    assert names == sorted(f"dist:{name}" for name in FAMILIES)


@each_family
def test_the_public_checks(name):
    # The first starts at a fixed df, and the second's information is an approximation.
    skip = {"student_t": ["intercept"], "negative_binomial": ["fisher"]}.get(name, ())
    data = gb.Dataset(X[:600], labels(name)[:600])
    testing.check_objective({"objective": f"dist:{name}"}, data, skip=skip)


@pytest.mark.parametrize("metric", ["log-score", "crps"])
def test_the_scores_pass_the_public_checks(metric):
    data = gb.Dataset(X[:600], labels("normal")[:600])
    testing.check_metric({"objective": "dist:normal", "eval_metric": metric}, data)


@each_family
def test_new_rows_score_nearly_as_under_the_truth(name):
    (reference, truth), label = FAMILIES[name], labels(name)
    best = log_density(reference(*truth), label)[2000:].mean()
    assert fitted(name).predict_distribution(X).logpdf(label)[2000:].mean() > best - 0.06


@each_family
def test_the_methods_and_the_log_score_are_scipys(name):
    learner, label, weight = fitted(name), labels(name), FIRST
    predicted = learner.predict_distribution(X)
    expected = FAMILIES[name][0](**predicted.parameters)
    np.testing.assert_allclose(predicted.logpdf(label), log_density(expected, label), rtol=1e-5)
    np.testing.assert_allclose(learner.predict(X), predicted.mean(), rtol=1e-6)
    quantile = predicted.ppf(0.6)
    assert (expected.cdf(quantile) >= 0.6 - 1e-9).all()
    assert (expected.cdf(quantile - 1e-6)[quantile > 0] < 0.6).all()
    score = learner.evaluate({"all": gb.Dataset(X, label, weight=weight)})["all"]["log-score"]
    assert score == pytest.approx(-np.average(log_density(expected, label), weights=weight))


def test_the_moments_of_inflated_counts():
    predicted = fitted("zero_inflated_poisson").predict_distribution(X[:5])
    counts = np.arange(100)[:, None]
    chances = np.exp(Inflated(**predicted.parameters).logpmf(counts))
    np.testing.assert_allclose(predicted.pdf(counts), chances, atol=1e-12)
    np.testing.assert_allclose(predicted.mean(), mean := (chances * counts).sum(axis=0))
    np.testing.assert_allclose(predicted.std() ** 2, (chances * (counts - mean) ** 2).sum(axis=0))


def crps_by_definition(frozen, label):
    if hasattr(frozen, "logpmf"):
        counts = np.arange(50_000)
        return ((frozen.cdf(counts) - (counts >= label)) ** 2).sum()
    left = integrate.quad(lambda x: frozen.cdf(x) ** 2, frozen.support()[0], label)
    return left[0] + integrate.quad(lambda x: frozen.sf(x) ** 2, label, np.inf)[0]


@pytest.mark.parametrize(
    ("name", "label", "margin"),
    [
        ("normal", -1, [2, 0.5]),
        ("lognormal", 3, [0.3, -0.2]),
        ("gamma", 0.5, [1, -1]),
        ("student_t", 4, [1, 0.4, -1]),
        ("negative_binomial", 0, [-3, -2]),
        ("negative_binomial", 40, [5, -1]),
        ("negative_binomial", 1000, [7, 14]),
        ("zero_inflated_poisson", 0, [2, -1]),
        ("zero_inflated_poisson", 5, [1, 1]),
    ],
)
def test_crps_is_its_integral(name, label, margin):
    objective, margin = gb.registry.objectives.get(f"dist:{name}")(), np.array([margin], float)
    metric = gb.registry.metrics.get("crps")().for_objective(objective)
    expected = crps_by_definition(FAMILIES[name][0](*objective.inverse_link(margin)[0]), label)
    assert metric.evaluate(margin, targets_of(label=[label])) == pytest.approx(expected, rel=1e-6)


def test_a_plugin_needs_no_closed_form_for_either_score():
    @attrs.frozen
    class ByHand(gb.Objective):
        output_names, default_metric = ("loc",), "log-score"

        def gradients(self, margin, targets):
            return margin - targets.label, np.ones_like(margin)

        def distribution(self, loc):
            return stats.norm(loc)

    label = labels("normal")
    learner = train(X, label, 2, {"objective": ByHand(), "eval_metric": ["log-score", "crps"]})
    loc = learner.predict(X)
    expected = {
        "log-score": -stats.norm.logpdf(label, loc).mean(),
        "crps": Normal().crps(label, loc, 1.0).mean(),
    }
    assert learner.evaluate({"all": gb.Dataset(X, label)})["all"] == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("unit", [1e-12, 3e9])
def test_the_unit_does_not_matter(name, unit):
    plain, scaled = (fit(name, labels(name) * it).predict_distribution(X) for it in (1, unit))
    np.testing.assert_allclose(scaled.mean() / unit, plain.mean(), rtol=1e-3)
    np.testing.assert_allclose(scaled.std() / unit, plain.std(), rtol=1e-3)


@each_family
@pytest.mark.parametrize("size", [1e-6, 1])
def test_rows_without_weight_do_not_count(name, size):
    is_kept = np.arange(len(X)) % 3 > 0
    spoilt = np.where(is_kept, labels(name), 500)
    learner = fit(name, spoilt, 120, weight=size * is_kept[:2000])
    found, best = (
        it.predict_distribution(X).logpdf(labels(name)) for it in (learner, fitted(name))
    )
    assert found.mean() > best.mean() - 0.04


@each_family
def test_a_region_of_equal_labels_does_not_spoil_the_rest(name):
    label = np.where(X[:, 0] < 0, 0 if name in COUNTS else 1, labels(name))
    learner = train(X, label, 150, {"objective": f"dist:{name}", "eta": 1, "max_depth": 2})
    scores = learner.predict_distribution(X).logpdf(label)
    assert np.isfinite(scores).all()
    best = fitted(name).predict_distribution(X).logpdf(label)
    assert scores[X[:, 0] > 0.1].mean() > best[X[:, 0] > 0.1].mean() - 0.1


@each_family
def test_files_and_pickles_predict_the_same(name, tmp_path):
    learner = fitted(name)[:5]
    learner.save(tmp_path / "model.json")
    expected = pickle.loads(
        pickle.dumps(fitted(name).predict_distribution(X, iteration_range=(0, 5)))
    )
    for twin in (gb.Learner.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(learner))):
        np.testing.assert_equal(twin.predict_distribution(X).std(), expected.std())


def test_early_stopping_and_metrics_of_the_mean():
    label = labels("gamma")
    learner = gb.Learner.create(objective="dist:gamma", eval_metric=["rmse", "log-score"]).fit(
        gb.Dataset(X[:500], label[:500]),
        2000,
        evals={"new": gb.Dataset(X[500:], label[500:])},
        early_stopping_rounds=10,
    )
    predicted = learner.predict_distribution(X[500:])
    assert learner.best_score == pytest.approx(-predicted.logpdf(label[500:]).mean())
    rmse = learner.history["new"]["rmse"][learner.best_iteration]
    assert rmse == pytest.approx(np.sqrt(np.mean((predicted.mean() - label[500:]) ** 2)))


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        *[(name, 0, "above 0, but row 1") for name in ("gamma", "lognormal")],
        *[
            (name, bad, "whole numbers from 0 up, but row 1")
            for name in COUNTS
            for bad in (-1, 0.5)
        ],
    ],
)
def test_impossible_labels_are_refused(name, bad, message):
    data = gb.Dataset(X[:3], [1, bad, 2])
    with pytest.raises(gb.DataError, match=f"(?s)dist:{name}.*{message}"):
        gb.Learner.create(objective=f"dist:{name}").fit(data, 1)
    with pytest.raises(gb.DataError, match=message):
        fitted(name).evaluate({"new": data})


@each_family
def test_labels_without_spread_or_in_columns_are_refused(name):
    with pytest.raises(gb.DataError, match="labels that differ, but all are 3"):
        train(X[:3], [3, 3, 4], 1, {"objective": f"dist:{name}"}, weight=[1, 1, 0])
    with pytest.raises(gb.DataError, match="Multi-target"):
        train(X[:2], [[1, 2], [3, 4]], 1, {"objective": f"dist:{name}"})


def test_other_objectives_have_no_distribution():
    learner = train(X, FIRST, 1, {"eval_metric": "crps"})
    with pytest.raises(gb.ParameterError, match="SquaredError predicts no distribution"):
        learner.predict_distribution(X)
    with pytest.raises(gb.ParameterError, match="SquaredError predicts none"):
        learner.evaluate({"all": gb.Dataset(X, FIRST)})


def test_the_estimator_is_calibrated_in_any_unit():
    label = labels("normal")
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(shop=[f"s{it % 40}" for it in range(len(X))])
    plain, scaled = (
        GraftRegressor(objective="dist:normal", learning_rate=0.3).fit(
            frame[:600], label[:600] * unit
        )
        for unit in (1, 2**-20)
    )
    predicted = plain.predict_distribution(frame[600:])
    low, high = predicted.interval(0.8)
    assert 0.72 < np.mean((low < label[600:]) & (label[600:] < high)) < 0.85
    np.testing.assert_allclose(plain.predict(frame[600:]), predicted.mean(), rtol=1e-6)
    found = scaled.predict_distribution(frame[600:]).std() * 2**20
    np.testing.assert_allclose(found, predicted.std(), rtol=5e-3)  # Rounding may flip a tie.


def test_the_command_line_writes_the_parameters(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X[:200], columns=["a", "b"])
    frame.assign(y=labels("gamma")[:200]).to_csv("data.csv", index=False)
    for line in (
        "train data.csv --label y --set objective=dist:gamma --rounds 5 --out model.ubj",
        "predict model.ubj data.csv --ignore y --out found.csv",
        "eval model.ubj data.csv --label y --metric crps",
    ):
        assert not run(line.split())
    assert "crps" in capfd.readouterr().out
    expected = GraftRegressor.load("model.ubj").predict_distribution(frame)
    found = pd.read_csv("found.csv")
    assert list(found) == ["prediction", "mean", "shape"]
    np.testing.assert_allclose(found["shape"], expected.parameters["shape"], rtol=1e-6)


@each_family
def test_labels_that_are_all_equal_continue_a_model(name):
    start, batch = fitted(name), gb.Dataset(X[:200], np.ones(200))
    straight, resumed = start[:].fit(batch, 6), start[:].fit(batch, 3)
    resumed = gb.Learner.load(resumed.to_bytes()).fit(batch.with_fields(), 3)
    before, after = (it.evaluate({"new": batch})["new"]["log-score"] for it in (start, straight))
    assert after < before
    np.testing.assert_array_equal(resumed.predict(X), straight.predict(X))


@attrs.frozen
class Claims(f.DistributionObjective):
    output_names = ("rate",)

    def prediction(self, margin):
        return f.exp(margin.rate)

    def loss(self, margin, label, years):
        mean = years * f.exp(margin)  # The name is optional.
        return mean - label * (margin.rate + f.log(years)) + f.loggamma(label + 1)

    def fisher(self, margin, years):
        return years * f.exp(margin.rate)

    def distribution(self, rate):
        return stats.poisson(rate)


def test_a_distribution_of_one_named_parameter_and_an_exposure():
    counts = np.random.default_rng(0).poisson(FIRST * SECOND)[:400]
    data = gb.Dataset(X[:400], counts, fields={"years": SECOND[:400]})
    testing.check_objective({"objective": Claims()}, data)
    learner = gb.Learner.create(objective=Claims()).fit(data, 5)
    expected = -stats.poisson.logpmf(counts, SECOND[:400] * learner.predict(data)).mean()
    assert learner.evaluate({"all": data})["all"]["log-score"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(gb.ParameterError, match="CRPS would ignore the row field 'years'"):
        learner.set_params(eval_metric="crps").evaluate({"all": data})


@attrs.frozen
class Weibull(f.DistributionObjective):
    output_names = ("scale", "shape")

    def prediction(self, margin):
        return f.exp(margin.scale), f.exp(margin.shape)

    def loss(self, margin, label):
        z = f.exp(margin.shape) * (f.log(label) - margin.scale)
        return f.exp(z) - z - margin.shape + f.log(label)

    def fisher(self, margin):
        shape, rest = f.exp(margin.shape), 1 - np.euler_gamma
        return (shape**2, -shape * rest), (-shape * rest, rest**2 + f.pi**2 / 6)

    def distribution(self, scale, shape):
        return stats.weibull_min(shape, scale=scale)


@pytest.mark.parametrize("factor", [10, 1e3, 1e-8])
def test_an_outlier_does_not_derail_coupled_parameters(factor):
    label = FIRST * np.random.default_rng(0).weibull(8, len(X))
    clean, spoilt = gb.Dataset(X, label), gb.Dataset(X, np.r_[label[0] * factor, label[1:]])
    learner = gb.Learner.create(objective=Weibull()).fit(clean, 150)
    before = learner.evaluate({"clean": clean})["clean"]["log-score"]
    learner.fit(spoilt, 40, evals={"clean": clean})
    assert max(learner.history["clean"]["log-score"]) < before + 0.5
