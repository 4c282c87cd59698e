"""Making what the user says about columns hold for the derived ones too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto.encoding import Encoding
from graftboost.core.data.schema import Schema
from graftboost.updaters.constraints import interaction_groups, monotone_directions

_BY_FEATURE = ("max_bin_by_feature", "feature_contri", "feature_contrib", "feature_penalty")
# Parameters about the user's own columns, which a combination of columns would get around
_AGAINST_COMBINING = (
    "interaction_constraints",
    "allowed_features",
    "forced_bins",
    "split_rule",
    *_BY_FEATURE,
)


def may_combine(params: Mapping[str, Any]) -> bool:
    """Whether columns may be combined. Trees of one split are asked for to get no interactions."""
    are_stumps = str(params.get("max_depth")) == "1" or str(params.get("max_leaves")) == "2"
    return not (are_stumps or any(name in params for name in _AGAINST_COMBINING))


def monotone_columns(params: Mapping[str, Any], schema: Schema) -> set[int]:
    """Return the columns that have a monotone constraint."""
    directions = monotone_directions(params.get("monotone_constraints"), schema)
    return set(np.flatnonzero(directions).tolist())


def extended_to_derived(params: Mapping[str, Any], encoding: Encoding) -> dict[str, Any]:
    """Return the parameters, with the per-column ones extended to the derived columns."""
    changed = dict(params)
    sources = [columns[0] for columns, _ in encoding.derived_columns()]
    if sources and (given := params.get("interaction_constraints")) is not None:
        groups = interaction_groups(given, encoding.schema)
        groups = np.concatenate([groups, groups[:, sources]], axis=1)
        # By name where there are names, since an index might be another column's name.
        keys = np.array(encoding.names() or range(groups.shape[1]), object)
        changed["interaction_constraints"] = [keys[group].tolist() for group in groups]
    if sources and (given := params.get("allowed_features")) is not None:
        (allowed,) = interaction_groups([given], encoding.schema)
        keys = np.array(encoding.names() or range(len(allowed) + len(sources)), object)
        changed["allowed_features"] = keys[np.append(allowed, allowed[sources])].tolist()
    for name in _BY_FEATURE:
        values = np.asarray(params.get(name, ()))
        if sources and values.shape == (encoding.schema.num_features,):
            changed[name] = [*values.tolist(), *values[sources].tolist()]
    return changed
