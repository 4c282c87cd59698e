"""Compiling with stock numba: when it is chosen, and that models are the same bit for bit."""

import pytest

from support.processes import run_python

# Each new signature costs seconds on stock numba, so all of these share their argument types.
TRAININGS = """
import hashlib, sys
import numpy as np, scipy.sparse
import graftboost as gb

rng = np.random.default_rng(0)
dense = rng.normal(size=(3000, 12)).astype(np.float32)
dense[:, 0] = rng.integers(9, size=len(dense))
label = (dense[:, 0] % 3 + dense[:, 1] * dense[:, 2] + rng.normal(size=len(dense)) > 1) * 1.0
dense[rng.random(dense.shape) < 0.1] = np.nan
sparse = scipy.sparse.csr_matrix(np.nan_to_num(dense) * (rng.random(dense.shape) < 0.05))
cases = {
    "dense": (dense, {}, {"subsample": 0.8, "colsample_bynode": 0.7}),
    "sparse": (sparse, {}, {"grow_policy": "lossguide", "max_leaves": 12}),
    "categories": (dense, {"feature_types": ["c"] + ["q"] * 11}, {"max_cat_to_onehot": 2}),
}
for name, (X, fields, parameters) in cases.items():
    learner = gb.Learner.create(parameters, objective="binary:logistic", nthread=2)
    learner.fit(gb.Dataset(X, label, **fields), 5)
    predictions, shap = learner.predict(X), learner.explain(X[:50])
    assert len(np.unique(predictions)) > 10
    results = (learner.to_bytes(), predictions.tobytes(), np.asarray(shap).tobytes())
    print(name, *(hashlib.sha256(result).hexdigest() for result in results))
print("graftboost.core.compute.numba_patches" in sys.modules)
"""

ONE_KERNEL = """
import logging, sys, numba
logging.basicConfig(stream=sys.stdout)
{}
from graftboost.core.compute.jit import kernel, subroutine

@subroutine
def double(value):
    return 2 * value

compiled = kernel(lambda value: double(value) + 1)
print(compiled(20), "patched" if "_compile_for_args" in vars(compiled) else "stock")
"""


def test_models_predictions_and_shap_values_are_the_same():
    *patched, has_patches = run_python(TRAININGS, GRAFTBOOST_STOCK_NUMBA=0).splitlines()
    *stock, still_has_patches = run_python(TRAININGS, GRAFTBOOST_STOCK_NUMBA=1).splitlines()
    assert (has_patches, still_has_patches) == ("True", "False")
    assert len(stock) == 3
    assert stock == patched


@pytest.mark.parametrize(("forced", "path"), [(0, "patched"), (1, "stock")])
def test_the_environment_chooses_without_a_warning(forced, path):
    assert run_python(ONE_KERNEL.format(""), GRAFTBOOST_STOCK_NUMBA=forced) == f"41 {path}"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("numba.__version__ = '0.680.0'", "untested"),
        ("sys.modules['graftboost.core.compute.numba_patches.caching'] = None", "caching"),
        ("del numba.core.compiler.CompileResult._rebuild", "_rebuild"),
    ],
)
def test_another_numba_gets_the_stock_path_and_a_warning(change, cause):
    warning, result = run_python(ONE_KERNEL.format(change), GRAFTBOOST_STOCK_NUMBA=0).splitlines()
    assert cause in warning
    assert result == "41 stock"
