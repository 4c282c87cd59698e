"""A model is the same file whether NumPy, the engine or both in turn have grown its trees."""

import contextlib
import os
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.core.compute.stand_in import ALWAYS_COMPILE, StandIn
from graftboost.updaters.hist import first_trees, updater
from support import classes_of, table
from support.processes import run_python
from support.tree_problems import random_problem


@contextlib.contextmanager
def cold_cache(budget=10**12):
    """Yield a mock that counts the engine's trees."""
    with (
        mock.patch.dict(os.environ, {ALWAYS_COMPILE: "0"}),
        mock.patch.object(first_trees, "stand_in", StandIn(None, budget)),
        mock.patch.object(updater, "grow_on_cpu", wraps=updater.grow_on_cpu) as engine,
    ):
        yield engine


def trees_left_to_the_engine(train, budget=10**12):
    """Check that `train` gives the same file with a cold cache."""
    expected = train().to_bytes()
    with cold_cache(budget) as engine:
        assert train().to_bytes() == expected
    return engine.call_count


def fitting(data, params, rounds=3):
    return lambda: gb.Learner.create(params).fit(data, rounds)


problems = st.builds(
    random_problem,
    st.integers(0, 2**32).map(np.random.default_rng),
    st.sampled_from([300, 1, 20, 65, 900]),
    st.sampled_from([7, 1, 2, 20]),
)


@settings(max_examples=100)
@given(problems, st.sampled_from(["hist", "approx"]))
def test_random_tables_and_parameters(problem, method):
    data, params = problem
    assert trees_left_to_the_engine(fitting(data, {**params, "tree_method": method})) == 0


@given(problems, st.sampled_from([1, 1e-40, 1e-8, 1e20]), st.booleans())
def test_derivatives_of_any_size_and_sign(problem, scale, is_whole):
    data, params = problem
    rng = np.random.default_rng(0)
    gradient, hessian = 10 ** rng.uniform(-4, 4, (2, data.num_rows))
    gradient = (np.ones_like(gradient) if is_whole else gradient) * rng.choice(
        [-1, 1], len(hessian)
    )
    hessian[1:] *= rng.choice([1, 1, 1, 0, -0.1], len(hessian) - 1)
    hessian[0] = 100

    def train():
        return gb.Learner.create(params).boost(data, gradient * scale, hessian)

    assert trees_left_to_the_engine(train) == 0


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "multi:softprob"},
        {"objective": "reg:absoluteerror", "subsample": 0.6},
        {"booster": "dart", "rate_drop": 0.5},
        {"linear_tree": True},
        {"updater": "hist,prune", "gamma": 1},
    ],
    ids=str,
)
def test_with_other_components(params):
    X, y = table(300)
    assert trees_left_to_the_engine(fitting(gb.Dataset(X, classes_of(y, 3)), params)) == 0


@pytest.mark.parametrize("is_sparse", [False, True])
def test_on_data_that_keeps_only_its_bins(is_sparse):
    X, y = table(600, levels=None)
    X = scipy.sparse.csr_array(np.where(X > 0, X, 0)) if is_sparse else X

    def train():
        first = xgb.QuantileDMatrix(X[:300], y[:300], max_bin=16)
        data = xgb.QuantileDMatrix(X[300:], y[300:], max_bin=16, ref=first)
        booster = xgb.train({"max_bin": 16}, data, 2)
        data.set_weight(np.arange(300) % 3)
        return xgb.train({"max_bin": 16}, data, 2, xgb_model=booster).learner

    assert trees_left_to_the_engine(train) == 0


def test_the_engine_takes_over_in_the_middle_of_training():
    train = fitting(gb.Dataset(*table(300, levels=None)), {"subsample": 0.8}, 8)
    assert 0 < trees_left_to_the_engine(train, budget=1_000_000) < 8


@pytest.mark.parametrize(
    ("rows", "columns", "left"), [(9999, 3, 0), (10_000, 3, 3), (2500, 200, 3)]
)
def test_it_stops_where_gradients_may_get_18_bits(rows, columns, left):
    data = gb.Dataset(*table(rows, columns, levels=4))
    assert trees_left_to_the_engine(fitting(data, {"max_depth": 1})) == left


@pytest.mark.parametrize(
    "params",
    [{"cat_l2": 1}, {"multi_strategy": "multi_output_tree"}, {"lambda": 1e100}, {"extra_trees": 1}],
    ids=str,
)
def test_what_the_reference_cannot_match_is_left_to_the_engine(params):
    X, y = table(50)
    assert trees_left_to_the_engine(fitting(gb.Dataset(X, np.c_[y, -y]), params)) > 0


def test_a_first_process_does_without_the_large_kernels(tmp_path):
    code = """
        import hashlib, numpy as np, graftboost as gb
        from graftboost.boosters.predictor.walking import walk_dense
        from graftboost.updaters.hist.cpu.loop import take_part
        X = np.random.default_rng(0).normal(size=(500, 10))
        model = gb.Learner.create().fit(gb.Dataset(X, X.sum(axis=1)), 20)
        print(hashlib.sha256(model.to_bytes() + model.predict(X).tobytes()).hexdigest())
        print(len(take_part.signatures), len(walk_dense.signatures))
    """
    digest, *compiled = run_python(code, NUMBA_CACHE_DIR=tmp_path, **{ALWAYS_COMPILE: 0}).split()
    assert compiled == ["0", "0"]
    assert run_python(code).split() == [digest, "1", "1"]
