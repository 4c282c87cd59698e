"""Time batch prediction beside XGBoost, LightGBM and the compiled predictors, on the same models.

It needs `pip install tl2cgen lleaves scikit-learn-intelex onnxruntime onnxmltools`, and gcc.
lleaves compiles only with an llvmlite before 0.45, which numba does not allow: let LLEAVES_PYTHON
name the interpreter of an environment that has both.

Compiling takes minutes, so `--folder` can keep the models and what was compiled from them.
"""

import argparse
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import lightgbm
import numpy as np
import tables
import xgboost
from measuring import medians
from workloads import BINARY

import graftboost as gb

ROUNDS, ROWS = 200, 200_000


def trained(path, features, label, threads, leaves=None, depth=8):
    """Train the model of the library that the suffix names, unless its file is there."""
    if path.exists():
        return path
    if path.suffix == ".txt":
        params = {"objective": "binary", "num_leaves": leaves or 2**depth, "verbose": -1}
        params |= {"max_depth": -1 if leaves else depth, "num_threads": threads}
        lightgbm.train(params, lightgbm.Dataset(features, label), ROUNDS).save_model(path)
        return path
    shape = {"max_depth": depth}
    if leaves:
        shape = {"max_depth": 0, "max_leaves": leaves, "grow_policy": "lossguide"}
    data = xgboost.QuantileDMatrix(features, label, enable_categorical=True)
    xgboost.train({**BINARY, **shape, "nthread": threads}, data, ROUNDS).save_model(path)
    return path


def booster_in(path, threads):
    if path.suffix == ".txt":
        return lightgbm.Booster(model_file=path)
    return xgboost.Booster({"nthread": threads}, model_file=path)


def by_its_writer(path, threads):
    booster = booster_in(path, threads)
    if path.suffix == ".txt":
        return partial(booster.predict, num_threads=threads)
    return booster.inplace_predict


def by_tl2cgen(path, threads):
    import tl2cgen
    import treelite

    if not (library := path.with_suffix(".so")).exists():
        frontend = treelite.frontend
        read = (
            frontend.load_lightgbm_model if path.suffix == ".txt" else frontend.load_xgboost_model
        )
        params, flags = {"parallel_comp": 16, "quantize": 1}, ["-march=native"]
        tl2cgen.export_lib(read(path), "gcc", library, params, nthread=threads, options=flags)
    predictor = tl2cgen.Predictor(library, nthread=threads)
    dtype = predictor.threshold_type
    return lambda rows: predictor.predict(tl2cgen.DMatrix(np.asarray(rows, dtype), dtype=dtype))


def by_lleaves(path, threads):
    import lleaves

    model, cache = lleaves.Model(str(path)), str(path.with_suffix(".lleaves"))
    code = "import lleaves, sys; lleaves.Model(sys.argv[1]).compile(cache=sys.argv[2])"
    subprocess.run([os.environ["LLEAVES_PYTHON"], "-c", code, path, cache], check=True)
    with mock.patch("llvmlite.binding.initialize"):  # Later releases refuse the call.
        model.compile(cache=cache)
    return partial(model.predict, n_jobs=threads)


def by_onedal(path, threads):
    import daal4py
    import daal4py.mb

    daal4py.daalinit(threads)
    model = daal4py.mb.convert_model(booster_in(path, threads))
    return lambda rows: model.predict_proba(rows)[:, 1]


def by_onnx_runtime(path, threads):
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    booster, inputs = booster_in(path, threads), [("rows", FloatTensorType([None, 28]))]
    if path.suffix == ".txt":
        graph = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
    else:
        graph = onnxmltools.convert_xgboost(booster, initial_types=inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: session.run(["probabilities"], {"rows": rows})[0][:, 1]


COMPILED = {"TL2cgen": by_tl2cgen, "oneDAL": by_onedal, "ONNX Runtime": by_onnx_runtime}


def compare(title, path, rows, peers, options):
    """Print a row for each peer, with its largest difference from our probabilities."""
    is_lightgbm = path.suffix == ".txt"
    peers = {"LightGBM" if is_lightgbm else "XGBoost": by_its_writer, **peers}
    ways = {name: load(path, options.threads) for name, load in peers.items()}
    ours = gb.Learner.load(path, nthread=options.threads).predict
    jobs = {name: partial(way, rows) for name, way in {"graftboost": ours, **ways}.items()}
    times, expected = medians(jobs, options.repeats), ours(rows)
    for name, way in ways.items():
        gap = np.abs(np.ravel(way(rows)) - expected).max()
        own, theirs = 1e3 * times["graftboost"], 1e3 * times[name]
        cells = f"{own:.0f} | {name} | {theirs:.0f} | {theirs / own:.2f} | {gap:.0e}"
        print(f"| {title} | {cells} |", flush=True)


def arrays(folder, options):
    features, label = tables.synthetic(2 * ROWS, 28)
    train = partial(trained, features=features[:ROWS], label=label[:ROWS], threads=options.threads)
    for name, leaves in (("depth 8", None), ("255 leaves", 255)):
        peers = {} if leaves or options.no_compiled else COMPILED
        path = train(folder / f"xgboost {name}.json".replace(" ", "-"), leaves=leaves)
        compare(f"XGBoost's, {name}", path, features[ROWS:], peers, options)
        path = train(folder / f"lightgbm {name}.txt".replace(" ", "-"), leaves=leaves)
        peers = peers and {**peers, "lleaves": by_lleaves}  # It reads LightGBM's models alone.
        compare(f"LightGBM's, {name}", path, features[ROWS:], peers, options)


def frames(folder, options):
    for name in ("flights", "adult"):
        features, label = tables.categorical(name)
        rows = features.sample(ROWS, replace=True, random_state=0)
        for writer, suffix in (("XGBoost", ".json"), ("LightGBM", ".txt")):
            path = trained(folder / f"{name}{suffix}", features, label, options.threads)
            compare(f"{writer}'s, depth 8, a frame of {name}", path, rows, {}, options)


def main():
    parts = {part.__name__: part for part in (arrays, frames)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {list(parts)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--no-compiled", action="store_true", help="XGBoost and LightGBM alone")
    options = parser.parse_args()
    print("| Model | Our milliseconds | Peer | Its | Its time over ours | Largest difference |")
    print("|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or parts:
            parts[part](options.folder or Path(scratch), options)


if __name__ == "__main__":
    main()
