"""SHAP values as SciPy arrays, for tables that are too wide for a value in every cell."""

import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.boosters.explain import explainer
from graftboost.boosters.explain import linear as linear_reading
from graftboost.core.base import machine
from graftboost.core.learner import explaining
from support.processes import run_python

X = scipy.sparse.random_array((200, 40), density=0.2, format="csr", rng=0)
Y = X[:, :4].sum(axis=1)
CLASSES = np.digitize(Y, [0.1, 0.6])


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("rows", [X, X.toarray(), X[:0]], ids=["sparse", "dense", "none"])
@pytest.mark.parametrize(
    ("params", "label", "rounds"),
    [
        ({"max_depth": 2}, Y, 3),
        ({}, Y, 0),
        ({"max_depth": 2}, Y + 1.7e9, 3),
        ({"max_depth": 2, "num_class": 3}, CLASSES, 3),
        ({"max_depth": 2, "num_class": 3, "multi_strategy": "multi_output_tree"}, CLASSES, 3),
        ({"max_depth": 2, "linear_tree": True}, Y, 3),
        ({"booster": "linear"}, Y, 3),
        ({"booster": "linear", "num_class": 3}, CLASSES, 3),
    ],
)
def test_sparse_values_are_the_dense_ones(params, label, rounds, rows, approximate, monkeypatch):
    for module in (explainer, linear_reading):
        monkeypatch.setattr(module, "BLOCK_CELLS", 300)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, label), rounds)
    dense = learner.explain(rows, approximate=approximate)
    sparse = learner.explain(rows, approximate=approximate, sparse=True)
    assert isinstance(dense, np.ndarray)
    assert (sparse.format, sparse.dtype) == ("csr" if dense.ndim == 2 else "coo", dense.dtype)
    np.testing.assert_array_equal(sparse.toarray(), dense)
    monkeypatch.setattr(explaining, "MANY_VALUES", 0)
    spread = learner.explain(rows, approximate=approximate)
    np.testing.assert_array_equal(spread, dense, strict=True)


def widened(rows, columns):
    matrix = scipy.sparse.vstack([X] * (rows // 200), format="csr")
    parts = (matrix.data, matrix.indices * (columns // 40), matrix.indptr)
    return scipy.sparse.csr_array(parts, shape=(rows, columns))


@pytest.mark.parametrize("booster", ["gbtree", "linear"])
def test_a_large_sparse_matrix_costs_its_stored_values(booster, monkeypatch):
    monkeypatch.setattr(explaining, "usable_memory", lambda: 8e9)
    wide = widened(20_000, 200_000)  # 16 GB as an array
    learner = gb.Learner.create(booster=booster).fit(gb.Dataset(wide[:200], Y), 3)
    learner.explain(wide[:1], sparse=True)
    tracemalloc.start()
    values = learner.explain(wide, base_margin=(start := np.arange(20_000) % 3.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert values.shape == (20_000, 200_001)
    margin = learner.predict(wide, output="margin", base_margin=start)
    np.testing.assert_allclose(values.sum(axis=1), margin, atol=1e-5)
    with pytest.raises(gb.DataError, match=r"interactions of 20,000 rows.*do not fit"):
        learner.explain(wide, interactions=True)


def test_values_are_dense_wherever_they_fit(monkeypatch):
    wide = widened(2_000, 20_000)  # 160 MB as an array
    learner = gb.Learner.create().fit(gb.Dataset(wide[:200], Y), 3)
    monkeypatch.setattr(explaining, "usable_memory", lambda: 250e6)
    dense = learner.explain(wide)
    assert type(dense) is np.ndarray
    assert dense.flags.writeable
    monkeypatch.setattr(explaining, "usable_memory", lambda: 150e6)
    assert (learner.explain(wide) != scipy.sparse.csr_array(dense)).nnz == 0


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_zeros_take_no_memory_and_a_limit_on_the_process_is_heeded():
    printed = run_python(
        """
        import resource, numpy as np, scipy.sparse, graftboost as gb

        def used(field):
            return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()

        X = scipy.sparse.eye_array(200, 500_000, format="csr")  # 400 MB as an array
        learner = gb.Learner.create(nthread=1).fit(gb.Dataset(X, np.arange(200) == 7), 2)
        learner.explain(X[:1])
        before, values = used(1), learner.explain(X)
        print(type(values).__name__, used(1) - before < 50e6)
        resource.setrlimit(resource.RLIMIT_AS, (used(0) + 200_000_000,) * 2)
        print(type(learner.explain(X)).__name__)
        """
    )
    assert printed.split() == ["ndarray", "True", "csr_array"]


def test_what_does_not_fit_is_refused_with_a_way_out(monkeypatch):
    learner = gb.Learner.create().fit(gb.Dataset(X, Y), 1)
    monkeypatch.setattr(explaining, "usable_memory", lambda: 1000)
    with pytest.raises(gb.DataError, match="sparse=True"):
        learner.explain(X, sparse=False)
    with pytest.raises(gb.DataError, match="fewer rows"):
        learner.explain(X, sparse=True)
    with pytest.raises(gb.ParameterError, match="always dense"):
        learner.explain(X, sparse=True, interactions=True)


def test_a_cgroup_limits_the_memory(tmp_path):
    (group := tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (group / "memory.max").write_text("12345\n")
    assert machine.usable_memory(tmp_path) == 12345
