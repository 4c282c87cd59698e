"""Print the test log score and CPU seconds of `dist:normal` beside NGBoost's normal distribution.

Both have their default parameters and one thread. They train on the same rows, stop early on the
same validation rows, and predict with their best round. The log score is the mean negative log
density, so lower is better. graftboost's time includes binning; its formula is derived and its
kernels are compiled before the clock starts. It needs `pip install ngboost`.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tables

TABLES = [
    f"{folder}{entry['name']}"
    for folder in ("wide/", "")
    for entry in json.loads((tables.FOLDER / folder / "manifest.json").read_text())
    if entry["task"] == "regression"
]
MOST_ROWS, MOST_ROUNDS, PATIENCE = 10_000, 3000, 50


def parts(features, label, seed):
    """Return the training, validation and test rows: 64%, 16% and 20% of a sample."""
    rows = np.random.default_rng(0).permutation(len(label))[:MOST_ROWS]
    rest, test = tables.split(features.iloc[rows], label[rows], seed=seed)
    return *tables.split(*rest, seed=seed), test


def graftboost(features, label, seed):
    import graftboost as gb

    train, validation, test = parts(features, label, seed)
    seconds = []
    for _ in range(4):
        start = time.process_time()
        learner = gb.Learner.create(objective="dist:normal", nthread=1, verbosity=0).fit(
            gb.Dataset(*train),
            MOST_ROUNDS,
            evals={"validation": gb.Dataset(*validation)},
            early_stopping_rounds=PATIENCE,
        )
        seconds.append(time.process_time() - start)
    score = -learner.predict_distribution(test[0]).logpdf(test[1]).mean()
    return float(score), statistics.median(seconds[1:])


def ngboost(features, label, seed):
    """NGBoost takes only numbers, so categories become indicators and gaps the median."""
    from ngboost import NGBRegressor

    features = pd.get_dummies(features, dtype=float)
    train, validation, test = parts(features.fillna(features.median()), label.astype(float), seed)
    model = NGBRegressor(n_estimators=MOST_ROUNDS, verbose=False, random_state=0)
    start = time.process_time()
    model.fit(*train, *validation, early_stopping_rounds=PATIENCE)
    seconds = time.process_time() - start
    predicted = model.pred_dist(test[0], max_iter=model.best_val_loss_itr + 1)
    return float(-predicted.logpdf(test[1]).mean()), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seed", type=int, default=0, help="Chooses the split.")
    parser.add_argument("--results", type=Path, help="A JSON file that keeps NGBoost's results.")
    parser.add_argument("--only-ngboost", action="store_true")
    arguments = parser.parse_args()
    path = arguments.results
    kept = json.loads(path.read_text()) if path and path.exists() else {}
    print("| Data | Log score | NGBoost's | Seconds | NGBoost's | Times faster |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.tables:
        job, key = (*tables.categorical(name), arguments.seed), f"{name}, seed {arguments.seed}"
        if key not in kept:
            kept[key] = ngboost(*job)
            if path:
                path.write_text(json.dumps(kept))
        if not arguments.only_ngboost:
            (score, seconds), (their_score, their_seconds) = graftboost(*job), kept[key]
            times = f"{seconds:.2f} | {their_seconds:.1f} | {their_seconds / seconds:.0f}"
            print(f"| {Path(name).name} | {score:.3f} | {their_score:.3f} | {times} |", flush=True)


if __name__ == "__main__":
    main()
