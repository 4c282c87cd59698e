"""Targets to and from a Dataset's fields: labels, weights, queries and the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.feature_input import is_frame
from graftboost.core.data.features import is_rounded
from graftboost.core.data.named_fields import NamedFields, by_name
from graftboost.core.data.numbers import as_float32, as_numbers, exceeds_float64, require
from graftboost.core.data.precision import needs_float64
from graftboost.core.data.targets import Targets
from graftboost.plugins.errors import suggest

_BOUNDS = ("label_lower_bound", "label_upper_bound")
FIELDS = frozenset({"label", "weight", "base_margin", "qid", "group", *_BOUNDS, "fields"})

_LARGE_LABEL = 2**16  # From here on, float32 cannot hold hundredths.


def targets_from(rows: int, fields: Mapping[str, Any], shard: Shard | None = None) -> Targets:
    """Validate and copy the fields of `rows` rows. Those that are absent or None are unset."""
    for name in fields.keys() - FIELDS:
        raise DataError(f"A Dataset has no field {name!r}.{suggest(name, FIELDS)}")
    get, shard = fields.get, shard or Shard.whole(rows)
    group_starts = read_groups(rows, get("qid"), get("group"))
    label = _read(get("label"), "label", rows, shard)
    margin = _read(get("base_margin"), "base_margin", rows, shard)
    lower, upper = _read_bounds(rows, get(_BOUNDS[0]), get(_BOUNDS[1]), shard)
    if label is not None:
        is_wide = needs_float64(label, margin, shard)
    elif lower is not None:
        is_wide = needs_float64(lower, None, shard)
    else:  # Without labels, keep float64 if needed: the model may have float64 margins.
        is_wide = margin is not None and is_rounded(margin.ravel(), as_float32(margin).ravel())

    def copied(values: Array | None) -> Array | None:
        dtype = np.float64 if is_wide else np.float32
        return None if values is None else read_only(values.astype(dtype, order="C"))

    kept, unrounded = copied(label), None
    if label is not None and kept is not None and _has_lost_digits(label, kept):
        unrounded = read_only(label.astype(np.float64, order="C"))
    return Targets(
        num_rows=rows,
        optional_label=kept,
        unrounded_label=unrounded,
        weight=_read_weight(get("weight"), rows, group_starts, shard),
        base_margin=copied(margin),
        group_starts=group_starts,
        label_lower_bound=copied(lower),
        label_upper_bound=copied(upper),
        fields=_read_named(get("fields"), rows, shard),
        shard=shard,
    )


def fields_of(targets: Targets, rows: Array | None = None) -> dict[str, Any]:
    """Return the fields that are set, for all rows or for some, as a Dataset's arguments."""
    per_row = {name: getattr(targets, name) for name in ("weight", "base_margin", *_BOUNDS)}
    label = targets.optional_label if targets.unrounded_label is None else targets.unrounded_label
    fields: dict[str, Any] = {
        name: values if rows is None else values[rows]
        for name, values in {"label": label, **per_row}.items()
        if values is not None
    }
    if named := targets.fields:
        fields["fields"] = {name: it if rows is None else it[rows] for name, it in named.items()}
    if targets.group_starts is not None and rows is None:
        fields["group"] = np.diff(targets.group_starts)
    elif targets.group_starts is not None and rows is not None:
        fields["qid"] = np.searchsorted(targets.group_starts, rows, side="right")
    return fields


def _has_lost_digits(given: Array, kept: Array) -> bool:
    is_large = max(kept.max(initial=0), -kept.min(initial=0)) >= _LARGE_LABEL
    return bool(is_large) and is_rounded(given.ravel(), kept.ravel())


def read_groups(rows: int, qid: Any, group: Any) -> Array | None:
    """Return where each query begins, and where the last ends, from ids or from sizes."""
    if qid is not None and group is not None:
        raise DataError("Give either qid or group, not both.")
    if group is not None:
        sizes = read_numbers(group, "group")
        if sizes.ndim != 1 or (sizes < 1).any() or (sizes % 1).any() or sizes.sum() != rows:
            raise DataError(f"group must hold positive whole sizes that add up to the {rows} rows.")
        return read_only(np.append(0, np.cumsum(sizes.astype(np.int64))))
    if qid is None:
        return None
    starts, ids = read_runs(rows, qid)
    if len(set(ids.tolist())) != len(starts):
        raise DataError("The rows of each qid must be next to each other. Sort the rows by qid.")
    return read_only(np.append(starts, rows).astype(np.int64))


