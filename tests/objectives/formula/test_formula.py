"""Losses written as formulas."""

import math
import pickle
import sys

import attrs
import numpy as np
import pytest
import sympy
from scipy import optimize, special, stats

import graftboost as gb
from graftboost import formula as f
from graftboost import testing
from graftboost.core.cluster.shard import Shard
from graftboost.objectives.formula.source import define
from graftboost.updaters.refit import sums_by_group
from support import assert_same_trees, margins, table, train, trees_of
from support.losses import targets_of

X, SIGNAL = table(rows=1000, missing=0)
CLASSES = 1.0 * (SIGNAL > 0.2)
WIDE = 1e6 + 1e4 * SIGNAL


@attrs.frozen
class Logistic(f.FormulaObjective):
    def loss(self, margin, label):
        chance = 1 / (1 + f.exp(-margin))
        return -label * f.log(chance) - (1 - label) * f.log(1 - chance)

    def prediction(self, margin):
        return f.sigmoid(margin)


@attrs.frozen
class Focal(Logistic):
    gamma: float = gb.parameter(2.0, at_least=0)

    def loss(self, margin, label):
        chance = f.exp(margin) / (1 + f.exp(margin))
        right = label * chance + (1 - label) * (1 - chance)
        return -((1 - right) ** self.gamma) * f.log(right)


@attrs.frozen
class Pinball(f.FormulaObjective):
    level: float = 0.5

    def loss(self, margin, label):
        return f.Max(self.level * (label - margin), (self.level - 1) * (label - margin))


@attrs.frozen
class Gaussian(f.FormulaObjective):
    outputs = 2

    def loss(self, margin, label):
        mean, log_scale = margin
        return log_scale + ((label - mean) / f.exp(log_scale)) ** 2 / 2

    def prediction(self, margin):
        return margin[0], f.exp(margin[1])


def written(loss, **members):
    members["loss"] = lambda self, margin, label: loss(margin, label)
    return attrs.frozen(type("Written", (f.FormulaObjective,), members))()


def exact(objective, margin, label):
    """SymPy's own derivatives of the formula as it was written, to hundreds of digits."""
    symbol = sympy.Symbol("m", real=True)
    loss = objective.loss(symbol, sympy.Rational(label))
    loss = loss.xreplace({number: sympy.Rational(number) for number in loss.atoms(sympy.Float)})
    terms = [loss.diff(symbol, order).subs(symbol, sympy.Rational(margin)) for order in range(3)]
    return [float(term.evalf(20, maxn=1000)) for term in terms]


def assorted(m, y):
    huber = f.where(abs(m - y) < 1, (m - y) ** 2 / 2, abs(m - y) - 0.5)
    smooth = f.log(sympy.cosh(m - y)) + f.sqrt(1 + m**2) + f.logsumexp(m, -2 * m, y)
    return huber + smooth + f.loggamma(y + f.softplus(m / 20)) + f.Min(m, 2) + abs(m - 3) ** 1.5


@pytest.mark.parametrize(
    "objective", [Logistic(), Focal(), Focal(0.5), Focal(0), written(assorted)], ids=repr
)
def test_derivatives_are_exact_at_large_margins(objective):
    margin, label = np.meshgrid([-80, -20, -0.75, 0.25, 4, 40, 80], [0, 1])
    margin, targets = margin.ravel(), targets_of(label=label.ravel())
    expected = [exact(objective, *row) for row in zip(margin, label.ravel(), strict=True)]
    found = [objective.losses(margin, targets), *objective.gradients(margin, targets)]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-6, atol=1e-15)


def test_the_functions_keep_their_edge_cases():
    margin, targets = np.array([-2, 0, 2, -2, -2, 0]), targets_of(label=[3, 2, -1, 2, 0.5, 0])
    losses = written(lambda m, y: m**y).losses(margin, targets)
    np.testing.assert_allclose(losses, [-8, 0, 0.5, 4, np.nan, 1])


def test_the_source_is_plain_python_with_its_functions_by_name():
    formula, constants = Gaussian().traced()
    derivatives = define(formula.derivatives, {"exp": math.exp})
    assert derivatives(1.0, math.log(2), 5.0, *constants) == pytest.approx((-1, 0.25, -3, 8))


