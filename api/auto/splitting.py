"""Holding rows out: whole queries, and each class in proportion."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.data.targets import Targets


def units_of(targets: Targets) -> Array:
    """Number what must stay together: each row's query, or else the row itself."""
    if targets.group_starts is None:
        return np.arange(targets.num_rows)
    return np.repeat(np.arange(len(targets.group_starts) - 1), np.diff(targets.group_starts))


def draws(key: int, count: int) -> Array:
    """Return that many numbers in [0, 1)."""
    values = np.empty(count)
    fill_uniform(values, key)
    return values


def _positions(targets: Targets, key: int) -> Array:
    """Place each row in [0, 1), so that any interval holds a fair share of every class.

    Rows are dealt out in the order of their labels, which balances numeric labels too.
    """
    units = units_of(targets)
    count = int(units[-1]) + 1
    luck = draws(key, count)
    is_stratified = targets.group_starts is None and targets.optional_label is not None
    label = targets.label.reshape(count, -1)[:, 0] if is_stratified else np.zeros(count)
    # Steps of the golden ratio spread every run of neighbours evenly.
    spread = np.empty(count)
    spread[np.lexsort((luck, label))] = (luck[0] + np.arange(count) * 0.6180339887498949) % 1
    return np.asarray(spread.argsort().argsort() / count)[units]


def held_out(targets: Targets, fraction: float, most: int, key: int, classes: bool) -> list[Array]:
    """Return up to `most` disjoint masks, each of that fraction of the rows or queries.

    With `classes`, each has several classes, and never all rows of one. There may be no such mask.
    """
    places, masks = _positions(targets, key), []
    for fold in range(min(most, int(1 / fraction + 1e-9))):
        mask = (places >= fold * fraction) & (places < (fold + 1) * fraction)
        if classes and targets.label.ndim == 1:
            mask &= np.isin(targets.label, targets.label[~mask])
            if len(np.unique(targets.label[mask])) < 2:
                continue
        if 0 < mask.sum() < len(mask):
            masks.append(mask)
    return masks
