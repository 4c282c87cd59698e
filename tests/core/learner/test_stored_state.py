"""A pickle and a configuration of each version, which every later release must open."""

import pickle
from pathlib import Path

import numpy as np

import graftboost as gb

FIXTURES = Path(__file__).with_name("fixtures")
PARAMS = {"rate_drop": 0.5, "max_depth": 2, "monotone_constraints": {0: 1}, "nthread": 1}
X = np.c_[np.arange(40) % 8, np.arange(40) // 8]


def test_a_pickle_of_version_1():
    learner = pickle.loads((FIXTURES / "version-1.pickle").read_bytes())
    assert learner.params == PARAMS
    np.testing.assert_array_equal(learner.predict(X), np.load(FIXTURES / "version-1.expected.npy"))


def test_a_configuration_of_version_1():
    learner = gb.Learner.create()
    learner.load_config((FIXTURES / "version-1-config.json").read_text())
    assert learner.params == PARAMS
