"""A program for PyInstaller. It names a plugin's sampler, and does not import it."""

import pickle
import sys

import numpy as np

import graftboost as gb

assert sys.frozen
X = np.random.default_rng(0).normal(size=(4000, 5))
y = X[:, 0] * X[:, 1] > 0
learner = gb.Learner.create(objective="binary:logistic", row_sampler="mvs", subsample=0.5)
learner.fit(gb.Dataset(X[:3000], y[:3000]), 30)
predictions = learner.predict(X[3000:])
assert np.array_equal(pickle.loads(pickle.dumps(learner)).predict(X[3000:]), predictions)
accuracy = np.mean((predictions > 0.5) == y[3000:])
print(f"In a bundle: held-out accuracy {accuracy:.3f}")
assert accuracy > 0.95
