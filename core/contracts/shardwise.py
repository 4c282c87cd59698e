"""Running components when the rows are spread over workers.

A method that is marked `shardwise` runs on each worker's own rows. Any other may look at all rows
at once. So an objective's or a metric's is given them on the first worker, which is slower but
right whatever it does, and a booster's or an updater's is refused.
"""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.targets import Targets

Method = TypeVar("Method", bound=Callable[..., Any])
Result = TypeVar("Result")

_BY_ROW = ("optional_label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
_gathered: "weakref.WeakKeyDictionary[Targets, Targets | None]" = weakref.WeakKeyDictionary()


def shardwise(method: Method) -> Method:
    """Promise that a method treats each row or query alone, apart from calls of `targets.mean`."""
    method.is_shardwise = True  # type: ignore[attr-defined]
    return method


def is_shardwise(*methods: Callable[..., Any]) -> bool:
    return all(getattr(method, "is_shardwise", False) for method in methods)


def where_it_can_run(
    method: Callable[..., Any], compute: Callable[..., Result], targets: Targets, *by_row: Array
) -> Result:
    """Call `compute`, which calls the method, on this shard or else on all rows."""
    if is_shardwise(method):
        return compute(targets, *by_row)
    return on_all_rows(compute, targets, *by_row)


def on_all_rows(compute: Callable[..., Result], targets: Targets, *by_row: Array) -> Result:
    """Return `compute(targets, *by_row)` of the whole data set, to every worker."""
    shard = targets.shard
    if shard.is_whole:
        return compute(targets, *by_row)
    arguments = [gathered(targets), *map(shard.collect, by_row)]
    return shard.communicator.from_first(lambda: compute(*arguments))


def gathered(targets: Targets) -> Targets | None:
    """Return the targets of all rows on the first worker, and None on the others."""
    if targets not in _gathered:
        shard = targets.shard
        fields = {
            name: shard.collect(values)
            for name in _BY_ROW
            if (values := getattr(targets, name)) is not None
        }
        if targets.group_starts is not None:
            starts = targets.group_starts
            sizes = shard.narrowed(starts[:-1]).collect(np.diff(starts))
            fields["group_starts"] = sizes if sizes is None else np.append(0, np.cumsum(sizes))
        _gathered[targets] = None
        if shard.is_first:
            fields = {name: read_only(values) for name, values in fields.items()}
            _gathered[targets] = Targets(num_rows=shard.total_rows, **fields)
    return _gathered[targets]