@pytest.mark.parametrize("more", [{}, {"booster": "gblinear"}, {"rate_drop": 0.3}], ids=str)
def test_logistic_loss_trains_as_the_built_in_one(more):
    weight = np.arange(len(X)) % 3
    ours, built_in = (
        train(X, CLASSES, 8, {"objective": objective, **more}, weight=weight)
        for objective in (Logistic(), "binary:logistic")
    )
    np.testing.assert_allclose(ours.predict(X), built_in.predict(X), atol=1e-5)
    evals = {"all": gb.Dataset(X, CLASSES, weight=weight)}
    logloss = built_in.evaluate(evals)["all"]["logloss"]
    assert ours.evaluate(evals) == {"all": {"loss": pytest.approx(logloss, rel=1e-4)}}


def test_another_value_of_a_parameter_shares_the_compiled_code():
    (first, two), (second, three) = Focal(2.0).traced(), Focal(3).traced()
    assert first is second
    assert (two, three) == ((2,), (3,))


def test_prediction_derives_nothing():
    saved = train(X, CLASSES, 1, {"objective": Logistic()}).to_bytes()
    unused = written(lambda m, y: sympy.zeta(m), prediction=Logistic.prediction)
    loaded = gb.Learner.load(saved, objective=unused)
    np.testing.assert_allclose(loaded.predict(X), special.expit(margins(loaded, X)), rtol=1e-6)


def test_intercepts_minimise_the_loss():
    weight = np.random.default_rng(0).uniform(size=len(X))
    wide = targets_of(label=WIDE, weight=weight)
    quantile = np.quantile(wide.label, 0.9, method="inverted_cdf", weights=weight)
    assert Pinball(0.9).intercept(wide) == pytest.approx([float(quantile)], rel=2e-7)
    mean = np.average(wide.label, weights=weight)
    scale = np.sqrt(np.average((wide.label - mean) ** 2, weights=weight))
    assert Gaussian().intercept(wide) == pytest.approx([mean, np.log(scale)], rel=1e-6)
    best = optimize.minimize_scalar(
        lambda m: sum(exact(Focal(), m, y)[0] * n for y, n in enumerate((9, 1))), (-2, 0), tol=1e-5
    )
    assert Focal().intercept(targets_of(label=[0] * 9 + [1])) == pytest.approx([best.x], abs=1e-4)
    assert special.expit(Logistic().intercept(targets_of(label=[0, 0]))) < 1e-6


