"""Running components when margins and gradients are on a GPU.

A method that is marked `device_ready` may be handed DeviceArrays. Any other gets copies in the
host's memory, which is slower but right whatever it does, and the user is told.
"""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import ParameterError
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device, device_of
from graftboost.core.data.targets import Targets

Method = TypeVar("Method", bound=Callable[..., Any])

_reported: "weakref.WeakKeyDictionary[Targets, set[str]]" = weakref.WeakKeyDictionary()


def device_ready(method: Method) -> Method:
    """Promise that a method takes DeviceArrays as well. One that overrides it promises nothing."""
    method.is_device_ready = True  # type: ignore[attr-defined]
    return method


def is_device_ready(*methods: Callable[..., Any]) -> bool:
    return all(getattr(method, "is_device_ready", False) for method in methods)


def device_for(context: Context, targets: Targets) -> Device | None:
    """Return the GPU on which to work on some rows, or None for the CPU."""
    if context.device != "cpu" and not targets.shard.is_whole:
        raise ParameterError("Distributed training cannot use a GPU. Set device='cpu'.")
    return device_of(context)


def report_host_work(context: Context, targets: Targets, subject: str) -> None:
    """Say, once for a data set, that something does not run on the GPU that was asked for."""
    if subject not in (said := _reported.setdefault(targets, set())):
        said.add(subject)
        context.warn(
            f"{subject} runs on the CPU, so its data is copied from and to {context.device}."
        )


def through_host(fill: Callable[[Array, Array], Array], margin: Any, pairs: Any) -> Array:
    """Fill and return `pairs` by a call of `fill(margin, pairs)` on the host, wherever they are."""
    if not isinstance(pairs, DeviceArray):
        return fill(margin, pairs)
    pairs[:] = fill(np.asarray(margin), np.empty(pairs.shape, pairs.dtype))
    return cast(Array, pairs)
