import json
import math

from graftboost import testing


def leaf_value(node, row):
    while "value" not in node:
        cell = row[node["feature"]]
        side = "left" if cell < node["threshold"] else "right"
        node = node[node["missing"] if math.isnan(cell) else side]
    return node["value"]


def predict(content, X):
    """Stands for the program that the files are written for."""
    model = json.loads(content)
    return [model["intercept"] + sum(leaf_value(it, row) for it in model["trees"]) for row in X]


def test_the_format_keeps_the_contract():
    testing.check_format("my-plugin", {}, testing.example_data(), predict=predict)
