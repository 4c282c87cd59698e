"""Use each extra but `cuda` once, to show that its lowest declared version will do."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import onnx
import pandas as pd
from distributed import Client
from matplotlib.figure import Figure

import graftboost as gb
import graftboost.dask
import graftboost.xgboost as xgb
from graftboost import plot
from graftboost.cli.app import run
from graftboost.sklearn import GraftRegressor

X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=list("abc"))
y = X["a"] + X["b"] ** 2
learner = gb.Learner.create().fit(gb.Dataset(X, y), 5)

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    X.assign(y=y).to_csv(folder / "table.csv", index=False)
    X.assign(y=y).to_parquet(folder / "table.parquet")
    for file in ("table.csv", "table.parquet"):
        read = gb.Dataset.from_file(folder / file, "y")
        assert np.allclose(learner.predict(read), learner.predict(X))
    learner.save(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx")
    learner.save(model := folder / "model.ubj")
    assert run(["predict", str(model), str(folder / file), "--out", str(folder / "out.csv")]) == 0
    assert run(["train", "--help"]) == 0

assert plot.importance(learner, ax=Figure().subplots()).patches
assert "->" in xgb.to_graphviz(xgb.train({}, xgb.DMatrix(X, y), 1)).source
assert GraftRegressor(n_estimators=100).fit(X, y).score(X, y) > 0.5
assert gb.Learner.create(objective="dist:normal").fit(gb.Dataset(X, y), 2).num_rounds == 2

with Client(processes=False, dashboard_address=None, protocol="tcp", host="127.0.0.1") as client:
    parts = dd.from_pandas(X, 2), dd.from_pandas(y, 2)
    remote = graftboost.dask.fit(client, gb.Learner.create(), *parts, num_rounds=5)
    found = graftboost.dask.predict(client, remote, parts[0]).compute()
assert np.array_equal(found, learner.predict(X))
print("The extras work.")
