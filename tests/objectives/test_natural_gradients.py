"""Full hessians, Fisher matrices and named outputs."""

import attrs
import numpy as np
import pytest
from scipy import special, stats

import graftboost as gb
from graftboost import formula as f
from graftboost import testing
from graftboost.core.contracts.natural_gradient import natural_pair
from support import classes_of, margins, table, train

X, SIGNAL = table(rows=400, missing=0)
LABELS = np.column_stack([SIGNAL, X[:, 1] - SIGNAL])
PRECISION = np.array([[4, 5.9], [5.9, 9]])
EXACT = {"lambda": 0, "min_child_weight": 0, "max_depth": 3}


@attrs.frozen
class Correlated(gb.Objective):
    """Normal errors that are nearly opposite. Steps by the diagonal alone would crawl."""

    output_names, default_metric = ("left", "right"), "loss"
    matrix = PRECISION

    def losses(self, margin, targets):
        error = margin - targets.label
        return (error @ PRECISION * error).sum(axis=1) / 2

    def gradients(self, margin, targets):
        return (margin - targets.label) @ PRECISION, np.tile(self.matrix, (len(margin), 1, 1))

    def intercept(self, targets):
        return targets.mean(targets.label)


class CorrelatedFormula(f.FormulaObjective):
    output_names, label_columns = ("left", "right"), 2
    intercept = Correlated.intercept

    def loss(self, margin, label):
        left, right = margin.left - label[0], margin.right - label[1]
        return 2 * left**2 + 5.9 * left * right + 4.5 * right**2

    def fisher(self, margin):
        return PRECISION.tolist()


def draw(margin, random):
    return margin + random.multivariate_normal([0, 0], np.linalg.inv(PRECISION), len(margin))


def changed(base, **members):
    return type("Changed", (base,), members)()


@pytest.mark.parametrize(
    "objective", [Correlated(), CorrelatedFormula()], ids=["arrays", "formula"]
)
def test_the_natural_gradient_of_correlated_errors_is_the_residual(objective):
    weight = 1 + np.arange(len(X)) % 3
    found = train(X, LABELS, 3, {"objective": objective, **EXACT}, weight=weight)
    expected = train(X, LABELS, 3, EXACT, weight=weight)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-3)
    testing.check_objective({"objective": objective}, gb.Dataset(X, LABELS), draw_labels=draw)


def test_pairs_solve_the_matrix_in_any_units():
    random = np.random.default_rng(0)
    roots = random.normal(size=(50, 3, 6)) * np.array([1e-8, 1, 1e8])[:, None]
    matrix, step = roots @ roots.swapaxes(1, 2), random.normal(size=(50, 3)) * [1e8, 1, 1e-8]
    gradient, hessian = natural_pair(np.einsum("rij,rj->ri", matrix, step), matrix)
    np.testing.assert_allclose(gradient / hessian, step)
    diagonal = natural_pair(np.array([[1.0, 2, 3]]), np.diag([4.0, 0, -5])[None])
    np.testing.assert_allclose(diagonal, [[[1, 2, 3]], [[4, 0, 5]]])


def test_a_singular_matrix_trains():
    label, learner = classes_of(SIGNAL, 3).astype(int), gb.Learner.create(max_depth=3)
    data, chances = gb.Dataset(X, label), np.full((len(X), 3), 1 / 3)
    for _ in range(15):
        hessian = chances[:, :, None] * (np.eye(3) - chances[:, None, :])
        learner.boost(data, chances - np.eye(3)[label], hessian)
        chances = special.softmax(margins(learner, X), axis=1)
    assert np.mean(chances.argmax(axis=1) == label) > 0.85


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (changed(Correlated, matrix=np.triu(PRECISION)), "must be symmetric"),
        (changed(Correlated, matrix=PRECISION * np.nan), "hessian must be finite"),
        (changed(Correlated, matrix=np.eye(3)), r"hessian has shape \(400, 3, 3\)"),
        (changed(Correlated, output_names=("a", "a")), "a different name for each"),
        (changed(CorrelatedFormula, fisher=lambda _, m: [[1, 2], [3, 9]]), "must be symmetric"),
        (changed(CorrelatedFormula, fisher=lambda _, m: [1, 2, 3]), "must return 2"),
        (changed(CorrelatedFormula, fisher=lambda _, m: [1, -1]), "must be positive"),
        (changed(CorrelatedFormula, fisher=lambda _, m: [[1, 2], [2, 1]]), "must be positive"),
    ],
)
def test_a_faulty_matrix_is_refused_by_name(objective, message):
    with pytest.raises(gb.GraftboostError, match=f"(?s)Changed.*{message}"):
        train(X, LABELS, 1, {"objective": objective})


@pytest.mark.parametrize(("check", "options"), [("hessian", {}), ("fisher", {"draw_labels": draw})])
def test_the_checks_find_a_wrong_entry(check, options):
    data = gb.Dataset(X, LABELS)
    testing.check_objective({"objective": Correlated()}, data, **options)
    wrong = changed(Correlated, matrix=np.array([[4, 5], [5, 9]]))
    with pytest.raises(AssertionError, match=rf"\[{check}\]"):
        testing.check_objective({"objective": wrong}, data, **options)


def test_the_checks_find_a_loss_that_is_not_the_distributions():
    normal = gb.registry.objectives.get("dist:normal")
    wrong = changed(normal, distribution=lambda _, loc, scale: stats.laplace(loc, scale))
    with pytest.raises(AssertionError, match=r"\[distribution\] The loss must be the negative log"):
        testing.check_objective({"objective": wrong}, gb.Dataset(X, SIGNAL))
