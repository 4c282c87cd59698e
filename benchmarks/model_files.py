"""Time saving and loading a large model beside XGBoost, and print a Markdown table.

Each run has a process of its own, and the libraries take turns. Both get the same trees, each in
the file that it writes itself.
"""

import argparse
import gc
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import xgboost
from measuring import in_new_process

import graftboost as gb

LIBRARIES = {
    "graftboost": (gb.Learner.load, gb.Learner.save, gb.Learner.to_bytes),
    "xgboost": (
        lambda path: xgboost.Booster(model_file=path),
        xgboost.Booster.save_model,
        xgboost.Booster.save_raw,
    ),
}
STEPS = ("load", "save", "to bytes")


def write_models(folder, trees, depth):
    """Write a large and a tiny model for each library. Slow learning keeps the trees full."""
    rng = np.random.default_rng(0)
    features = rng.random((20_000, 20), np.float32)
    data = gb.Dataset(features, features.sum(axis=1))
    learner = gb.Learner.create(max_depth=depth, eta=0.001, colsample_bynode=0.5).fit(data, trees)
    for size, model in (("large", learner), ("tiny", learner[:1])):
        model.save(folder / f"graftboost-{size}.ubj")
        booster = xgboost.Booster(model_file=folder / f"graftboost-{size}.ubj")
        booster.set_attr(**dict.fromkeys(booster.attributes()))
        booster.save_model(folder / f"xgboost-{size}.ubj")
    return sum(
        member.tree.num_nodes for members in learner.snapshot().model.rounds for member in members
    )


def run_once(library, folder):
    """Return the seconds of each step. The tiny model takes the cost of imports."""
    load, save, to_bytes = LIBRARIES[library]
    for size in ("tiny", "large"):
        gc.collect()  # Else the imports' objects are collected during one step or another.
        times = [time.perf_counter()]
        model = load(folder / f"{library}-{size}.ubj")
        times.append(time.perf_counter())
        save(model, folder / "copy.ubj")
        times.append(time.perf_counter())
        to_bytes(model)
        times.append(time.perf_counter())
        (folder / "copy.ubj").unlink()
    return np.diff(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=2000)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    runs = {library: [] for library in LIBRARIES}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nodes = write_models(folder, options.trees, options.depth)
        sizes = [(folder / f"{library}-large.ubj").stat().st_size / 1e6 for library in LIBRARIES]
        for _ in range(options.repeats):
            for library in LIBRARIES:
                runs[library].append(in_new_process(run_once, library, folder))

    print(f"{options.trees} trees of depth {options.depth}, {nodes} nodes, as UBJSON\n")
    print("| | graftboost | XGBoost | Ours over XGBoost's |")
    print("|---|--:|--:|--:|")
    for place, step in enumerate(STEPS):
        ours, theirs = (statistics.median(run[place] for run in runs[key]) for key in LIBRARIES)
        print(f"| Seconds, {step} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |")
    print(f"| MB | {sizes[0]:.1f} | {sizes[1]:.1f} | {sizes[0] / sizes[1]:.2f} |")


if __name__ == "__main__":
    main()