def test_refitted_leaves_have_the_same_bits_in_any_order_of_rows():
    weight = np.random.default_rng(0).uniform(size=len(X)).astype(np.float32)
    groups = (X[:, 0] > 0).astype(np.int32)
    values = (SIGNAL * np.where(groups, 1e20, 1e-20)).astype(np.float32)
    forward, backward = (
        sums_by_group(
            *(part[::step].copy() for part in (values, weight, groups)), 2, Shard.whole(len(values))
        )
        for step in (1, -1)
    )
    np.testing.assert_array_equal(forward, backward)
    np.testing.assert_allclose(forward, np.bincount(groups, values * weight), rtol=1e-6)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"rate_drop": 0.05},
        {"subsample": 0.6, "num_parallel_tree": 2},
        {"subsample": 0.6, "sampling_method": "gradient_based"},
        {"linear_tree": True},
        {"refit_leaves": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("unit", [1e-9, 1])
def test_a_loss_without_curvature_converges_in_any_unit(more, unit):
    label = WIDE * unit
    learner = train(X, label, 25, {"objective": Pinball(), "max_depth": 4, **more})
    assert np.abs(learner.predict(X) - label).mean() < 0.33 * 1e4 * unit  # The noise leaves 0.24.


def test_the_linear_booster_finds_a_quantile_line():
    label = 1e4 * (X[:, 0] - 2 * X[:, 1] + np.random.default_rng(0).normal(size=len(X)))
    learner = train(X, label, 60, {"objective": Pinball(0.9), "booster": "gblinear"})
    np.testing.assert_allclose(learner.importance()[:2], [1e4, -2e4], atol=1500)
    assert np.mean(learner.predict(X) >= label) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("parallel", [1, 3])
def test_refitted_leaves_are_their_rows_quantiles(parallel):
    params = {"eta": 0.5, "lambda": 0, "max_depth": 2, "num_parallel_tree": parallel}
    learner = train(X, WIDE, 1, {"objective": Pinball(0.73), **params})
    leaves, steps = learner.predict(X, output="leaf")[:, 0], margins(learner, X) - learner.intercept
    for leaf in np.unique(leaves):
        residuals = WIDE[leaves == leaf] - learner.intercept
        best = np.quantile(residuals, 0.73, method="inverted_cdf")
        np.testing.assert_allclose(steps[leaves == leaf], 0.5 * best, rtol=5e-3, atol=5)


def test_rows_that_are_not_sampled_do_not_move_a_leaf():
    label, params = np.arange(50.0), {"objective": Pinball(), "eta": 1, "lambda": 0}
    medians = {
        round(
            train(np.zeros((50, 1)), label, 1, {**params, "subsample": 0.2, "seed": seed}).predict(
                [[0]]
            )[0]
        )
        for seed in range(6)
    }
    assert len(medians) > 3


def test_refitting_keeps_the_limits_on_leaves():
    params = {"objective": Pinball(0.8), "eta": 0.5}
    limited = train(X, WIDE, 2, {**params, "max_delta_step": 100})
    assert max(np.abs(tree.value).max() for tree in trees_of(limited)) == 50
    assert not trees_of(train(X, WIDE, 1, {**params, "alpha": 1e12}))[0].value.any()
    rising = train(X, WIDE, 10, {**params, "monotone_constraints": [1, -1]})
    for feature, direction in enumerate((1, -1)):
        probe = np.repeat(X[:100], 41, axis=0)
        probe[:, feature] = np.tile(np.linspace(-2, 2, 41), 100)
        changes = direction * np.diff(rising.predict(probe).reshape(100, 41))
        assert changes.min() >= 0 < changes.max()


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_gaussian_learns_its_mean_and_its_scale(strategy, unit):
    rng = np.random.default_rng(0)
    features = rng.integers(2, size=(4000, 2))
    mean, scale = unit * (100 + 5 * features[:, 0]), unit * (1 + 3 * features[:, 1])
    params = {"objective": Gaussian(), "multi_strategy": strategy}
    predicted = train(features, rng.normal(mean, scale), 30, params).predict(features)
    np.testing.assert_allclose(predicted[:, 0], mean, atol=0.4 * unit)
    np.testing.assert_allclose(predicted[:, 1], scale, rtol=0.1)


@pytest.mark.parametrize("more", [{}, {"linear_tree": True}, {"subsample": 0.5}], ids=str)
def test_a_few_rows_of_tiny_variance_do_not_make_it_diverge(more):
    rng = np.random.default_rng(0)
    features = (rng.random((5000, 1)) < 0.1) * 1.0
    scale = np.where(features[:, 0], 0.01, 1)
    learner = train(features, rng.normal(0, scale), 40, {"objective": Gaussian(), **more})
    np.testing.assert_allclose(learner.predict(features)[:, 1], scale, rtol=0.15)


def test_a_leaf_whose_newton_step_overshoots_is_searched():
    features, weight = np.arange(100)[:, None] // 99, np.arange(100) % 2 + 1
    label = 1 + 999 * features[:, 0]
    params = {"objective": written(lambda m, y: f.exp(m) - y * m), "eta": 1, "lambda": 0}
    learner = train(features, label, 1, params, weight=weight)
    assert learner.predict([[1]]) == pytest.approx([np.log(1000)], abs=0.01)


def test_negative_curvature_does_not_reach_the_trees():
    start = np.where(np.arange(len(X)) % 10, 0, 5 - 10 * CLASSES)
    data = gb.Dataset(X, CLASSES, base_margin=start)
    assert Focal().gradients(start, data.targets)[1].min() < 0
    pairs = np.empty((1, len(X), 2), np.float32)
    learner = gb.Learner.create(objective=Focal())
    Focal().write_pairs(gb.extend.GradientRequest(start[:, None], data.targets, pairs))
    assert pairs[..., 1].min() > 0
    losses = learner.fit(data, 15, evals={"all": data}).history["all"]["loss"]
    assert (np.diff(losses) < 0).all()


def test_any_thread_count_and_a_pause_give_the_same_model():
    features, label = table(rows=110_000, columns=2)
    data, params = gb.Dataset(features, label), {"objective": Pinball(0.3), "subsample": 0.7}
    paused = pickle.dumps(gb.Learner.create(params, nthread=2).fit(data, 1))
    straight = gb.Learner.create(params, nthread=1).fit(data, 2)
    assert_same_trees(pickle.loads(paused).fit(data, 1), straight)


def test_base_score_is_a_prediction():
    learner = train(X, SIGNAL, 0, {"objective": Gaussian(), "base_score": [-3, 20]})
    np.testing.assert_allclose(learner.predict(X[:1]), [[-3, 20]], rtol=1e-6)
    with pytest.raises(gb.ParameterError, match="outside the range"):
        train(X, CLASSES, 0, {"objective": Logistic(), "base_score": 2})


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda m, y: np.log(m), "failed.*in place of NumPy's"),
        (lambda m, y: m if m > y else y, "failed.*`where`"),
        (lambda m, y: f.softplus(-m) if y == 1 else f.softplus(m), "branches on a value"),
        (lambda m, y: f.Max(y - m, 0) ** 2 if y == 5 else (y - m) ** 2, "branches on a value"),
        (lambda m, y: m**2 if y != 2.5 else m, "branches on a value"),
        (lambda m, y: m**2 if y in {3, 4} else m, "branches on a value"),
        (lambda m, y: m**2 if y in (3, 4) else m, "branches on a value"),
        (lambda m, y: m**2 if y - 1 else m, "branches on a value"),
        (lambda m, y: {7: m}.get(y, m**2), "branches on a value"),
        (lambda m, y: sympy.zeta(m), "cannot use zeta"),
        (lambda m, y: m * sympy.Symbol("k"), "symbol of its own, k"),
        (lambda m, y: f.Piecewise((m**2, m > y)), "last condition"),
        (lambda m, y: (m, y), "one expression"),
        (lambda m, y: m * y, "falls without end"),
        (lambda m, y: m - y * f.log(m), "gradient that is finite"),
    ],
)
def test_a_faulty_formula_is_refused_by_name(loss, message):
    with pytest.raises(gb.GraftboostError, match=f"(?s)objective 'Written'.*{message}"):
        train(X, CLASSES, 1, {"objective": written(loss)})


