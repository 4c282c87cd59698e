"""NumPy's predictions, before the kernels are compiled, are theirs bit for bit."""

import contextlib
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graftboost.boosters.predictor import first_walks, prediction
from graftboost.core.compute.stand_in import ALWAYS_COMPILE, StandIn
from support import table, train
from support.forests import mixed_learner, random_rows


@contextlib.contextmanager
def cold_cache():
    """Yield a mock that counts NumPy's walks."""
    with (
        mock.patch.dict(os.environ, {ALWAYS_COMPILE: "0"}),
        mock.patch.object(first_walks, "stand_in", StandIn(None, 10**12)),
        mock.patch.object(prediction, "walk_with_numpy", wraps=first_walks.walk_with_numpy) as walk,
    ):
        yield walk


def walks_by_numpy(learner, X, output="margin"):
    """Check that the prediction is the same with a cold cache."""
    with cold_cache() as walk:
        first = learner.predict(X, output=output)
    expected = learner.predict(X, output=output)
    assert (first.dtype, first.tobytes()) == (expected.dtype, expected.tobytes())
    return walk.call_count


@given(st.integers(0, 2**32), st.sampled_from([1, 70, 300]), st.sampled_from(["margin", "leaf"]))
def test_every_kind_of_split_on_awkward_values(seed, rows, output):
    rng = np.random.default_rng(seed)
    learner, X = mixed_learner(rng, 5, linear=False), random_rows(rng, rows, 5, [1])
    awkward = rng.choice([np.inf, -np.inf, -0.0, 1e-45, -1, 0.5, 39.5, 64, 2.0**30, 3e38], X.shape)
    X = np.where(rng.random(X.shape) < 0.3, awkward, X).astype(np.float32)
    assert walks_by_numpy(learner, X, output) == 1


def test_float64_splits_and_margins():
    X, y = table(300)
    X = X.astype(np.float64) + 1.7e9
    assert walks_by_numpy(train(X, y.astype(np.float64) + 1e12, 5), X) == 1


@pytest.mark.parametrize(("rows", "walks"), [(5000, 1), (200_000, 0)])
def test_only_small_batches_go_before_the_vector_predictor(rows, walks):
    assert walks_by_numpy(train(*table(300), 12), table(rows)[0]) == walks


def test_linear_leaves_are_left_to_the_kernel():
    rng = np.random.default_rng(0)
    assert walks_by_numpy(mixed_learner(rng, 5), random_rows(rng, 30, 5, [1])) == 0
