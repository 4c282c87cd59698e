"""Time whole processes that start with an empty kernel cache or a full one, and `make demo`.

Each figure is a median over new processes, which take turns. The demo needs the package index.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TABLE = """
import numpy as np
X = np.random.default_rng(0).normal(size=(500, 10))
y = np.sin(X).sum(axis=1)
"""
FRAME = """
import pandas as pd
X = pd.DataFrame(X).add_prefix("x")
for name in ("x0", "x1", "x2"):
    X[name] = pd.Categorical((X[name] * 3).round().map("level {}".format))
"""
NATIVE = "import graftboost as gb\ngb.Learner.create({}).fit(gb.Dataset(X, {}), 20).predict(X)"
AS_IN_XGBOOST = """
import {} as xgb
xgb.train({{"objective": "binary:logistic"}}, xgb.DMatrix(X, y > 0), 20).predict(xgb.DMatrix(X))
"""
SAVE_MODELS = f"""{TABLE}
import graftboost as gb
from graftboost.sklearn import GraftClassifier
gb.Learner.create().fit(gb.Dataset(X, y), 200).save("learner.ubj")
{FRAME}
GraftClassifier(effort="fast").fit(X, y > 0).save("graft.ubj")
"""
JOBS = {
    "Fit and predict: squared error": TABLE + NATIVE.format("", "y"),
    "... logistic": TABLE + NATIVE.format("objective='binary:logistic'", "y > 0"),
    "... softmax, 3 classes": TABLE
    + NATIVE.format("objective='multi:softprob'", "np.digitize(y, [-1, 1])"),
    "... a pandas frame with categories": TABLE + FRAME + NATIVE.format("", "y"),
    "... logistic, through graftboost.xgboost": TABLE + AS_IN_XGBOOST.format("graftboost.xgboost"),
    "... logistic, by XGBoost": TABLE + AS_IN_XGBOOST.format("xgboost"),
    "Load and predict: a row of an array": """
import numpy as np, graftboost as gb
gb.Learner.load("learner.ubj").predict(np.zeros((1, 10)))
""",
    "... a record, with a Graft model": """
from graftboost.sklearn import GraftClassifier
record = {f"x{at}": "level 1.0" if at < 3 else 0.5 for at in range(10)}
GraftClassifier.load("graft.ubj").predict_proba(record)
""",
}


def seconds_of(command, folder, **environment):
    start = time.perf_counter()
    subprocess.run(command, check=True, cwd=folder, env=os.environ | environment, stdout=sys.stderr)
    return time.perf_counter() - start


def processes(folder, repeats):
    def run(code, **environment):
        return seconds_of([sys.executable, "-c", code], folder, **environment)

    for code in (SAVE_MODELS, *JOBS.values()):  # This fills the usual cache.
        run(code, GRAFTBOOST_ALWAYS_COMPILE="1")
    times = {name: [] for name in JOBS}
    for _ in range(repeats):
        for name, code in JOBS.items():
            cold = run(code, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
            times[name].append((cold, run(code)))
    print("| Seconds of a process | Empty cache | Full cache |\n|---|--:|--:|")
    for name, pairs in times.items():
        cold, warm = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {cold:.2f} | {warm:.2f} |", flush=True)


def demo(folder, repeats):
    clone = Path(folder, "clone")
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], clone], check=True)
    seconds = seconds_of(
        ["make", "demo"], clone, NUMBA_CACHE_DIR=str(clone / "kernels"), PYTHONPATH=""
    )
    size = sum(path.lstat().st_size for path in clone.rglob("*"))
    print(f"\n`make demo` in a fresh clone, once: {seconds:.0f} s and {size / 1e6:.0f} MB")


def main():
    parts = {part.__name__: part for part in (processes, demo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {list(parts)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    os.environ.pop("GRAFTBOOST_ALWAYS_COMPILE", None)
    for part in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](folder, options.repeats)


if __name__ == "__main__":
    main()
