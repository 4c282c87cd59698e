"""What a plugin objective or metric says is what runs, and what it learns stays with the trees."""

import ast
import pickle

import attrs
import cloudpickle
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, kernels, testing
from support import ROOT

DATA = testing.example_data("real")
X = extend.feature_values(DATA)
built_in = gb.registry.objectives.get


def fitted(objective, data=DATA, rounds=5, **params):
    return gb.Learner.create(params, objective=objective, max_depth=2).fit(data, rounds)


@attrs.frozen
class Squared(extend.ElementwiseObjective):
    default_metric = "rmse"

    @staticmethod
    def derivatives(margin, label, constants):
        return margin - label, 1.0


@attrs.frozen
class Scaled(gb.Objective):
    """It learns the errors' size, and predicts that far above the margin."""

    size: float = gb.parameter(1.0, "The size.", above=0)

    learnt = ("size",)
    default_metric = "loss"

    def gradients(self, margin, targets):
        return (margin - targets.label) / self.size, np.full(len(margin), 1 / self.size)

    @gb.shardwise
    def learn(self, margin, targets):
        return {"size": targets.mean(np.abs(margin - targets.label))}

    def losses(self, margin, targets):
        return np.abs(margin - targets.label) / self.size

    def inverse_link(self, margin):
        return margin + self.size

    def link(self, value):
        return value - self.size


class TestOverriding:
    @pytest.mark.parametrize(
        ("name", "params"),
        [
            ("reg:squarederror", {}),
            ("reg:absoluteerror", {}),
            ("multi:softprob", {}),
            ("survival:cox", {}),
            ("rank:ndcg", {"lambdarank_pair_method": "mean", "lambdarank_unbiased": True}),
        ],
    )
    def test_gradients_keeps_the_weights_draws_and_state_of_the_built_in_loss(self, name, params):
        class Damped(built_in(name)):
            def gradients(self, margin, targets):
                gradient, hessian = super().gradients(margin, targets)
                return gradient / 2, hessian

        label, weight = np.digitize(DATA.label, [1, 2]), 2.0 ** (np.arange(400) // 20 % 3)
        group = [20] * 20 if name == "rank:ndcg" else None
        data = gb.Dataset(X, label + (name == "survival:cox"), weight=weight, group=group)
        expected = fitted(built_in(name)(**params), data, eta=0.25, base_score=1)
        found = fitted(Damped(**params), data, eta=0.5, base_score=1)
        np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-4)
        assert found.objective_state.keys() == expected.objective_state.keys()

    @pytest.mark.parametrize("method", ["gradients", "derivatives"])
    def test_a_changed_loss_starts_at_its_own_best_constant(self, method):
        methods = {
            "gradients": lambda self, margin, rows: (margin - rows.label - 3, 1 + 0 * margin),
            "derivatives": staticmethod(lambda margin, label, constants: (margin - label - 3, 1.0)),
        }
        shifted = type("Shifted", (built_in("reg:squarederror"),), {method: methods[method]})
        learner, plain = fitted(shifted()), fitted("reg:squarederror")
        np.testing.assert_allclose(learner.intercept, plain.intercept + 3, rtol=1e-5)
        np.testing.assert_allclose(learner.predict(X), plain.predict(X) + 3, atol=1e-4)

    def test_the_link_decides_the_class_of_few_rows_and_of_many(self):
        class NeverFirst(built_in("multi:softmax")):
            def inverse_link(self, margin):
                return super().inverse_link(margin) * [0, 1, 1]

        learner = fitted(NeverFirst(), gb.Dataset(X, np.digitize(DATA.label, [2, 3])))
        assert learner.predict(X).min() == min(learner.predict(row[None])[0] for row in X[:9]) == 1

    @pytest.mark.parametrize("name", ["auc", "ndcg", "logloss"])
    def test_a_metrics_evaluate_runs_and_is_told_its_threads(self, name):
        class Threads(gb.registry.metrics.get(name)):
            def evaluate(self, prediction, targets):
                return kernels.allowed_threads()

        learner = fitted("reg:squarederror", eval_metric=Threads(), nthread=2)
        assert learner.evaluate({"d": DATA}) == {"d": {"Threads": learner.context.threads}}


