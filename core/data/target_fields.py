"""Targets to and from the named fields that users give."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.target_input import read_groups, read_targets
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import suggest

_BOUNDS = ("label_lower_bound", "label_upper_bound")
FIELDS = frozenset({"label", "weight", "base_margin", "qid", "group", *_BOUNDS})


def targets_from(rows: int, fields: Mapping[str, Any], shard: Shard | None = None) -> Targets:
    """Validate and copy fields; those that are absent or None are unset."""
    for name in fields.keys() - FIELDS:
        raise DataError(f"A Dataset has no field {name!r}.{suggest(name, FIELDS)}")
    get = fields.get
    groups = read_groups(rows, get("qid"), get("group"))
    bounds = (get(_BOUNDS[0]), get(_BOUNDS[1]))
    by_row = (get("label"), get("weight"), get("base_margin"))
    return read_targets(rows, *by_row, groups, bounds, shard or Shard.whole(rows))


def fields_of(targets: Targets, rows: Array | None = None) -> dict[str, Array]:
    """Return the fields that are set, for all rows or for some."""
    per_row = {name: getattr(targets, name) for name in ("weight", "base_margin", *_BOUNDS)}
    label = targets.optional_label if targets.unrounded_label is None else targets.unrounded_label
    fields = {
        name: values if rows is None else values[rows]
        for name, values in {"label": label, **per_row}.items()
        if values is not None
    }
    if targets.group_starts is not None and rows is None:
        fields["group"] = np.diff(targets.group_starts)
    elif targets.group_starts is not None and rows is not None:
        fields["qid"] = np.searchsorted(targets.group_starts, rows, side="right")
    return fields
