"""Running a component's method where the data is, or else bringing the data to the method.

Data may be split over workers, or held on a GPU. A mark says that a method can work on it there.
A method without the mark still gives the right result, more slowly:

- `shardwise`: it runs on each worker's shard. Without the mark, an objective or a metric gets all
  rows on the first worker, and a booster, an updater or a sampler is refused.
- `device_ready`: it may be passed DeviceArrays. Without the mark, it gets copies in host memory,
  and the user gets a warning.

A mark belongs to the function, so a subclass that overrides a marked method must mark it again.
A component that cannot run there at all says so in `cannot_run_on`; see learner/refusals.py.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.base.errors import ParameterError
from graftboost.core.cluster.shard import Shard
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device, device_of
from graftboost.core.data.targets import Targets

Method = TypeVar("Method", bound=Callable[..., Any])
Result = TypeVar("Result")


def shardwise(method: Method) -> Method:
    """Promise that `method` treats each row or query alone, apart from calls of `targets.mean`."""
    return _marked(method, "is_shardwise")


def device_ready(method: Method) -> Method:
    """Promise that `method` accepts DeviceArrays as well as NumPy arrays."""
    return _marked(method, "is_device_ready")


def _marked(method: Method, mark: str) -> Method:
    setattr(method, mark, True)
    return method


def _test_for(mark: str) -> Callable[..., bool]:
    """Return a function that tells whether all the methods passed to it have a mark."""
    return lambda *methods: all(getattr(method, mark, False) for method in methods)


is_shardwise, is_device_ready = _test_for("is_shardwise"), _test_for("is_device_ready")


def where_it_can_run(
    method: Callable[..., Any], compute: Callable[..., Result], targets: Targets, *by_row: Array
) -> Result:
    """Call `compute`, which calls `method`: on this shard if it is shardwise, else on all rows.

    `compute`, `targets` and `by_row` are as for `on_all_rows`.
    """
    if is_shardwise(method):
        return compute(targets, *by_row)
    return on_all_rows(compute, targets, *by_row)


def on_all_rows(compute: Callable[..., Result], targets: Targets, *by_row: Array) -> Result:
    """Run `compute(targets, *by_row)` on all rows on the first worker, and broadcast the result.

    `targets` and the arrays `by_row` are this worker's.
    """
    shard = targets.shard
    if shard.is_whole:
        return compute(targets, *by_row)
    arguments = [gathered(targets), *map(shard.collect, by_row)]
    return shard.communicator.from_first(lambda: compute(*arguments))


def gathered(targets: Targets) -> Targets | None:
    """Return the targets of all rows on the first worker, and None on the others."""
    return targets.derived("gathered", None, lambda: _gather(targets))


def _gather(targets: Targets) -> Targets | None:
    shard = targets.shard

    def collect(values: Array, owner: Shard = shard) -> Array:
        joined: Array | None = owner.collect(values)
        return values[:0] if joined is None else joined

    if (starts := targets.group_starts) is not None:
        sizes = collect(np.diff(starts), shard.narrowed(starts[:-1]))
        starts = read_only(np.append(0, np.cumsum(sizes)))
    whole = targets.mapped(collect, shard.total_rows, starts)
    return whole if shard.is_first else None


def device_for(context: Context, targets: Targets) -> Device | None:
    """Return the GPU on which to work on these rows, or None for the CPU."""
    if context.device != "cpu" and not targets.shard.is_whole:
        raise ParameterError("Distributed training cannot use a GPU. Set device='cpu'.")
    return device_of(context)


def report_host_work(context: Context, targets: Targets, subject: str) -> None:
    """Warn, once for each data set, that `subject` does not run on the GPU that was asked for."""
    reported: set[str] = targets.derived("reported host work", None, set)
    if subject not in reported:
        reported.add(subject)
        context.warn(
            f"{subject} runs on the CPU, so its data is copied from and to {context.device}."
        )


def through_host(fill: Callable[[Array, Array], Array], margin: Any, pairs: Any) -> Array:
    """Call `fill(margin, pairs)` on host arrays, copying from and to the GPU if they are there."""
    if not isinstance(pairs, DeviceArray):
        return fill(margin, pairs)
    pairs[:] = fill(np.asarray(margin), np.empty(pairs.shape, pairs.dtype))
    return cast(Array, pairs)
