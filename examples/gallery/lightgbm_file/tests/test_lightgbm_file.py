import lightgbm
import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost import testing


def in_lightgbm(content, X):
    return lightgbm.Booster(model_str=content.decode()).predict(X, num_threads=1)


def test_lightgbm_predicts_alike_for_every_model_that_is_not_refused():
    testing.check_format("lightgbm-file", {}, testing.example_data(), predict=in_lightgbm)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "multi:softprob"},
        {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"},
        {"objective": "count:poisson", "rate_drop": 0.5, "num_parallel_tree": 2},
    ],
)
def test_lightgbm_predicts_and_explains_a_frame_alike(params, tmp_path):
    rng = np.random.default_rng(0)
    code, size = rng.integers(40, size=1000), rng.normal(size=1000)
    X = pd.DataFrame({"shop name": pd.Categorical([f"shop {it}" for it in code]), "size": size})
    X = X.mask(rng.random(X.shape) < 0.1)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, code % 2 + (size > 0)), 5)
    learner.save(tmp_path / "model.lgb")

    X["shop name"] = X["shop name"].cat.rename_categories({"shop 3": "a new shop"})
    theirs = lightgbm.Booster(model_file=tmp_path / "model.lgb")
    np.testing.assert_allclose(theirs.predict(X), learner.predict(X), atol=1e-5)
    shap = learner.explain(X).reshape(len(X), -1)
    np.testing.assert_allclose(theirs.predict(X, pred_contrib=True), shap, atol=1e-4)


def test_what_lightgbm_would_mispredict_is_refused():
    learner = gb.Learner.create(booster="linear").fit(testing.example_data(), 1)
    with pytest.raises(gb.ModelFileError, match="linear model"):
        learner.to_bytes("lightgbm-file")
