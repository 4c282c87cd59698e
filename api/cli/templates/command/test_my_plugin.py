import subprocess
import sys

import numpy as np

import graftboost as gb


def test_the_command_names_the_feature_that_matters(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    gb.Learner.create().fit(gb.Dataset(X, X[:, 1]), 2).save(tmp_path / "model.json")
    command = [sys.executable, "-m", "graftboost", "my-plugin", "model.json", "--count", "1"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.split()[0] == "f1"
