"""Restating what an AutoModel does around its Learner, as the plain values that formats read."""

import functools
from collections.abc import Iterator

import numpy as np

from graftboost.auto import labels
from graftboost.auto.encoding import Encoding
from graftboost.core.base.arrays import Array
from graftboost.core.learner import Learner
from graftboost.core.model.estimator_steps import (
    Calendar,
    Classes,
    Derivation,
    DerivedColumns,
    Lookup,
    Pair,
    WeightedSums,
)
from graftboost.core.model.links import name_of_link


def derivation_of(encoding: Encoding) -> Derivation | None:
    """Describe `encoding.apply`, unless it changes nothing."""
    if encoding.is_plain:
        return None
    return Derivation(
        schema=encoding.schema,
        missing=encoding.missing,
        replaced=encoding.replaced,
        steps=tuple(_steps(encoding)),
    )


def classes_of(learner: Learner, names: Array, is_multilabel: bool) -> Classes:
    probabilities = functools.partial(labels.probabilities, learner.components.objective)
    link = name_of_link(probabilities, len(learner.intercept), clipped=True)
    return Classes(labels=names, link=link, is_multilabel=is_multilabel)


def _steps(encoding: Encoding) -> Iterator[DerivedColumns]:
    for column in encoding.dates:
        yield Calendar(column, is_wide=bool(encoding.schema.kinds))
    for table in encoding.statistics:
        unseen = np.zeros((1, table.values.shape[1]), np.float32)
        unseen[0, 0] = table.unseen_count
        yield Lookup(table.columns, table.keys, np.concatenate([table.values, unseen]))
    for it in encoding.arithmetic:
        if it.kind == "sums":
            yield WeightedSums(it.columns, it.centres, it.weights)
        else:
            yield Pair(it.kind, it.columns)
