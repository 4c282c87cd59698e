"""Turning the bytes of a binary model into the document that XGBoost's JSON would hold."""

import json
from typing import Any

import numpy as np

from graftboost.formats.xgboost.legacy.cursor import Cursor, damaged

Document = dict[str, Any]

BOOSTERS = ("gbtree", "dart", "gblinear")
HEADER_FIELDS_SIZE, HEADER_SIZE = 36, 136

_NODE = np.dtype(
    [("parent", "<i4"), ("left", "<i4"), ("right", "<i4"), ("split", "<u4"), ("value", "<f4")]
)
_STATISTICS = np.dtype([("gain", "<f4"), ("cover", "<f4"), ("weight", "<f4"), ("unused", "<i4")])
_SMALLEST_TREE = 148 + _NODE.itemsize + _STATISTICS.itemsize
_LOW_BITS = 2**31 - 1
_POISSON_STEP = "count_poisson_max_delta_step"


def read_model(content: bytes, had_magic: bool) -> Document:
    """Read a model from after its magic. Before 1.0 the version is 0, and base_score a margin."""
    cursor = Cursor(content)
    score, features, classes, has_attributes, has_metrics, major, minor, targets = cursor.fields(
        "fIiiiIII104x", "the header"
    )
    if major > 3:
        raise damaged(f"claims to be from release {major}.{minor}, which wrote no such files")
    objective, name = _objective_name(cursor), cursor.string("the booster's name")
    if name not in BOOSTERS:
        raise damaged(f"has the unknown booster {name[:40]!r}")

    if name == "gblinear":
        cursor.take(136, "the linear model's header")
        booster = {"name": name, "model": {"weights": cursor.floats("the coefficients")}}
    else:
        booster = _tree_booster(cursor, name, features, (major, minor))
    # Release 0.4 used this flag for its prediction buffer. No other before 1.0 wrote the magic.
    if major == 0 and had_magic and not cursor.remaining:
        has_attributes = False
    pairs = cursor.strings("the attributes", per_item=2) if has_attributes else []
    attributes = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if major == 0:
        settings = _old_tail(cursor, objective, attributes, has_metrics)
    else:
        settings = _objective_settings(attributes)
    if cursor.rest().strip(b"\0\r\n"):
        raise damaged("is damaged: more bytes follow its last field")

    internal = ("SAVED_PARAM_", _POISSON_STEP)
    learner = {
        "attributes": {key: attributes[key] for key in attributes if not key.startswith(internal)},
        "gradient_booster": booster,
        "learner_model_param": {
            "base_score": repr(score),
            "num_class": str(classes),
            "num_feature": str(features),
            "num_target": str(targets or 1),
        },
        "objective": {**settings, "name": objective},
    }
    # The file has no patch number. That matters for 1.3 alone, where we take it not to be 1.3.0.
    return {"learner": learner, "version": [major, minor, 1]}


def _objective_name(cursor: Cursor) -> str:
    subject = "the objective's name"
    # The oldest files have four more bytes of header, which put the length in the upper half.
    has_longer_header = cursor.count(subject) >= 2**32
    cursor.position -= 4 if has_longer_header else 8
    return cursor.string(subject)


def _tree_booster(cursor: Cursor, name: str, features: int, release: tuple[int, int]) -> Document:
    count, parallel, buffered_rows, groups, leaf_size = cursor.fields(
        "ii8xqii128x", "the booster's header"
    )
    cursor.require(count, _SMALLEST_TREE, f"{count} trees")
    trees = [_tree(cursor, index, features, release[0] == 0) for index in range(count)]
    sizes = {"num_trees": str(count)}
    if release >= (1, 6):  # Until then, this field counted roots.
        sizes["num_parallel_tree"] = str(parallel)
    outputs = cursor.array("<i4", count, "the trees' outputs")
    model = {"gbtree_model_param": sizes, "trees": trees, "tree_info": outputs.tolist()}
    booster = {"name": "gbtree", "model": model}
    if name == "dart":
        weights = cursor.floats("the trees' weights").tolist() if count else []
        return {"name": name, "gbtree": booster, "weight_drop": weights}
    # Up to 0.4, a margin and a counter for each training row could follow. Later releases kept
    # the number of rows of a file that they had loaded, but not the buffer.
    if release[0] == 0 and cursor.remaining == 8 * buffered_rows * groups * (leaf_size + 1) > 0:
        cursor.rest()
    return booster


def _tree(cursor: Cursor, index: int, features: int, is_before_1_0: bool) -> Document:
    subject = f"tree {index}"
    roots, count, deleted, leaf_size = cursor.fields("iii8xi124x", subject)
    if roots != 1:
        raise damaged(f"has {roots} roots in {subject}, where only one is supported")
    nodes = cursor.array(_NODE, count, f"the nodes of {subject}")
    statistics = cursor.array(_STATISTICS, count, f"the statistics of {subject}")
    if is_before_1_0 and leaf_size:
        cursor.floats(f"the leaf vector of {subject}")  # Prediction never used it.
    elif leaf_size not in (0, 1):
        raise damaged(f"has leaves of {leaf_size} values in {subject}, which it cannot store")
    return {
        "id": index,
        "tree_param": {
            "num_nodes": str(count),
            "num_deleted": str(deleted),
            "num_feature": str(features),
            "size_leaf_vector": "1",
        },
        "parents": nodes["parent"] & _LOW_BITS,
        "left_children": nodes["left"],
        "right_children": np.where(nodes["left"] == -1, -1, nodes["right"]),
        "split_indices": (nodes["split"] & _LOW_BITS).astype(np.int32),
        "default_left": (nodes["split"] >> 31).astype(np.uint8),
        "split_conditions": nodes["value"],
        "loss_changes": statistics["gain"],
        "sum_hessian": statistics["cover"],
        "base_weights": statistics["weight"],
    }


def _old_tail(
    cursor: Cursor, objective: str, attributes: dict[str, str], has_metrics: bool
) -> Document:
    """Read what follows the attributes before 1.0, and return the objective's settings."""
    step = attributes.get(_POISSON_STEP)
    # The earliest releases wrote neither the attribute nor this string.
    if objective == "count:poisson" and (cursor.remaining or step is not None):
        step = cursor.string("the Poisson step")
    if has_metrics:
        cursor.strings("the metrics' names")
    if objective != "count:poisson" or step is None:
        return {}
    return {"poisson_regression_param": {"max_delta_step": step}}


def _objective_settings(attributes: dict[str, str]) -> Document:
    """Take out of the attributes what XGBoost kept there for itself from 1.0 on."""
    attributes.pop("metrics", None)
    return json_object(attributes.pop("objective", "{}"), "settings of its objective")


def json_object(text: str | bytes, subject: str) -> Document:
    """Parse JSON that is embedded in a binary file."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(f"is truncated or damaged in the {subject}: {error}") from None
    if not isinstance(value, dict):
        raise damaged(f"is damaged: the {subject} must be a JSON object")
    return value
