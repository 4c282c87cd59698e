"""Models from many releases of XGBoost and LightGBM predict what their writers did."""

import json

import numpy as np
import pytest

import graftboost as gb
from support import ROOT

CORPUS = ROOT.parent / "shared" / "models"
INDEX = CORPUS / "index.json"
ABSENT = pytest.param(None, marks=pytest.mark.skip("the models are not beside this checkout"))
ENTRIES = json.loads(INDEX.read_text("utf-8")) if INDEX.exists() else [ABSENT]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry and entry["path"])
def test_a_model_predicts_as_its_writer_did_and_survives_saving(entry, tmp_path):
    expected = np.load(CORPUS / entry["expected"])
    learner = gb.Learner.load(CORPUS / entry["path"])
    prediction = learner.predict(expected["X"])
    np.testing.assert_allclose(prediction, expected["prediction"], atol=1e-5, rtol=0)
    for name in ("model.json", "model.ubj"):
        learner.save(tmp_path / name)
        again = gb.Learner.load(tmp_path / name)
        np.testing.assert_array_equal(again.predict(expected["X"]), prediction)
        assert again.num_rounds == learner.num_rounds
