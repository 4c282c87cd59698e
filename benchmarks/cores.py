"""Time training on more and more of this machine's cores, beside XGBoost and LightGBM.

It needs no data files, and trains a quarter of each workload's rounds so as to end in ten minutes.
"""

import argparse

from train import compare
from workloads import PEERS, WORKLOADS

from graftboost.core.base.machine import usable_threads


def thread_counts(most):
    """Return 2, 4, 16, 64 and so on, and all cores."""
    return sorted({min(most, count) for count in (2, 4, 16, 64, 256, most)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["tall", "leafwise", "wide"])
    parser.add_argument("--threads", type=int, nargs="+", default=thread_counts(usable_threads(0)))
    options = parser.parse_args()

    libraries = ["graftboost", *PEERS]
    print(f"| Workload | Threads | {' | '.join(libraries)} | Lead | Our gain from the threads |")
    print("|---|" + "--:|" * (len(libraries) + 3))
    for name in options.workloads:
        first = None
        for threads in options.threads:
            medians = compare(name, libraries, threads, 1, WORKLOADS[name].rounds // 4)
            ours, *theirs = (medians[library][0] for library in libraries)
            first = first or ours
            figures = (ours, *theirs, min(theirs) / ours, first / ours)
            cells = " | ".join(f"{figure:.2f}" for figure in figures)
            print(f"| {name} | {threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
