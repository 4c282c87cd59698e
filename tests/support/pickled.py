"""Objects that between them name every kind of class that a user's pickle can.

Only public names are used, so that any release can run `write` to make its own fixture.
"""

import pickle

import attrs
import numpy as np
import pandas as pd

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost import extend, formula
from graftboost.sklearn import GraftRegressor

ROWS = np.arange(60)
X = np.c_[ROWS % 8, ROWS // 8].astype(np.float32)
y = X[:, 0] + np.sin(ROWS)
FRAME = pd.DataFrame({"size": X[:, 0], "town": pd.Categorical(np.array([*"abc"])[ROWS % 3])})
SMALL = {"max_depth": 2, "nthread": 1}


@attrs.frozen
class Squared(formula.FormulaObjective):
    scale: float = gb.parameter(1.0, "A factor on the loss.")

    def loss(self, margin, label):
        return self.scale * (margin - label) ** 2


@attrs.frozen(eq=False)
class Wrapper:
    """A plugin's own model, which is pickled as it is, along with its Snapshot."""

    inner: object

    @property
    def num_rounds(self):
        return self.inner.num_rounds

    def select(self, rounds):
        return Wrapper(self.inner.select(rounds))


@attrs.frozen
class Wrapping(extend.Booster):
    """Trains as a built-in booster does, but keeps the model in a `Wrapper`."""

    inner: extend.Booster

    def updater_names(self):
        return self.inner.updater_names()

    @property
    def updater_contract(self):
        return self.inner.updater_contract

    def start(self, num_features, num_outputs):
        return Wrapper(self.inner.start(num_features, num_outputs))

    def boost(self, model, step):
        return Wrapper(self.inner.boost(model.inner, step))

    def add_margin(self, model, rounds, data, margin, context):
        self.inner.add_margin(model.inner, rounds, data, margin, context)


def built_in(kind, name, **fields):
    return getattr(gb.registry, kind).get(name)(**fields)


def models():
    """Return fitted models by name, each with the rows that it predicts."""

    def trained(rows=X, **params):
        return gb.Learner.create(params).fit(gb.Dataset(rows, y), 3), rows

    stopping = {"eval_set": [(X, -y)], "verbose": False}
    xgb_callbacks = [xgb.callback.EarlyStopping(rounds=2), xgb.callback.EvaluationMonitor(period=9)]
    return {
        "instances": trained(
            booster=built_in("boosters", "dart", rate_drop=0.5),
            objective=built_in("objectives", "reg:pseudohubererror", huber_slope=2.0),
            eval_metric=built_in("metrics", "mae"),
        ),
        "hist": trained(updater=[built_in("updaters", "hist"), built_in("updaters", "prune")]),
        "approx": trained(updater=built_in("updaters", "approx")),
        "formula": trained(objective=Squared(2.0), eval_metric=Squared().loss_metric(), **SMALL),
        "plugin of trees": trained(FRAME, booster=Wrapping(extend.GBTree()), **SMALL),
        "plugin of linear leaves": trained(
            booster=Wrapping(extend.GBTree(linear_tree=True)), **SMALL
        ),
        "plugin of a linear model": trained(booster=Wrapping(built_in("boosters", "linear"))),
        "estimator": (GraftRegressor(objective=Squared(), n_estimators=3).fit(FRAME, y), FRAME),
        "xgboost estimator": (
            xgb.XGBRegressor(
                n_estimators=5, eval_metric=built_in("metrics", "mae"), callbacks=xgb_callbacks
            ).fit(X, y, **stopping),
            X,
        ),
    }


def used_callbacks():
    callbacks = [
        gb.EarlyStopping(2),
        gb.PrintScores(100),
        gb.LearningRateSchedule([0.1] * 20),
    ]
    fit_with(callbacks)
    return [*callbacks, gb.Checkpoint("model.ubj")]


def fit_with(callbacks):
    evals = {"opposite": gb.Dataset(X, -y)}
    return gb.Learner.create(SMALL).fit(gb.Dataset(X, y), 20, evals=evals, callbacks=callbacks)


def errors():
    caught = [kind("message") for kind in public_names().values() if _is_an_error(kind)]
    learner = fit_with([])
    for mistake in (lambda: learner[99], lambda: learner.fit(X)):
        try:
            mistake()
        except gb.GraftboostError as error:
            caught.append(error)
    return caught


def public_names():
    """Return the classes and functions that cloudpickle names for a plugin in a script."""
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (gb, extend, formula)
        for name in module.__all__
    }
    return {
        path: it
        for path, it in found.items()
        if callable(it) and it.__module__.startswith("graftboost") and hasattr(it, "__qualname__")
    }


def declaration():
    """Return what cloudpickle stores of a field that `gb.parameter` has declared."""
    field = attrs.fields(Squared).scale
    return field.validator, dict(field.metadata)


def components():
    """Return an instance of each built-in component, by registry and name."""
    kinds = {
        (registry, name): getattr(gb.registry, registry).get(name)
        for registry in gb.registry.__all__
        for name in getattr(gb.registry, registry).names()
    }
    return {key: _instance(kind) for key, kind in kinds.items()}


def write(path):
    """Store each object as a pickle of its own, so that one failure does not hide the others."""
    fitted = models()
    objects = {
        **{name: model for name, (model, _) in fitted.items()},
        "callbacks": used_callbacks(),
        "errors": errors(),
        "public names": public_names(),
        "components": components(),
        "declaration": declaration(),
    }
    stored = {name: pickle.dumps(it) for name, it in objects.items()}
    expected = {name: model.predict(rows).tolist() for name, (model, rows) in fitted.items()}
    path.write_bytes(pickle.dumps((stored, expected)))


def _is_an_error(kind):
    return isinstance(kind, type) and issubclass(kind, Exception)


def _instance(kind):
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    required = [field for field in fields if field.init and field.default is attrs.NOTHING]
    return kind(
        **{it.name: _instance(it.type) if attrs.has(it.type) else (0.5,) for it in required}
    )
