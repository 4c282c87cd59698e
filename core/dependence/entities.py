"""Finding the rows of one entity, such as a patient, from columns that only describe the entity.

A model can tell the entity from those columns and learn its label by heart, which does nothing
for new entities. One column alone never counts: that is an ordinary category.
"""

from collections.abc import Iterator

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.dataset import Dataset
from graftboost.core.dependence.numbering import RowKey, numbered, roots_of

_SAMPLE_ROWS = 20_000
_MOST_COLUMNS = 64
_LEAST_ENTITIES, _LEAST_ROWS_EACH = 15, 3
# The share of the label's variance that only the entity explains. Entities whose rows are
# scattered over the table need more, since they may be categories that new rows have too.
_LEAST_IN_RUNS, _LEAST_SCATTERED = 0.25, 0.6


def find(data: Dataset, label: Array) -> RowKey | None:
    """Return each row's entity, if the label depends much on it. `label` is (rows, columns)."""
    # An entity's columns usually come first.
    places = np.arange(min(data.num_features, _MOST_COLUMNS))
    cells = data.features.read_wide(slice(_SAMPLE_ROWS), places)
    codes = {int(at): numbered(values) for at, values in zip(places, cells.T, strict=True)}
    few = len(cells) / _LEAST_ROWS_EACH
    codes = {at: column for at, column in codes.items() if 0 < column.max() < few}
    for key in _candidates(codes):
        entities = _combined([codes[at] for at in key])
        if not _LEAST_ENTITIES <= entities.max() + 1 <= few:
            continue
        roots = roots_of(entities)
        constant = [at for at, column in codes.items() if np.array_equal(column[roots], column)]
        numeric = [codes[at] for at in constant if at not in data.schema.levels]
        is_in_runs = np.count_nonzero(np.diff(entities)) < 2 * entities.max()
        # Entities come in no order of their attributes. A table that is merely sorted does.
        is_in_runs = is_in_runs and any(map(_is_unsorted, numeric))
        is_identified = len(key) == 1 and len(constant) >= 3 and numeric
        if not (is_identified or (is_in_runs and len(constant) >= 2)):
            continue
        least = _LEAST_IN_RUNS if is_in_runs else _LEAST_SCATTERED
        if _share_explained(label[: len(cells)], entities, numeric) >= least:
            whole = data.features.read_wide(slice(None), np.array(key))
            source = " and ".join(map(data.schema.describe, key))
            return RowKey(_combined([numbered(values) for values in whole.T]), source)
    return None


def _candidates(codes: dict[int, Array]) -> Iterator[list[int]]:
    """Yield each column, the finest first, and then those together that seldom change."""
    yield from ([at] for at in sorted(codes, key=lambda at: -codes[at].max()))
    changes = {at: np.mean(np.diff(column) != 0) for at, column in codes.items()}
    slow = [
        at
        for at in sorted(codes, key=changes.__getitem__)
        if changes[at] < (1 - np.square(np.bincount(codes[at]) / len(codes[at])).sum()) / 2
    ]
    yield from (slow[:count] for count in range(2, len(slow) + 1))


def _combined(columns: list[Array]) -> Array:
    """Number each row's combination of codes."""
    numbers = columns[0]
    for column in columns[1:]:
        numbers = numbered(numbers * (column.max() + 1) + column)
    return numbers


def _is_unsorted(column: Array) -> bool:
    """Whether a column of many values falls about as often as it rises."""
    steps = np.diff(column)
    return bool(
        column.max() >= _LEAST_ENTITIES / 2 and 0.25 < np.mean(steps[steps != 0] > 0) < 0.75
    )


def _share_explained(label: Array, entities: Array, attributes: list[Array]) -> float:
    """Return the share of the label's variance that is between entities, and no attribute's trend.

    That is how much more the label differs between entities that are adjacent in an attribute,
    than it does within an entity.
    """
    sizes, rows = np.bincount(entities), np.unique(entities, return_index=True)[1]
    means = np.column_stack([np.bincount(entities, column) for column in label.T]) / sizes[:, None]
    within = np.square(label - means[entities]).sum() / (len(label) - len(sizes))
    between = []
    for attribute in attributes:
        order = np.argsort(attribute[rows] + np.random.default_rng(0).random(len(rows)))
        steps = np.square(np.diff(means[order], axis=0)).sum(axis=1)
        between.append(steps.mean() / 2 - within * np.mean(1 / sizes))
    return float(min(between) / max(label.var(axis=0).sum(), 1e-12))
