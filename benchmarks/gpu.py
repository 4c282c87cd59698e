"""Time training and prediction on a GPU, and print a Markdown table.

The peer is XGBoost's GPU `hist` if XGBoost was built with CUDA, and else graftboost on all cores.
Each run has a process of its own, and the contenders take turns. Training includes the binning.
"""

import argparse
import pickle
import statistics
import tempfile
import time
from pathlib import Path

import tables
from libraries import LIBRARIES
from losses import held_out_loss
from measuring import in_new_process
from workloads import BINARY

SHAPES = {"tall": (10_000_000, 28), "wide": (1_000_000, 400)}
TEST_ROWS, WARM_UP_ROWS = 200_000, 20_000


def run_once(library, params, rounds, data_file):
    """Return the seconds of training and of predicting the test rows, and their loss."""
    train = LIBRARIES[library]
    (features, label), test = pickle.loads(data_file.read_bytes())
    # Starting CUDA, and loading or compiling kernels, are not what is measured.
    train(params, 2, 0, features[:WARM_UP_ROWS], label[:WARM_UP_ROWS])(test[0][:WARM_UP_ROWS])
    start = time.perf_counter()
    predict = train(params, rounds, 0, features, label)
    predict(test[0][:1])  # Waits for what is still queued on the GPU.
    trained = time.perf_counter()
    predictions = predict(test[0])
    seconds = trained - start, time.perf_counter() - trained
    return *seconds, held_out_loss(params["objective"], test[1], predictions)


def contenders():
    """Return each one's library and device."""
    from graftboost.core.base import machine

    if not machine.visible_gpus():
        raise SystemExit("No GPU is visible.")
    try:
        import xgboost

        has_peer = xgboost.build_info()["USE_CUDA"]
    except ImportError:
        has_peer = False
    return [("graftboost", "cuda"), ("xgboost", "cuda") if has_peer else ("graftboost", "cpu")]


def compare(rows, columns, options):
    """Return each contender's medians."""
    runs, test_rows = {who: [] for who in contenders()}, min(rows, TEST_ROWS)
    with tempfile.TemporaryDirectory() as folder:
        data_file = Path(folder, "data.pickle")
        parts = tables.synthetic(rows, columns), tables.synthetic(test_rows, columns, seed=1)
        data_file.write_bytes(pickle.dumps(parts))
        for _ in range(options.repeats):
            for (library, device), results in runs.items():
                params = {**BINARY, "max_depth": options.depth, "device": device}
                results.append(in_new_process(run_once, library, params, options.rounds, data_file))
    return {
        who: [statistics.median(figures) for figures in zip(*results, strict=True)]
        for who, results in runs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"default: all of {list(SHAPES)}")
    parser.add_argument("--rows", type=int, help="in place of each shape's own")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    print("| Rows | Columns | Library | Device | Train s | Times ours | Predict s | Test loss |")
    print("|--:|--:|---|---|--:|--:|--:|--:|")
    for name in options.shapes or SHAPES:
        rows, columns = options.rows or SHAPES[name][0], SHAPES[name][1]
        medians = compare(rows, columns, options)
        for (library, device), (training, predicting, loss) in medians.items():
            ratio = training / medians["graftboost", "cuda"][0]
            figures = f"{training:.2f} | {ratio:.2f} | {predicting:.3f} | {loss:.5g}"
            print(f"| {rows:,} | {columns} | {library} | {device} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
