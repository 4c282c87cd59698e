"""Print digests of a few models and their margins, which must be the same on every machine."""

import hashlib
from unittest import mock

import numpy as np

import graftboost as gb
from graftboost.boosters.predictor import prediction

# No normal draws, since NumPy makes them with the system's logarithm.
random = np.random.default_rng(0)
X = random.uniform(-2, 2, (30_000, 12)).astype(np.float32)
X[:, 0] = random.integers(20, size=len(X))
signal = X[:, 0] % 3 + X[:, 1] * X[:, 2] + random.uniform(-1, 1, len(X))
X[random.random(X.shape) < 0.1] = np.nan
X[:, 8:] *= random.random((len(X), 4)) < 0.02  # Columns for EFB

CASES = {
    "reg:squarederror": (signal, {"subsample": 0.8, "colsample_bynode": 0.7}),
    "binary:logistic": (signal > 1, {"grow_policy": "lossguide", "max_leaves": 20}),
    "multi:softprob": (np.digitize(signal, [0, 2]), {"monotone_constraints": [0, 1] + [0] * 10}),
}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


for objective, (label, parameters) in CASES.items():
    learner = gb.Learner.create(parameters, objective=objective, nthread=2)
    learner.fit(gb.Dataset(X, label, feature_types=["c"] + ["q"] * 11), 40, progress=False)
    with mock.patch.object(prediction, "is_faster", return_value=False):
        walked = learner.predict(X, output="margin")
    with mock.patch.object(prediction, "is_faster", return_value=True) as is_faster:
        by_vectors = learner.predict(X, output="margin")
    assert is_faster.called, "The vector predictor did not run."
    assert np.array_equal(walked, by_vectors), "The two predictors differ."
    assert len(np.unique(walked)) > 1000
    print(objective, digest(learner.to_bytes()), digest(walked.tobytes()), flush=True)