def test_labels_must_have_the_declared_columns():
    labels = np.column_stack([SIGNAL - 1, SIGNAL + 3])
    with pytest.raises(gb.DataError, match="Pinball takes 1 label_columns"):
        train(X, labels, 1, {"objective": Pinball()})
    between = written(lambda m, y: (m - y[0]) ** 2 / 4 + (m - y[1]) ** 2 / 4, label_columns=2)
    expected = train(X, 1e3 * (SIGNAL + 1), 3).predict(X)
    found = train(X, 1e3 * labels, 3, {"objective": between}).predict(X)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_without_sympy_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    monkeypatch.delitem(sys.modules, "graftboost.formula")
    with pytest.raises(ImportError, match=r"\.\[formula\]"):
        __import__("graftboost.formula")


@attrs.frozen
class Cauchy(f.FormulaObjective):
    width: float = 1.0

    def loss(self, margin, label):
        return f.log(1 + ((margin - label) / self.width) ** 2)


class Relative(f.FormulaObjective):
    def loss(self, margin, label):
        return ((margin - label) / label) ** 2


def heavy_tailed(rows=1500):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 4))
    return features, features[:, 0] + 0.5 * random.standard_t(5, rows)


@pytest.mark.parametrize("unit", [1, 1e-2, 1e-5])
def test_a_robust_loss_stays_near_its_labels_in_any_unit(unit):
    features, label = heavy_tailed()
    learner = gb.Learner.create(objective=Cauchy(unit)).fit(gb.Dataset(features, label * unit), 60)
    prediction = learner.predict(features) / unit
    assert np.abs(prediction).max() < 1.5 * np.abs(label).max()
    assert np.median(np.abs(prediction - label)) < 0.3


def test_faint_fixed_curvature_still_learns():
    features, label = heavy_tailed()
    learner = gb.Learner.create(objective=Relative()).fit(
        gb.Dataset(features, 1000 + 50 * label), 30
    )
    assert np.corrcoef(learner.predict(features), label)[0, 1] > 0.85


def test_other_faint_losses_still_learn():
    features, label = heavy_tailed()
    data = gb.Dataset(features, label)
    faint, plain = (
        gb.Learner.create().boost(data, label * size, np.full(1500, size)) for size in (2**-20, 1)
    )
    np.testing.assert_allclose(faint.predict(features), plain.predict(features), atol=1e-5)


def test_an_unregistered_instance_passes_the_checks():
    testing.check_objective({"objective": Relative()}, testing.example_data("positive"))


