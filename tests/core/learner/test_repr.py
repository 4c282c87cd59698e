import numpy as np

import graftboost as gb
from support import classes_of, table, train

X, y = table(200)


def test_an_unfitted_learner_says_so():
    expected = "Learner(booster='gbtree', objective='reg:squarederror', unfitted)"
    assert repr(gb.Learner.create()) == expected


def test_a_fitted_learner_gives_its_size_and_the_parameters_that_were_set():
    params = {"booster": "dart", "objective": "multi:softprob", "eta": np.float32(0.1)}
    assert repr(train(X, classes_of(y, 3), 2, {**params, "eval_metric": ["merror"]})) == (
        "Learner(booster='dart', objective='multi:softprob', rounds=2, features=6, outputs=3; "
        "eta=0.1, eval_metric=['merror'])"
    )


def test_the_best_round_is_shown_even_if_it_is_the_first():
    evals = {"opposite": gb.Dataset(X, -y)}
    learner = gb.Learner.create().fit(gb.Dataset(X, y), evals=evals, early_stopping_rounds=2)
    assert repr(learner).endswith("rounds=1, features=6, best_iteration=0)")


def test_long_values_and_many_parameters_are_cut_short():
    params = {"monotone_constraints": np.ones(5000, int), "interaction_constraints": [[0, 1]] * 99}
    numbers = ["eta", "gamma", "alpha", "lambda", "seed", "subsample", "max_depth", "nthread"]
    text = repr(gb.Learner.create(params | dict.fromkeys(numbers, 1)))
    assert "monotone_constraints=[1, 1, 1, 1, ...]" in text
    assert text.endswith("subsample=1, and 2 more)")
    assert len(text) < 260
