"""Reading and checking the training rows, before any encoding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto import labels
from graftboost.auto.offsets import best_constant
from graftboost.auto.record import Task
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.dataset import Dataset
from graftboost.core.learner.initialisation import first_snapshot
from graftboost.core.learner.splitting import Splitter
from graftboost.core.learner.structure import query_indices
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import squeezed


def read_rows_and_splitter(
    arguments: Mapping[str, Any], task: Task, *, groups: Any = None, time: Any = None, seed: int = 0
) -> tuple[Dataset, Array | None, Splitter]:
    """Return a Dataset without the rows of weight zero, its classes, and what splits it."""
    classes = None
    if task == "classification":
        given = labels.read_labels(arguments["label"])
        classes = labels.classes_in(given)
        arguments = {**arguments, "label": labels.class_numbers(given, classes)}
    raw = Dataset(**arguments)
    if raw.weight is not None and not raw.weight.all():
        kept = raw.weight > 0
        groups, time = (
            np.asarray(each)[kept] if np.shape(each)[:1] == kept.shape else each
            for each in (groups, time)
        )
        raw = raw.subset(kept)
    if raw.num_rows < 2:
        raise DataError(f"Training needs 2 or more rows, but there is only {raw.num_rows} sample.")
    if classes is not None and raw.targets.num_columns == 1:
        raw, classes = _without_absent_classes(raw, classes)
    has_classes = classes is not None
    splitter = Splitter.of(raw, groups=groups, time=time, seed=seed, has_classes=has_classes)
    return raw, classes, splitter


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
    margin = start.starting_margin(targets)
    if targets.base_margin is not None:
        margin += best_constant(components.objective, margin, targets)
    return np.asarray(components.objective.gradients(squeezed(margin), targets)[0])


def with_label_weight(data: Dataset, factor: float) -> Dataset:
    """Weigh held-out rows as `scale_pos_weight` weighs those in training. Metrics do not."""
    if factor == 1 or data.targets.num_columns > 1:
        return data
    weight = np.where(data.targets.label == 1, factor, 1.0)
    return data.with_fields(weight=weight if data.weight is None else weight * data.weight)


def _without_absent_classes(raw: Dataset, classes: Array) -> tuple[Dataset, Array]:
    present, numbers = np.unique(raw.targets.label, return_inverse=True)
    if len(present) == 1:
        only = classes[int(present[0])]
        raise DataError(f"All rows that count are of one class, {only!s}; two or more are needed.")
    if len(present) < len(classes):
        return raw.with_fields(label=numbers), classes[present.astype(np.intp)]
    return raw, classes
