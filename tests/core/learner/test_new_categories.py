"""Further training learns the categories that the model has not seen."""

import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from support import assert_same_trees, train, xgboost

PRICES = {"elm": 1.0, "oak": 5.0, None: 3.0, "ash": 20.0, "yew": -20.0}
NUMBERS = {"elm": 30, "oak": 40, "ash": 10, "yew": 50}
CODES = {"elm": 0, "oak": 1, "ash": 2, "yew": 70}
OLD, ALL = list(PRICES)[:3], list(PRICES)


def prices(woods):
    return [PRICES[wood] for wood in woods]


def text(woods):
    return {"data": pd.DataFrame({"wood": woods, "size": 1})}


def categorical(woods):
    return {"data": text(woods)["data"].astype({"wood": "category"})}


def numbered(woods):
    return {"data": pd.DataFrame({"wood": pd.Categorical(map(NUMBERS.get, woods)), "size": 1})}


def plain_numbers(woods):
    return {"data": numbered(woods)["data"].astype(float)}


def array_of_numbers(woods):
    return {"data": plain_numbers(woods)["data"].to_numpy()}


def shouted_and_reordered(woods):
    return {"data": text([wood and wood.upper() for wood in woods])["data"].iloc[:, ::-1]}


def codes(woods):
    cells = [[CODES.get(wood, np.nan), 1] for wood in woods]
    return {"data": np.array(cells), "feature_types": ["c", "q"]}


def month(form, woods):
    return gb.Dataset(**form(woods * 50), label=prices(woods * 50))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (text, text),
        (categorical, categorical),
        (text, shouted_and_reordered),
        (numbered, numbered),
        (numbered, plain_numbers),
        (numbered, array_of_numbers),
        (codes, codes),
    ],
)
def test_further_training_learns_categories_that_are_new(first, later):
    model = gb.Learner.create().fit(month(first, OLD), 30)
    before = model.predict(gb.Dataset(**first(ALL)))
    np.testing.assert_allclose(before, [1, 5, 3, 3, 3], atol=0.01)
    model = gb.Learner.load(model.fit(month(later, ALL), 30).to_bytes())
    np.testing.assert_allclose(model.predict(gb.Dataset(**first(ALL))), prices(ALL), atol=0.1)
    np.testing.assert_array_equal(model[:30].predict(gb.Dataset(**first(ALL))), before)


def many(count, seed):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(count, size=1500), rng.normal(size=1500)
    frame = pd.DataFrame({"shop": pd.Categorical([f"s{at}" for at in shop]), "size": size})
    frame.loc[::11, "shop"] = None
    return frame, np.sin(shop) + size


def own_model(frame, label, **params):
    return train(frame, label, 5, params)


def xgboost_model(frame, label):
    booster = xgboost().XGBRegressor(n_estimators=5, n_jobs=1).fit(frame, label).get_booster()
    return gb.Learner.load(booster.save_raw())


def lightgbm_model(frame, label, ordered):
    lightgbm = pytest.importorskip("lightgbm")
    frame = frame.assign(shop=frame["shop"].cat.as_ordered()) if ordered else frame
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(frame, label), 5)
    return gb.Learner.load(booster.model_to_string().encode())


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (own_model, {}),
        (own_model, {"max_cat_to_onehot": 99}),
        (own_model, {"booster": "dart", "rate_drop": 0.3}),
        (xgboost_model, {}),
        (lightgbm_model, {"ordered": False}),
        (lightgbm_model, {"ordered": True}),
    ],
)
def test_old_trees_treat_new_categories_as_they_did(make, options):
    model, (frame, label) = make(*many(20, 0), **options), many(70, 1)
    leaves, values = model.predict(frame, output="leaf"), model.explain(frame)
    model.fit(gb.Dataset(frame, label), 0)
    np.testing.assert_array_equal(model.predict(frame, output="leaf"), leaves)
    model = gb.Learner.load(model.to_bytes())
    np.testing.assert_allclose(model.explain(frame), values, atol=1e-6)
    model.set_params(eta=0.5).fit(gb.Dataset(frame, label), 40)
    assert np.abs(model.predict(frame) - label)[frame["shop"].notna()].mean() < 0.15


def test_xgboost_reads_a_model_that_has_learnt_new_categories():
    model, (frame, label) = own_model(*many(20, 0)), many(70, 1)
    model.fit(gb.Dataset(frame, label), 5)
    booster = xgboost().Booster(model_file=bytearray(model.to_bytes()))
    np.testing.assert_allclose(booster.inplace_predict(frame), model.predict(frame), atol=1e-5)


def test_training_on_new_categories_resumes_exactly_and_scores_what_it_predicts():
    first, (frame, label) = own_model(*many(20, 0)), many(70, 1)
    data = gb.Dataset(frame, label)
    straight = first[:].fit(data, 6, evals={"again": gb.Dataset(frame, label)})
    assert_same_trees(gb.Learner.load(first[:].fit(data, 3).to_bytes()).fit(data, 3), straight)
    error = np.sqrt(np.mean((straight.predict(frame) - label) ** 2))
    assert straight.history["again"]["rmse"][-1] == pytest.approx(error, rel=1e-5)


def test_a_new_code_for_named_categories_is_refused():
    model = gb.Learner.create().fit(month(text, OLD), 2)
    with pytest.raises(gb.DataError, match="has none for the code 70"):
        model.fit(month(codes, ALL), 1)
