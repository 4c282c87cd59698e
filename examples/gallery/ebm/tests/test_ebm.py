import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from graftboost_ebm.command import plot_ebm

import graftboost as gb
from graftboost import testing

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "wave": rng.uniform(-3, 3, 2000),
        "slope": rng.uniform(-1, 1, 2000),
        "colour": rng.choice(["red", "green", "blue"], 2000),
    }
)
y = np.sin(X.wave) + X.slope + (X.colour == "green") + rng.normal(0, 0.3, 2000)


@pytest.fixture(scope="module")
def learner():
    return gb.Learner.create(booster="ebm", eta=0.3).fit(gb.Dataset(X, y), 100)


def test_it_recovers_each_features_function(learner):
    model = learner.view().model
    wave, slope, colour = (shape[1:, 0] for shape in model.shapes())
    assert np.std(wave[1:] - np.sin(model.edges[0])) < 0.08
    assert np.std(slope[1:] - model.edges[1]) < 0.08
    assert colour - colour[0] == pytest.approx([0, 1, 0], abs=0.08)  # Blue, green and red


def test_features_do_not_interact(learner):
    low, high = (learner.predict(X.assign(wave=value)) for value in (-1.5, 1.5))
    assert np.ptp(high - low) < 1e-5


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_it_keeps_the_contract(objective):
    data = gb.Dataset(X[:300].mask(rng.random((300, 3)) < 0.1), np.digitize(y[:300], [0, 1]))
    testing.check_model({"booster": "ebm", "objective": objective}, data)


def test_the_command_plots_a_saved_model(learner, tmp_path):
    learner.save(tmp_path / "model.ubj")
    command = [sys.executable, "-m", "graftboost", "plot-ebm", "model.ubj", "shapes.svg"]
    subprocess.run(command, cwd=tmp_path, check=True)
    drawing = (tmp_path / "shapes.svg").read_text("utf-8")
    assert all(word in drawing for word in ("wave", "slope", "green"))


def test_the_command_refuses_trees(tmp_path):
    gb.Learner.create().fit(gb.Dataset(X, y), 0).save(tmp_path / "trees.ubj")
    with pytest.raises(gb.ModelFileError, match="booster 'ebm'"):
        plot_ebm(tmp_path / "trees.ubj", tmp_path / "shapes.svg")