class TestLearntState:
    def test_the_link_and_the_own_metric_see_it(self):
        learner = fitted(Scaled())
        size = np.abs(learner[:4].predict(X, output="margin") - DATA.label).mean()
        margin = learner.predict(X, output="margin")
        assert learner.objective_state["size"] == pytest.approx(size)
        np.testing.assert_allclose(learner.predict(X), margin + size, rtol=1e-5)
        np.testing.assert_allclose(learner.predict(X[:1]), margin[:1] + size, rtol=1e-5)
        loss = np.abs(margin - DATA.label).mean() / size
        assert learner.evaluate({"d": DATA})["d"]["loss"] == pytest.approx(loss)
        assert learner.set_params(base_score=9).intercept == pytest.approx(9 - size)

    def test_slices_files_and_pickles_go_on_as_a_straight_run(self, tmp_path):
        straight = fitted(Scaled(), rounds=6)
        straight[:3].save(tmp_path / "model.ubj")
        loaded = gb.Learner.load(tmp_path / "model.ubj", objective=Scaled())
        for learner in (straight[:3], loaded, pickle.loads(cloudpickle.dumps(straight[:3]))):
            np.testing.assert_equal(learner.predict(X), fitted(Scaled(), rounds=3).predict(X))
            np.testing.assert_equal(learner.fit(DATA, 3).predict(X), straight.predict(X))

    def test_early_stopping_restores_the_best_rounds(self):
        learner = gb.Learner.create(objective=Scaled(), eval_metric="rmse", max_depth=2)
        noise = DATA.with_fields(label=DATA.label[::-1])
        learner.fit(DATA, 30, evals={"noise": noise}, callbacks=[gb.EarlyStopping(3)])
        assert learner.num_rounds < 20
        assert (
            learner.objective_state == fitted(Scaled(), rounds=learner.num_rounds).objective_state
        )

    def test_a_value_that_is_not_learnt_again_stays(self):
        class Once(Scaled):
            def learn(self, margin, targets):
                return {"size": 2.0} if self.size == 1 else {}

        assert fitted(Once()).objective_state == {"size": 2}


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Scaled, {"learn": lambda *_: {"other": 1}}, r"among its learnt=\('size',\)"),
        (Scaled, {"learn": lambda *_: 3.0}, "must learn a dict"),
        (Scaled, {"learn": lambda *_: {"size": -1}}, "cannot take.*size"),
        (Squared, {"derivatives": lambda margin, label, _: (margin.missing, 1.0)}, "compiled"),
        (Squared, {"derivatives": lambda self, margin, label, _: (0.0, 1.0)}, "compiled"),
        (Squared, {"derivatives": lambda margin, label, _: (margin - label, 0.0)}, "No hessian"),
        (Squared, {"derivatives": lambda margin, label, _: (np.nan, 1.0)}, "must be finite"),
    ],
)
def test_a_fault_names_the_plugin(base, members, message):
    with pytest.raises(gb.GraftboostError, match=f"objective 'Faulty'.*{message}"):
        fitted(type("Faulty", (base,), members)(), base_score=0)


@pytest.mark.parametrize(
    ("base", "members", "check"),
    [
        (Scaled, {"learnt": ("size", "other")}, "state"),
        (Scaled, {"learn": gb.shardwise(lambda _, margin, rows: {"size": len(margin)})}, "shards"),
        (Squared, {"intercept": gb.shardwise(lambda _, rows: rows.label.mean())}, "shards"),
        (Squared, {"write_pairs": lambda _, it: it.pairs.fill(it.context.threads)}, "pairs"),
    ],
)
def test_the_checks_catch_a_broken_contract(base, members, check):
    others = ["gradient", "hessian", "learning", "margins", "save and load", "determinism"]
    testing.check_objective({"objective": base()}, DATA, skip=others)
    with pytest.raises(AssertionError, match=rf"\[{check}\]"):
        testing.check_objective(
            {"objective": type("Faulty", (base,), members)()}, DATA, skip=others
        )


def test_built_in_objectives_and_metrics_import_only_public_names():
    modules = {module.__name__: module.__all__ for module in (gb, extend, kernels)}
    imported = {
        (node.module, alias.name)
        for path in [*ROOT.glob("objectives/*.py"), *ROOT.glob("metrics/*.py")]
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module in modules
        for alias in node.names
    }
    assert len(imported) > 20
    assert not {it for it in imported if it[1] not in modules[it[0]]}


def test_an_objective_and_a_metric_read_a_named_field_of_a_subset():
    class PerExposure(gb.Objective):
        default_metric = "loss"

        def gradients(self, margin, targets):
            return margin - targets.label / targets.fields["exposure"], np.ones_like(margin)

        def losses(self, margin, targets):
            return np.square(margin - targets.label / targets.fields["exposure"])

    exposure, rows = 2.0 ** (np.arange(400) % 3), np.arange(0, 400, 2)
    data = gb.Dataset(X, DATA.label * exposure, fields={"exposure": exposure}).subset(rows)
    learner, plain = fitted(PerExposure(), data), fitted("reg:squarederror", DATA.subset(rows))
    np.testing.assert_allclose(learner.predict(X), plain.predict(X), atol=1e-5)
    error = np.square(plain.predict(X) - DATA.label)[rows].mean()
    assert learner.evaluate({"d": data})["d"]["loss"] == pytest.approx(error, rel=1e-4)


def test_the_checks_catch_a_metric_that_is_not_shardwise():
    class Largest(gb.Metric):
        higher_is_better = False
        evaluate = gb.shardwise(lambda _, prediction, rows: np.abs(prediction - rows.label).max())

    with pytest.raises(AssertionError, match=r"\[shards\] Largest differs"):
        testing.check_metric({"eval_metric": Largest()}, DATA)
