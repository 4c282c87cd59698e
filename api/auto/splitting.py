"""Choosing validation rows: stratified by label, with each query kept whole."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.data.targets import Targets


def query_indices(targets: Targets) -> Array:
    """Return each row's query index. Without queries, each row is a query of its own."""
    if targets.group_starts is None:
        return np.arange(targets.num_rows)
    return np.repeat(np.arange(len(targets.group_starts) - 1), np.diff(targets.group_starts))


def draws(key: int, count: int) -> Array:
    """Return `count` uniform random numbers in [0, 1), fixed by `key`."""
    values = np.empty(count)
    fill_uniform(values, key)
    return values


def _positions(targets: Targets, key: int) -> Array:
    """Give each row a position in [0, 1), so that any interval is a stratified sample.

    Positions are assigned in the order of the labels, so numeric labels are stratified too.
    """
    queries = query_indices(targets)
    count = int(queries[-1]) + 1
    random = draws(key, count)
    is_stratified = targets.group_starts is None and targets.optional_label is not None
    label = targets.label.reshape(count, -1)[:, 0] if is_stratified else np.zeros(count)
    # Multiples of the golden ratio, modulo 1, spread any run of similar labels evenly.
    spread = np.empty(count)
    spread[np.lexsort((random, label))] = (random[0] + np.arange(count) * 0.6180339887498949) % 1
    return np.asarray(spread.argsort().argsort() / count)[queries]


def held_out(targets: Targets, fraction: float, most: int, key: int, classes: bool) -> list[Array]:
    """Return up to `most` disjoint masks, each of that fraction of the rows or queries.

    With `classes`, a mask must hold two or more classes, and leaves some rows of every class for
    training. The list is empty if no mask qualifies.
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