def test_a_formula_may_branch_on_a_parameter():
    @attrs.frozen
    class Power(f.FormulaObjective):
        power: float = 1.0

        def loss(self, margin, label):
            return f.Abs(margin - label) if self.power == 7 else (margin - label) ** 2

    losses = [Power(it).losses(np.array([3.0]), targets_of(label=[0])) for it in (7.0, 1.0)]
    assert losses == [3, 9]


class NegativeBinomial(f.FormulaObjective):
    outputs = 2

    def loss(self, margin, label):
        mean, size = f.exp(margin[0]), f.exp(margin[1])
        ways = f.loggamma(label + size) - f.loggamma(size) - f.loggamma(label + 1)
        return -(ways + size * f.log(size / (size + mean)) + label * f.log(mean / (size + mean)))


@pytest.mark.parametrize("seed", range(4))
def test_a_best_constant_at_infinity_still_trains(seed):
    """These counts vary less than Poisson's, so the best size is infinite."""
    counts = np.random.default_rng(seed).binomial(6, special.expit(0.3 * X[:, 0]))
    learner = train(X, counts, 30, {"objective": NegativeBinomial(), "max_depth": 3, "eta": 0.1})
    poisson = -stats.poisson.logpmf(counts, np.exp(margins(learner, X)[:, 0])).mean()
    assert poisson < -stats.poisson.logpmf(counts, counts.mean()).mean()
    found = learner.evaluate({"all": gb.Dataset(X, counts)})["all"]["loss"]
    assert found == pytest.approx(poisson, abs=0.01)


def below(z):
    return (1 + sympy.erf(z / f.sqrt(2))) / 2


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (lambda m, y: -f.log(sympy.erfc(m / f.sqrt(2)) / 2), lambda m: -special.log_ndtr(-m)),
        (lambda m, y: -f.log(1 - below(m)), lambda m: -special.log_ndtr(-m)),
        (
            lambda m, y: -f.log(below(m + 1) - below(m - 1)),
            lambda m: -log_between(m),
        ),
        (
            lambda m, y: -f.log(0.3 * f.exp(-(m**2)) + 0.7 * f.exp(-((m - 2) ** 2))),
            lambda m: -np.logaddexp(np.log(0.3) - m**2, np.log(0.7) - (m - 2) ** 2),
        ),
    ],
    ids=["erfc", "1 - cdf", "interval", "mixture"],
)
def test_logarithms_of_tails_keep_their_digits(loss, reference):
    margin, step = np.array([-300, -50, -8, 0.5, 8, 28, 29, 300]), 1e-3
    objective, targets = written(loss), targets_of(label=np.zeros(8))
    low, at, high = (reference(margin + shift) for shift in (-step, 0, step))
    expected = [at, (high - low) / (2 * step), (high - 2 * at + low) / step**2]
    found = [objective.losses(margin, targets), *objective.gradients(margin, targets)]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def log_between(margin):
    near, far = (special.log_ndtr(side - np.abs(margin)) for side in (1, -1))
    return near + np.log(-np.expm1(far - near))


def test_a_censored_normal_starts_far_from_zero():
    class Tobit(f.FormulaObjective):
        def loss(self, margin, label, is_seen):
            z = label - margin
            return f.where(f.Eq(is_seen, 1), z**2 / 2, -f.log(sympy.erfc(z / f.sqrt(2)) / 2))

    true = 50 + np.random.default_rng(0).normal(size=len(X))
    fields = {"is_seen": true < 50}
    learner = train(X, np.minimum(true, 50), 2, {"objective": Tobit()}, fields=fields)
    assert learner.intercept == pytest.approx(50, abs=0.1)


class Exposed(f.FormulaObjective):
    def loss(self, margin, label, exposure):
        return exposure * f.exp(margin) - label * margin


def test_a_field_is_read_by_name():
    random = np.random.default_rng(0)
    exposure = random.uniform(0.5, 2, len(X))
    counts = random.poisson(exposure * np.exp(SIGNAL / 3))
    fields = {"other": -exposure, "exposure": exposure}
    found = train(X, counts, 5, {"objective": Exposed()}, fields=fields)
    plain = written(lambda m, y: f.exp(m) - y * m)
    expected = train(X, counts / exposure, 5, {"objective": plain}, weight=exposure)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"exposed": SIGNAL}, "no field 'exposure'"), ({"exposure": X}, "must be one column")],
)
def test_an_unusable_field_is_refused_by_name(fields, message):
    with pytest.raises(gb.DataError, match=f"(?s)Exposed.*{message}"):
        train(X, CLASSES, 1, {"objective": Exposed()}, fields=fields)
