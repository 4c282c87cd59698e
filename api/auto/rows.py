"""Reading and checking the training rows, before any encoding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto import labels
from graftboost.auto.record import Task
from graftboost.auto.splitting import query_indices
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.dataset import Dataset
from graftboost.core.learner.initialisation import first_snapshot
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import squeezed


def read_rows(arguments: Mapping[str, Any], task: Task) -> tuple[Dataset, Array | None]:
    """Return a Dataset without the rows of weight zero, and the classes that are left in it."""
    if task != "classification":
        return _without_zero_weights(Dataset(**arguments)), None
    given = labels.read_labels(arguments["label"])
    classes = labels.classes_in(given)
    raw = _without_zero_weights(
        Dataset(**{**arguments, "label": labels.class_numbers(given, classes)})
    )
    if given.ndim == 2:
        return raw, classes
    present, numbers = np.unique(raw.targets.label, return_inverse=True)
    if len(present) == 1:
        only = classes[int(present[0])]
        raise DataError(f"All rows that count are of one class, {only!s}; two or more are needed.")
    if len(present) < len(classes):
        return raw.with_fields(label=numbers), classes[present.astype(np.intp)]
    return raw, classes


def default_objective(task: Task, classes: Array | None, params: Mapping[str, Any]) -> str:
    if classes is None:
        return "rank:ndcg" if task == "ranking" else "reg:squarederror"
    is_binary = len(classes) == 2 and str(params.get("num_class")) != "2"
    return "binary:logistic" if is_binary else "multi:softprob"


def first_gradient(
    components: Components, raw: Dataset, task: Task, classes: Array | None
) -> Array:
    """Check the labels against the objective, and return their gradients before any round."""
    targets, start = raw.targets, first_snapshot(components, raw, None)
    if classes is not None and targets.num_columns == 1:
        fitting = (1, 2) if len(classes) == 2 else (len(classes),)
        if start.num_outputs not in fitting:
            raise ParameterError(
                f"The objective {components.objective_name!r} gives {start.num_outputs} "
                f"output(s) per row, which cannot tell {len(classes)} classes apart."
            )
    if task == "ranking" and targets.group_starts is not None and targets.num_columns == 1:
        # With all margins tied, a ranking loss's gradients depend on the order of the rows. So
        # use the label's distance from its query's mean.
        queries = query_indices(targets)
        means = np.bincount(queries, targets.label) / np.bincount(queries)
        return np.asarray(means[queries] - targets.label)
    margin = squeezed(start.starting_margin(targets))
    return np.asarray(components.objective.gradients(margin, targets)[0])


def _without_zero_weights(raw: Dataset) -> Dataset:
    if raw.weight is not None and not raw.weight.all():
        raw = raw.subset(raw.weight > 0)
    if raw.num_rows < 2:
        raise DataError(f"Training needs 2 or more rows, but there is only {raw.num_rows} sample.")
    return raw