def read_runs(rows: int, qid: Any) -> tuple[Array, Array]:
    """Return where each run of equal ids begins, and its id."""
    if _is_tabular(qid):
        from graftboost.core.data.frames import read_identifiers

        qid = read_identifiers(qid, "qid")
    ids = np.asarray(qid)
    if ids.shape != (rows,):
        raise DataError(f"qid has shape {ids.shape}, but the data has {rows} rows.")
    require(ids == ids, ids, "qid must not be missing")
    starts = np.flatnonzero(np.append(rows > 0, ids[1:] != ids[:-1]))
    return starts, ids[starts]


def read_feature_weights(values: Any, features: int) -> Array | None:
    """Check how likely each feature is to be sampled."""
    if values is None:
        return None
    weights = as_float32(read_numbers(values, "feature_weights"), copy=True)
    if weights.shape != (features,):
        raise DataError(
            f"feature_weights has shape {weights.shape}, but there are {features} features."
        )
    require(
        np.isfinite(weights) & (weights >= 0), weights, "feature_weights must be finite and >= 0"
    )
    if not weights.any():
        raise DataError("All feature_weights are zero.")
    return read_only(weights)


def _is_tabular(values: Any) -> bool:
    """Whether this is a frame or a series, whose nulls NumPy cannot be trusted to convert."""
    return is_frame(values) or hasattr(values, "null_count") or hasattr(values, "iloc")


def read_numbers(values: Any, name: str) -> Array:
    """Return the numbers of an array, a series or a frame."""
    if not _is_tabular(values):
        return as_numbers(values, name)
    from graftboost.core.data.frames import read_target

    return read_target(values, name)


def _read_weight(weight: Any, rows: int, group_starts: Array | None, shard: Shard) -> Array | None:
    if weight is None:
        return None
    weight = read_numbers(weight, "weight")
    if group_starts is not None and weight.shape == (len(group_starts) - 1,):
        weight = np.repeat(weight, np.diff(group_starts))
    if weight.ndim and len(weight) != rows:
        wanted = f"the number of rows, {rows}"
        if group_starts is not None:
            wanted = f"the number of query groups, {len(group_starts) - 1}, or to {wanted}"
        raise DataError(
            f"The length of weight is {len(weight)}, but the number of sample weights "
            f"must be equal to {wanted}."
        )
    given = _read(weight, "weight", rows, shard, one_column=True)
    assert given is not None
    weights = as_float32(given, copy=True)
    require(weights >= 0, weights, "Weights must not be negative", shard)
    if rows and not shard.maximum(weights.any()):
        raise DataError("All weights are zero.")
    return read_only(weights)


def _read_named(fields: Any, rows: int, shard: Shard) -> NamedFields:
    arrays = {}
    # In one order on every worker, since gathering pairs the arrays by their order.
    for name, values in sorted(by_name(fields).items()):
        if (given := _read(values, f"field {name!r}", rows, shard)) is None:
            continue
        if given.dtype.kind in "iu":
            rule = f"field {name!r} must be below 2**53, from which float64 merges integers"
            require(~exceeds_float64(given), given, rule, shard)
        arrays[name] = read_only(given.astype(np.float64, order="C"))
    return NamedFields(arrays)


def _read_bounds(
    rows: int, given_lower: Any, given_upper: Any, shard: Shard
) -> tuple[Array | None, Array | None]:
    lower = _read(given_lower, "label_lower_bound", rows, shard, one_column=True, allowed=-np.inf)
    upper = _read(given_upper, "label_upper_bound", rows, shard, one_column=True, allowed=np.inf)
    if (lower is None) != (upper is None):
        raise DataError("Give both label_lower_bound and label_upper_bound.")
    if lower is not None and upper is not None:
        require(
            lower <= upper, lower, "label_lower_bound must not be above label_upper_bound", shard
        )
    return lower, upper


def _read(
    values: Any, name: str, rows: int, shard: Shard, one_column: bool = False, allowed: float = 0.0
) -> Array | None:
    """Return the numbers, each of which is within float32's range or equal to `allowed`."""
    if values is None:
        return None
    given = read_numbers(values, name)
    if given.shape[1:] == (1,):
        given = given[:, 0]
    if given.ndim != 1 and (one_column or given.ndim != 2 or given.shape[1] == 0):
        expected = "(rows,)" if one_column else "(rows,) or (rows, columns)"
        raise DataError(f"{name} must have the shape {expected}, not {given.shape}.")
    if len(given) != rows:
        raise DataError(f"The length of {name} is {len(given)}, but the data has {rows} rows.")
    array = as_float32(given)
    is_usable = np.isfinite(array) | (array == allowed)
    require(
        is_usable, given, f"{name} must be finite (no NaN or infinity) and fit in float32", shard
    )
    return given
