"""Asking the samplers for a tree's rows and columns, and checking what they return."""

from typing import Any, cast

import numpy as np

from graftboost.core.base.arrays import Array, as_floats, read_only
from graftboost.core.base.errors import blaming
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.booster import Round
from graftboost.core.contracts.objective import overrides_later
from graftboost.core.contracts.placement import is_device_ready, report_host_work
from graftboost.core.contracts.sampler import ALL_COLUMNS, ColumnSample, SampleRequest
from graftboost.core.cuda.array import DeviceArray, on_host
from graftboost.core.model.tree import Forest
from graftboost.plugins.errors import PluginError

_ROWS_PER_THREAD = 1 << 16


def sample_rows(model: Forest, tree: int, gradients: Array, step: Round) -> Array | None:
    """Return None for all rows, or a boolean mask, or weights."""
    if (rows := _ask("row_sampler", model, tree, gradients, step)) is None:
        return None
    rows = rows if isinstance(rows, DeviceArray) else np.asarray(rows)
    if rows.shape != (step.data.num_rows,) or rows.dtype.kind not in "biuf":
        raise PluginError(
            f"The {_subject('row_sampler', step)} must return None, or a boolean or a weight for "
            f"each of {step.data.num_rows} rows; got {rows.dtype} of the shape {rows.shape}."
        )
    if rows.dtype != np.bool_:
        return as_floats(on_host(rows))
    # A kernel takes only a contiguous and writable mask.
    return cast(Array, rows if isinstance(rows, DeviceArray) or rows.flags.carray else rows.copy())


def apply_rows(
    rows: Array | None, gradients: Array, workspace: dict[Any, Any], step: Round
) -> tuple[Array | None, Array]:
    """Return the mask and the gradients for what `sample_rows` returned."""
    if rows is None or rows.dtype == np.bool_:
        return rows, gradients
    gradients, weights = read_only(np.ascontiguousarray(on_host(gradients))), read_only(rows)
    mask, weighted = np.empty(len(rows), np.bool_), workspace.get("weighted gradients")
    if weighted is None or weighted.shape != gradients.shape:
        weighted = workspace["weighted gradients"] = np.empty(gradients.shape, np.float32)

    def weigh(start: int, stop: int) -> bool:
        return _weigh(gradients, weights, weighted, mask, start, stop)

    if not all(map_ranges(step.context.threads, weigh, len(rows), _ROWS_PER_THREAD)):
        subject = _subject("row_sampler", step)
        raise PluginError(f"The {subject} must return weights that are finite and at least 0.")
    return mask, weighted


def sample_columns(model: Forest, tree: int, gradients: Array, step: Round) -> ColumnSample:
    if (columns := _ask("column_sampler", model, tree, gradients, step)) is None:
        return ALL_COLUMNS
    count = step.data.num_features
    if not isinstance(columns, ColumnSample) or any(
        part is not None and part.shape != (count,) for part in (columns.features, columns.weights)
    ):
        subject = _subject("column_sampler", step)
        raise PluginError(f"The {subject} must return None or a ColumnSample of {count} features.")
    return columns


def are_constant(step: Round) -> bool:
    """Whether the samplers would give every later tree the same rows and columns."""
    return all(
        sampler.is_constant and not overrides_later(type(sampler), {"sample"}, {"is_constant"})
        for _, sampler in step.samplers.values()
    )


def _ask(role: str, model: Forest, tree: int, gradients: Array, step: Round) -> Any:
    if role not in step.samplers:
        return None
    sampler = step.samplers[role][1]
    if step.context.device != "cpu" and not is_device_ready(sampler.sample):
        report_host_work(step.context, step.data.targets, f"The {_subject(role, step)}")
        gradients = on_host(gradients)
    if isinstance(gradients, np.ndarray):
        gradients = read_only(gradients)
    state, index = step.states[role], model.num_rounds
    request = SampleRequest(
        step.data, gradients, model, index, tree, step.context, state, step.margin
    )
    try:
        return sampler.sample(request)
    except Exception:
        with blaming(_subject(role, step)):  # Entering it for every tree would slow small tables.
            raise


def _subject(role: str, step: Round) -> str:
    return f"{role.replace('_', ' ')} {step.samplers[role][0]!r}"


@kernel
def _weigh(
    gradients: Array, weights: Array, weighted: Array, mask: Array, start: int, stop: int
) -> bool:
    """Fill those rows of `weighted` and `mask`. Return whether their weights are all sound."""
    is_sound = True
    for row in range(start, stop):
        mask[row] = weights[row] > 0
        is_sound &= (weights[row] >= 0) & (weights[row] < np.inf)
    for output in range(len(gradients)):
        for row in range(start, stop):
            weighted[output, row, 0] = gradients[output, row, 0] * weights[row]
            weighted[output, row, 1] = gradients[output, row, 1] * weights[row]
    return is_sound
