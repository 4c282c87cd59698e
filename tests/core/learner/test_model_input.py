"""Later data is read as the training data was, or refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from support import table, train

X, y = table(600)
OFFSET = np.random.default_rng(0).normal(size=len(y))
USES = {
    "predict": lambda learner, data: learner.predict(data),
    "explain": lambda learner, data: learner.explain(data),
    "evaluate": lambda learner, data: learner.evaluate({"data": data})["data"]["rmse"],
    "train on": lambda learner, data: learner[:].fit(data, 2).dump(),
}


@pytest.mark.parametrize("use", USES)
def test_a_forgotten_base_margin_is_refused(use):
    learner = gb.Learner.load(train(X, y, 3, base_margin=OFFSET).to_bytes())
    with pytest.raises(gb.DataError, match="trained with a base_margin"):
        USES[use](learner, gb.Dataset(X, y))


def test_an_evaluation_set_without_it_is_refused_before_any_round():
    learner = gb.Learner.create()
    with pytest.raises(gb.DataError, match=r"'valid'.*base_margin"):
        learner.fit(gb.Dataset(X, y, base_margin=OFFSET), 3, evals={"valid": gb.Dataset(X, y)})
    assert learner.num_rounds == 0


def test_base_score_stands_in_for_a_base_margin():
    learner = train(X, y, 3, base_margin=OFFSET)
    expected = learner.predict(X, base_margin=np.full(len(y), 2.0))
    np.testing.assert_array_equal(learner.set_params(base_score=2).predict(X), expected)
    np.testing.assert_array_equal(gb.Learner.load(learner.to_bytes()).predict(X), expected)


def test_a_base_margin_in_further_training_is_remembered():
    learner = train(X, y, 2).fit(gb.Dataset(X, y, base_margin=OFFSET), 2)
    with pytest.raises(gb.DataError, match="trained with a base_margin"):
        learner.predict(X)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("marker", [-999.9, 0])
@pytest.mark.parametrize("holder", [np.float32, np.float64, pd.DataFrame, scipy.sparse.csr_array])
def test_the_marker_holds_for_a_dataset_that_does_not_name_it(holder, marker, use):
    marked = np.where(np.isnan(X), marker, X.astype(np.float64))
    learner = train(marked, y, 3, missing=marker)
    expected = USES[use](learner, gb.Dataset(X, y))
    np.testing.assert_array_equal(USES[use](learner, gb.Dataset(holder(marked), y)), expected)


def test_the_marker_leaves_named_categories_alone():
    frame = pd.DataFrame({"city": pd.Categorical.from_codes(np.arange(600) % 3, list("abc"))})
    learner = train(frame, np.arange(600) % 3 == 0, 20, missing=0)
    found = learner.predict(gb.Dataset(frame))
    np.testing.assert_allclose(found[:3], [1, 0, 0], atol=0.01)


def test_a_marker_in_further_training_is_remembered_and_a_second_is_refused():
    marked = np.nan_to_num(X, nan=-999)
    learner = train(X, y, 2).fit(gb.Dataset(marked, y, missing=-999), 2)
    np.testing.assert_array_equal(learner.predict(marked), train(X, y, 4).predict(X))
    with pytest.raises(gb.DataError, match="only one marker"):
        learner.update(gb.Dataset(X, y, missing=-1))
    with pytest.raises(gb.DataError, match="binned without"):
        learner.predict(gb.Dataset(marked).binned())
