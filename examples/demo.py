"""Train on two real data sets that scikit-learn ships, and score on held-out rows."""

from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

import graftboost as gb


def demonstrate(title, X, y, **params):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    X, X_valid, y, y_valid = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    print(f"\n{title}: {len(X)} training rows, {X.shape[1]} features", flush=True)

    learner = gb.Learner.create(params, max_depth=4, subsample=0.8, colsample_bynode=0.3)
    learner.fit(
        gb.Dataset(X, y),
        num_rounds=200,
        evals={"valid": gb.Dataset(X_valid, y_valid)},
        early_stopping_rounds=20,
        callbacks=[gb.PrintScores(period=20)],
        progress=False,
    )
    scores = learner.evaluate({"test": gb.Dataset(X_test, y_test)})["test"]
    summary = ", ".join(f"{name} {score:.4f}" for name, score in scores.items())
    print(f"Kept {learner.num_rounds} rounds. On {len(X_test)} held-out rows: {summary}")


if __name__ == "__main__":
    print("The first run stops to compile its kernels. Later runs reuse them.")
    demonstrate(
        "gbtree on handwritten digits",
        *load_digits(return_X_y=True),
        booster="gbtree",
        objective="multi:softprob",
        eval_metric=["merror", "mlogloss"],
    )
    demonstrate(
        "dart on breast cancer diagnoses",
        *load_breast_cancer(return_X_y=True),
        booster="dart",
        rate_drop=0.1,
        objective="binary:logistic",
        eval_metric=["auc", "error", "logloss"],
    )
