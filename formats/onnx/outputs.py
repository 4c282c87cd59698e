"""The outputs of a graph: margins, and predictions or a classifier's labels and probabilities."""

from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Classes, ModelView
from graftboost.formats.onnx.graph import Value

_TO_ONE_VALUE = ("argmax", "first", "exp of first", "lognormal mean", "zero-inflated mean")


def write_outputs(margin: Value, view: ModelView) -> None:
    """Declare the outputs, given the (rows, outputs) margin in the model's type."""
    graph, width = margin.graph, view.num_outputs if view.num_outputs > 1 else None
    if view.classes is None:
        prediction = _linked(margin, view.link, view).astype(margin.dtype)
        graph.output("prediction", prediction, None if view.link in _TO_ONE_VALUE else width)
    else:
        _write_classes(margin, view.classes, view)
    graph.output("margin", margin, width)


def _write_classes(margin: Value, classes: Classes, view: ModelView) -> None:
    graph = margin.graph
    chances = graph.apply("Clip", _linked(margin, classes.link, view).astype(np.float32), 0, 1)
    if view.num_outputs == 1:
        chances = graph.joined([graph.constant(1, np.float32) - chances, chances], np.float32)
    if classes.is_multilabel:
        places = (chances > 0.5).astype(np.int64)
    else:
        places = graph.apply("ArgMax", chances, dtype=np.int64, axis=1)
    labels = graph.constant(*_typed(classes.labels.tolist())).take(places, axis=0)
    graph.output("label", labels, view.num_outputs if classes.is_multilabel else None)
    graph.output("probabilities", chances, max(2, view.num_outputs))


def _typed(labels: list[Any]) -> tuple[list[Any], type]:
    """Return the labels and a type that holds them all: text, if no other does."""
    for kind, dtype in ((bool, np.bool_), (int, np.int64), (float, np.float64)):
        if all(type(it) is kind and (kind is not int or abs(it) < 2**63) for it in labels):
            return labels, dtype
    return list(map(str, labels)), object


def _linked(margin: Value, link: str | None, view: ModelView) -> Value:
    """Use float64, since ONNX Runtime approximates these functions in float32."""
    graph, x = margin.graph, margin.astype(np.float64)
    match link:
        case "identity":
            return margin
        case "sigmoid":
            return graph.constant(1, np.float64) / (graph.apply("Exp", x * -1) + 1)
        case "exp":
            return graph.apply("Exp", x)
        case "softmax":
            return graph.apply("Softmax", x, axis=1)
        case "argmax":
            return graph.apply("ArgMax", margin, dtype=np.int64, axis=1)
        case "step":
            return margin > 0
        case "softplus":
            return _softplus(x)
        case "signed square":
            return x * abs(x)
        case "sort":
            count = graph.constant([view.num_outputs], np.int64)
            return graph.apply("TopK", margin, count, axis=1, largest=0)
        case "sorted signed square":
            return _linked(_linked(margin, "sort", view), "signed square", view)
        case "normalised sigmoid":
            return graph.apply("Softmax", _softplus(x * -1) * -1, axis=1)
        case "expectiles":
            gaps = _softplus(x.take(range(1, view.num_outputs), axis=1)) + 1e-6
            steps = graph.joined([x.take([0], axis=1), gaps], np.float64)
            return graph.apply("CumSum", steps, graph.constant(1, np.int64))
        case "first":
            return margin.take([0], axis=1)
        case "exp of first":
            return graph.apply("Exp", x.take([0], axis=1))
        case "lognormal mean":
            variance = graph.apply("Exp", x.take([1], axis=1) * 2)
            return graph.apply("Exp", x.take([0], axis=1) + variance / 2)
        case "zero-inflated mean":
            rate, odds = (graph.apply("Exp", x.take([at], axis=1)) for at in (0, 1))
            return rate / (odds + 1)
    name = f"the objective {view.objective!r}" if view.objective else "the model's objective"
    raise ModelFileError(f"ONNX cannot hold the link of {name}.")


def _softplus(x: Value) -> Value:
    graph = x.graph
    rest = graph.apply("Log", graph.apply("Exp", abs(x) * -1) + 1)
    return graph.where(x < -20, graph.apply("Exp", x), graph.apply("Max", x, 0) + rest)
