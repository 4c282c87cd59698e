"""Print held-out losses beside XGBoost's at equal parameters, as a Markdown table.

Each figure is the mean over several 80/20 splits. Both libraries' predictions are scored alike.
"""

import numpy as np
import tables
import xgboost as xgb
from losses import held_out_loss
from sklearn import metrics
from sklearn.datasets import load_svmlight_file

import graftboost as gb

ROUNDS, SPLITS = 100, 3
PARAMS = {"eta": 0.1, "max_depth": 6}
BINARY, SQUARED = {"objective": "binary:logistic"}, {"objective": "reg:squarederror"}


def predictions(params, training, test_features, rounds=ROUNDS):
    """`training` holds the arguments that Dataset and DMatrix both take."""
    params = {**PARAMS, **params}
    ours = gb.Learner.create(params).fit(gb.Dataset(**training), rounds, progress=False)
    theirs = xgb.train(params, xgb.DMatrix(**training), rounds)
    return ours.predict(test_features), theirs.predict(xgb.DMatrix(test_features))


def over_splits(params, features, label, weight=None, loss=None, rounds=ROUNDS):
    weight = np.ones(len(label)) if weight is None else np.asarray(weight)
    loss = loss or (lambda *arguments: held_out_loss(params["objective"], *arguments))
    losses = []
    for seed in range(SPLITS):
        training, test = tables.split(features, np.asarray(label), weight, seed=seed)
        fields = dict(zip(("data", "label", "weight"), training, strict=True))
        found = predictions(params, fields, test[0], rounds)
        losses.append([loss(test[1], prediction, test[2]) for prediction in found])
    return np.mean(losses, axis=0)


def insurance(name, objective, power):
    features, others = tables.frame(name)

    def deviance(label, prediction, weight):
        return metrics.mean_tweedie_deviance(label, prediction, sample_weight=weight, power=power)

    rate, params = others["target"] / others["weight"], {"objective": objective, "max_depth": 3}
    return over_splits(params, features, rate, others["weight"], deviance)


def survival():
    features, others = tables.frame("flchain")

    def discordance(label, risk, _):
        comparable = (label[:, None] > 0) & (label[:, None] < np.abs(label))
        return np.mean((1 + np.sign(risk - risk[:, None]))[comparable]) / 2

    label = np.where(others["event"], 1, -1) * others["target"]
    return over_splits(
        {"objective": "survival:cox", "max_depth": 3}, features, label, loss=discordance
    )


def ranking():
    """The set's own split: queries up to 201 train."""
    features, label, qid = load_svmlight_file(tables.FOLDER / "lambdarank.svm.gz", query_id=True)
    features, trains = features.toarray(), qid <= 201
    training = {"data": features[trains], "label": label[trains], "qid": qid[trains]}
    held_out = [qid[~trains] == query for query in np.unique(qid[~trains])]
    gains = 2 ** label[~trains] - 1
    return [
        1 - np.mean([metrics.ndcg_score([gains[rows]], [score[rows]], k=10) for rows in held_out])
        for score in predictions({"objective": "rank:ndcg"}, training, features[~trains])
    ]


def dense(name):
    features, label = tables.sparse(name)
    return features.toarray(), label


def strained(kind):
    """Real rows with made-up targets or weights that strain integer gradients."""
    features, label = tables.numeric("flights" if kind == "rare" else "california_housing")
    rng = np.random.default_rng(0)
    if kind == "rare":
        return over_splits(BINARY, features, label * (rng.random(len(label)) < 0.004))
    if kind == "targets":
        return over_splits(SQUARED, features, 10 ** (6 * (label - label.min()) / np.ptp(label)))
    return over_splits(SQUARED, features, label, 10 ** rng.uniform(0, 6, len(label)))


def cases():
    for name in ("adult", "amazon_access", "flights", "higgs_sample"):
        yield name, "log loss", over_splits(BINARY, *tables.categorical(name))
    yield "agaricus", "log loss", over_splits(BINARY, *dense("agaricus"))
    yield (
        "review_polarity, 20 rounds",
        "log loss",
        over_splits(BINARY, *dense("review_polarity"), rounds=20),
    )
    softprob = {"objective": "multi:softprob", "num_class": 10, "eta": 0.3}
    yield (
        "fashion_mnist_10k, 10 rounds, eta 0.3",
        "log loss",
        over_splits(softprob, *tables.numeric("fashion_mnist_10k"), rounds=10),
    )
    yield (
        "california_housing",
        "RMSE",
        over_splits(SQUARED, *tables.categorical("california_housing")),
    )
    for strategy in ("one_output_per_tree", "multi_output_tree"):
        params = {**SQUARED, "multi_strategy": strategy}
        yield (
            f"water_quality, {strategy}",
            "RMSE",
            over_splits(params, *tables.frame("water_quality")),
        )
    yield "bemtpl97, depth 3", "Poisson deviance", insurance("bemtpl97", "count:poisson", 1)
    yield "ausprivauto, depth 3", "Tweedie deviance", insurance("ausprivauto", "reg:tweedie", 1.5)
    yield "flchain, Cox, depth 3", "1 - concordance", survival()
    yield "lambdarank", "1 - NDCG@10", ranking()
    yield "flights, 0.1% positives", "log loss", strained("rare")
    yield "california_housing, targets from 1 to 1e6", "RMSE", strained("targets")
    yield "california_housing, weights from 1 to 1e6", "RMSE", strained("weights")


def main():
    print("| Data | Loss | graftboost | XGBoost | Difference |\n|---|---|--:|--:|--:|")
    differences = []
    for name, loss, (ours, theirs) in cases():
        differences.append(ours / theirs - 1)
        print(
            f"| {name} | {loss} | {ours:.5g} | {theirs:.5g} | {differences[-1]:+.2%} |", flush=True
        )
    print(f"| Mean | | | | {np.mean(differences):+.2%} |")


if __name__ == "__main__":
    main()
