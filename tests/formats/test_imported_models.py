"""Imported models meeting input that their files say too little about."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from support import table, train_xgboost

QUIET = {"learning_rate": 1, "verbose": -1, "num_threads": 1}


def test_integer_categories_are_not_taken_for_their_places():
    frame = pd.DataFrame({"k": np.tile([3, 5, 7, 9], 100)})
    booster = lightgbm.train(
        QUIET, lightgbm.Dataset(frame, frame["k"], categorical_feature=["k"]), 5
    )
    learner = gb.Learner.load(booster.model_to_string().encode())
    np.testing.assert_allclose(learner.predict(frame[:4]), [3, 5, 7, 9], atol=1e-4)
    with pytest.raises(gb.DataError, match="'k' by code alone"):
        learner.predict(frame.astype("category"))
    with pytest.raises(gb.ModelFileError, match="as bytes"):
        gb.Learner.load(booster.model_to_string())


def test_plain_strings_have_no_codes_to_go_by():
    codes = np.tile([0, 1, 2], 100)
    booster = train_xgboost(np.c_[codes], codes * 10.0, 5, {"eta": 1}, feature_types=["c"])
    learner = gb.Learner.load(booster.save_raw())
    declared = pd.DataFrame({"k": pd.Categorical(["c"], categories=list("abc"))})
    np.testing.assert_allclose(learner.predict(declared), 20, atol=1e-3)
    with pytest.raises(gb.DataError, match="by code alone"):
        learner.predict(declared.astype(str))


def test_linear_trees_without_centres_are_explained_against_zero():
    X, y = table(600, missing=0.02)
    booster = lightgbm.train(
        {**QUIET, "linear_tree": True, "num_leaves": 4}, lightgbm.Dataset(X, y), 3
    )
    values = gb.Learner.load(booster.model_to_string().encode()).explain(X)
    np.testing.assert_allclose(values.sum(axis=1), booster.predict(X), atol=1e-4)
