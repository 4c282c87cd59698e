"""Time this checkout beside an earlier commit, and print a Markdown table of ratios.

Each run has a process of its own, and the two take turns. A ratio above 1 is a loss.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import timeit
import tomllib
from pathlib import Path

import tables
from libraries import LIBRARIES
from losses import held_out_loss
from measuring import in_new_process, measured
from train import WARM_UP_ROWS
from workloads import NINE, WORKLOADS

ROOT = Path(__file__).parents[1]
SECONDS_OF_PREDICTING = 0.3


def lay_out(commit, folder):
    """Make a commit's source importable from a folder, with its own entry points."""
    source = folder / "source"
    source.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    settings = tomllib.loads((source / "pyproject.toml").read_text())
    project, metadata = settings["project"], folder / "graftboost-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: graftboost\nVersion: {project['version']}\n")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, targets in project["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, targets.items()), sep="\n", file=file)
    for package, name in settings["tool"]["setuptools"]["package-dir"].items():
        (source / name).rename(folder.joinpath(*package.split(".")))


def run_once(name, library, threads, data_file, package_folder):
    """Return the seconds and megabytes of training, those of predicting, and the test loss."""
    if package_folder is not None:
        sys.path.insert(0, str(package_folder))
    workload, train = WORKLOADS[name], LIBRARIES[library]
    training, (rows, label) = pickle.loads(data_file.read_bytes())
    # Imports, and loading or compiling kernels, are not what is measured.
    train(workload.params, 2, threads, *[array[:WARM_UP_ROWS] for array in training])(rows)
    predict, *cost = measured(lambda: train(workload.params, workload.rounds, threads, *training))
    predicted, first_seconds, added = measured(lambda: predict(rows))
    calls = 1 + int(SECONDS_OF_PREDICTING / first_seconds)
    seconds = statistics.median(timeit.repeat(lambda: predict(rows), number=1, repeat=calls))
    return *cost, seconds, added, held_out_loss(workload.params["objective"], label, predicted)


def compare(name, options, folder):
    """Return the medians of the earlier commit, and those of this checkout."""
    data_file = folder / "data.pickle"
    data_file.write_bytes(pickle.dumps(tables.split(*WORKLOADS[name].load())))
    runs = {folder: [], None: []}
    for turn in range(1 + options.repeats):  # The first turn fills the cache of kernels.
        for package in list(runs)[:: 1 if turn % 2 else -1]:
            arguments = (name, options.library, options.threads, data_file, package)
            runs[package].append(in_new_process(run_once, *arguments))
    return [list(map(statistics.median, zip(*own[1:], strict=True))) for own in runs.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("workloads", nargs="*", help=f"default: {NINE}")
    parser.add_argument("--library", default="graftboost", choices=LIBRARIES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()

    print("| Workload | Training s | Added MB | Predicting s | Added MB | Test loss |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        lay_out(options.commit, folder := Path(name))
        for workload in options.workloads or NINE:
            pairs = zip(*compare(workload, options, folder), strict=True)
            cells = (f"{now:.4g} / {then:.4g} = {now / (then or 1):.3f}" for then, now in pairs)
            print(f"| {workload} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
