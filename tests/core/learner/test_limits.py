"""The limits that docs/guarantees.md states, tried under a cap on memory."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from support import table, train, trees_of
from support.fronts import through_each_front

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the size from /proc")

X, Y = table(200, 3, levels=0, missing=0)
CLASSES = {"objective": "multi:softprob"}


@pytest.fixture(autouse=True)
def memory_cap():
    """Let the process grow by 2 GiB at most."""
    import resource

    earlier = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as sizes:
        size = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (2 << 30), earlier[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, earlier)


def wide(columns):
    """Only the last column has values."""
    cells = (X[:, 0], np.full(len(X), columns - 1), np.arange(len(X) + 1))
    return scipy.sparse.csr_array(cells, shape=(len(X), columns))


def with_first(values, first):
    changed = np.zeros_like(values)
    changed[0] = first
    return changed


def test_the_cap_holds():
    with pytest.raises(MemoryError):
        np.empty(3 << 30, np.uint8)


@through_each_front
@pytest.mark.parametrize(
    ("data", "label", "params", "message"),
    [
        (np.broadcast_to(np.float32(1), (2**32, 1)), Y, {}, "4294967296 rows; the limit"),
        (wide(2**31), Y, {}, "2147483648 columns; the limit"),
        (wide(2**40), Y, {}, "columns; the limit"),
        (wide(2**25 + 1), Y, {}, "columns for only 200 values"),
        (wide(10**9), Y, {"booster": "gblinear"}, "columns for only 200 values"),
        (X, with_first(Y, 1e9), CLASSES, "from 0 to 65534"),
        (X, with_first(Y, 60_000), CLASSES, "60001 classes of only 200 rows"),
        (X, Y, {"num_class": 65_536}, "num_class.* <= 65535"),
        (X, Y, {"num_target": 10**9}, "num_target.* <= 1048576"),
        (X, Y, {"max_bin": 65_536}, "max_bin.* <= 65535"),
        (X, Y, {"max_depth": 2**31}, "max_depth"),
        (X, Y, {"max_leaves": 2**30}, "max_leaves"),
        (X, Y, {"num_parallel_tree": 10**9}, "num_parallel_tree.* <= 1048576"),
        (
            X,
            Y > 0,
            {
                "objective": "rank:ndcg",
                "lambdarank_pair_method": "mean",
                "lambdarank_num_pair_per_sample": 10**9,
            },
            "lambdarank_num_pair_per_sample.* <= 65535",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_a_limit_the_error_names_it(fit, data, label, params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        fit(data, label, 1, params)


@pytest.mark.parametrize("index", [2**40, 10**9])
def test_a_stray_libsvm_index_is_refused(index, tmp_path):
    (path := tmp_path / "rows.libsvm").write_text(f"1 1:2\n0 {index}:1\n")
    for read, source in ((gb.Dataset.from_file, path), (xgb.DMatrix, f"{path}?format=libsvm")):
        with pytest.raises(gb.DataError, match=f"Line 2 has the index {index}"):
            read(source)


@pytest.mark.parametrize("kind", [gb.Dataset, xgb.DMatrix])
def test_a_stray_category_code_is_refused(kind):
    with pytest.raises(gb.DataError, match="from 0 to 65534"):
        kind(with_first(X, 1e9), Y, feature_types=["c"] * 3)


def test_the_most_categories_and_a_million_columns_train():
    frame = pd.DataFrame({"code": pd.Categorical(np.where(Y > 0, 65_534, 0), range(65_535))})
    assert ((train(frame, Y > 0, 3).predict(frame) > 0.5) == (Y > 0)).all()
    np.testing.assert_array_equal(
        train(wide(2**20), Y, 2).predict(wide(2**20)), train(wide(1), Y, 2).predict(wide(1))
    )


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("depth", [0, 40, 2**31 - 1])
def test_a_deep_tree_costs_only_its_nodes(method, depth):
    rows, label = np.arange(50.0)[:, None], (-4.0) ** np.arange(50) / 100  # Peeled one by one
    params = {"max_depth": depth, "tree_method": method, "eta": 1, "lambda": 0, "base_score": 0}
    learner = gb.Learner.load(train(rows, label, 1, params).to_bytes())
    assert trees_of(learner)[0].num_leaves > 20
    assert "\t" * 20 in learner.dump()[0]
    np.testing.assert_allclose(learner.predict(rows)[-15:], label[-15:], rtol=1e-4)
    for values in (learner.explain(rows), learner.explain(rows, interactions=True).sum(axis=2)):
        np.testing.assert_allclose(values.sum(axis=1)[-3:], label[-3:], rtol=1e-4)
