import numpy as np

import graftboost as gb
from graftboost import testing


def test_the_command_names_the_feature_that_matters(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    gb.Learner.create().fit(gb.Dataset(X, X[:, 1]), 2).save(tmp_path / "model.json")
    printed = testing.check_command("my-plugin", [tmp_path / "model.json", "--count", 1])
    assert printed.split()[0] == "f1"
