"""Time plugins beside built-in components on the `tall` workload, and print a Markdown table.

The contestants take turns on one Dataset that is binned already, so only rounds are timed. Their
kernels are compiled beforehand. The exit status says whether all kept to their bars.
"""

import argparse
import pkgutil
import statistics
import sys
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
from workloads import WORKLOADS

import graftboost as gb
from graftboost import extend, kernels

GALLERY = Path(__file__).parents[1] / "examples" / "gallery"
RESTATED_BAR, GALLERY_BAR = 1.15, 1.5


@attrs.frozen
class Rows(extend.RowSampler):
    def sample(self, request):
        return request.draw(0.5)


@attrs.frozen
class Columns(extend.ColumnSampler):
    def sample(self, request):
        return extend.ColumnSample(by_tree=0.8, by_node=0.8)


@attrs.frozen
class Gain(extend.SplitRule):
    def leaf_value(self, node):
        return -node.gradient / (node.hessian + node.reg_lambda)

    def gain(self, left, right, parent, feature):
        def score(node):
            return node.gradient**2 / (node.hessian + node.reg_lambda)

        return score(left) + score(right) - score(parent)


@attrs.frozen
class Logistic(extend.ElementwiseObjective):
    default_metric = "logloss"

    @staticmethod
    def derivatives(margin, label, constants):
        probability = kernels.sigmoid(margin)
        return probability - label, max(probability * (1 - probability), 1e-16)

    def inverse_link(self, margin):
        return 1 / (1 + np.exp(-margin))

    def link(self, value):
        return np.log(value / (1 - value))

    def intercept(self, targets):
        return self.link(targets.mean(targets.label))


@gb.registry.updaters.register("subclass")
@attrs.frozen(kw_only=True)
class Subclass(gb.registry.updaters.get("hist")):
    def update(self, earlier, request):
        return super().update(earlier, request)


class Contest(NamedTuple):
    """Changes to the workload's parameters. What is `restated` must give the same model."""

    plugin: dict
    built_in: dict
    restated: bool = False


HALF = {"subsample": 0.5}
CONTESTS = {
    "row sampler": Contest({"row_sampler": Rows()}, HALF, True),
    "column sampler": Contest(
        {"column_sampler": Columns()}, {"colsample_bytree": 0.8, "colsample_bynode": 0.8}, True
    ),
    "gain": Contest({"split_rule": Gain()}, {}, True),
    "loss": Contest({"objective": Logistic()}, {}, True),
    "updater": Contest({"updater": "subclass"}, {}, True),
    "mvs": Contest({"row_sampler": "mvs", **HALF}, HALF),
    "extra_trees": Contest({"split_rule": "random-threshold"}, {}),
    "uplift": Contest({"objective": "uplift"}, {"objective": "reg:squarederror"}),
    "tweedie": Contest({"objective": "learnt-tweedie"}, {"objective": "reg:tweedie"}),
}


def register(folder):
    """Register a package's entry points without installing it."""
    sys.path.append(str(folder / "src"))
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for group, targets in project["entry-points"].items():
        registry = getattr(gb.registry, group.removeprefix("graftboost."))
        for name in targets.keys() - registry.names():
            registry.register(name)(pkgutil.resolve_name(targets[name]))


def data_for(name, data):
    rng, rows = np.random.default_rng(0), data.num_rows
    if name == "tweedie":
        return data.with_fields(label=data.label * rng.gamma(2, size=rows))
    if name == "uplift":  # The workload's label is the effect, so that trees grow to full size.
        treatment = rng.integers(2, size=rows).astype(np.float32)
        return data.with_fields(label=data.label * treatment, fields={"treatment": treatment})
    return data


def run_once(params, data, rounds):
    """Return a round's milliseconds, its milliseconds of CPU time, and the margins."""
    learner = gb.Learner.create(params).fit(data, 2, progress=False)
    start, cpu_start = time.perf_counter(), time.process_time()
    learner.fit(data, rounds, progress=False)
    seconds = np.array([time.perf_counter() - start, time.process_time() - cpu_start])
    return *(1000 * seconds / rounds), learner.predict(data, output="margin")


def main():
    tall = WORKLOADS["tall"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CONTESTS), default=list(CONTESTS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=tall.rounds)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    whole, shortfalls = gb.Dataset(*(array[: options.rows] for array in tall.load())), 0

    print("| Plugin | Built in, ms a round | Plugin, ms | Ratio | In CPU time | Bar | Same model |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name in options.only:
        contest, data, runs = CONTESTS[name], data_for(name, whole), ([], [])
        if not contest.restated:
            register(GALLERY / name)
        for _ in range(options.repeats):
            for changes, results in zip((contest.built_in, contest.plugin), runs, strict=True):
                params = {**tall.params, **changes, "nthread": options.threads}
                results.append(run_once(params, data, options.rounds))
        built_in, plugin = (
            np.array([statistics.median(run[at] for run in own) for at in (0, 1)]) for own in runs
        )
        (ratio, cpu_ratio), is_same = plugin / built_in, np.array_equal(*(it[0][2] for it in runs))
        bar = RESTATED_BAR if contest.restated else GALLERY_BAR
        same = ("yes" if is_same else "no") if contest.restated else ""
        shortfalls += ratio > bar or same == "no"
        row = f"{built_in[0]:.1f} | {plugin[0]:.1f} | {ratio:.2f} | {cpu_ratio:.2f} | {bar}"
        print(f"| {name} | {row} | {same} |", flush=True)
    sys.exit(bool(shortfalls))


if __name__ == "__main__":
    main()
