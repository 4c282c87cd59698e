"""Train with an installed graftboost that has only its declared dependencies."""

import importlib.util
import sys

import numba
import numpy as np

import graftboost as gb

assert gb.__file__.startswith(sys.prefix), gb.__file__
for name in ("core", "metrics", "api", "xgboost", "sklearn", "scipy"):
    assert importlib.util.find_spec(name) is None, f"{name} is importable"
for kind in gb.registry.__all__:
    for name in getattr(gb.registry, kind).names():
        if not name.startswith("dist:"):  # These need an extra.
            getattr(gb.registry, kind).get(name)

X = np.random.default_rng(0).normal(size=(4000, 5))
y = X[:, 0] * X[:, 1] > 0
learner = gb.Learner.create(objective="binary:logistic").fit(gb.Dataset(X[:3000], y[:3000]), 30)
accuracy = np.mean((learner.predict(X[3000:]) > 0.5) == y[3000:])
print(f"Python {sys.version.split()[0]}, numba {numba.__version__}: accuracy {accuracy:.3f}")
assert accuracy > 0.95
