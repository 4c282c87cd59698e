"""Time training through graftboost.xgboost beside the native API, and print a Markdown table.

The layer runs with a DMatrix and, as "quantised", with a QuantileDMatrix.
"""

import argparse

from train import compare
from workloads import WORKLOADS

LIBRARIES = ["graftboost", "graftboost.xgboost", "graftboost.xgboost quantised"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: tall, small; of {list(WORKLOADS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    print("| Workload | Library | Seconds | Added time | Added MB | Test loss |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.workloads or ["tall", "small"]:
        medians = compare(name, LIBRARIES, options.threads, options.repeats, WORKLOADS[name].rounds)
        for library, (seconds, added, loss) in medians.items():
            overhead = seconds / medians["graftboost"][0] - 1
            row = f"{seconds:.2f} | {overhead:+.1%} | {added:.0f} | {loss:.5g}"
            print(f"| {name} | {library} | {row} |", flush=True)


if __name__ == "__main__":
    main()
