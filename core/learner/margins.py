"""The margin cache (XGBoost's prediction cache): a round then predicts only its new trees."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.placement import device_for, is_device_ready
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.dataset import Dataset
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot
from graftboost.plugins.registry import is_built_in


@attrs.define(eq=False)
class CachedMargin:
    """A data set's (rows, outputs) margin under `snapshot`, which is None while it is changed.

    `is_exact` says that it equals a fresh prediction bit for bit. `workspace` holds the buffers
    that training on this data set reuses.
    """

    margin: Array
    snapshot: Snapshot | None
    is_exact: bool = True
    workspace: dict[Any, Any] = attrs.Factory(dict)


class MarginCache:
    """Margins by data set. An entry is freed with its data set."""

    def __init__(self) -> None:
        self._entries: weakref.WeakKeyDictionary[Dataset, CachedMargin]
        self._entries = weakref.WeakKeyDictionary()

    def clear(self) -> None:
        self._entries.clear()

    def peek(self, data: Dataset, snapshot: Snapshot) -> Array | None:
        """Return a copy of the margin if it is up to date. This is safe from many threads."""
        entry = self._entries.get(data)
        return (
            np.array(entry.margin)
            if entry and entry.is_exact and entry.snapshot is snapshot
            else None
        )

    def to_score(self, data: Dataset, snapshot: Snapshot, components: Components) -> Array:
        """Return the margin that metrics are given."""
        entry = self._entries.get(data)
        if entry is None or _device_holding(entry.margin) is not _margin_device(data, components):
            entry = self.current(data, snapshot, components)
        with running_booster(components):
            margin = components.booster.margin_to_score(
                snapshot.model,
                snapshot.intercept,
                data,
                lambda: starting_margin(data, snapshot, components),
                entry.workspace,
                components.context,
            )
        return self.current(data, snapshot, components).margin if margin is None else margin

    def current(self, data: Dataset, snapshot: Snapshot, components: Components) -> CachedMargin:
        """Return a data set's entry, brought up to date."""
        entry = self._entries.get(data)
        booster, rounds = components.booster, range(snapshot.model.num_rounds)
        if entry is None or _device_holding(entry.margin) is not _margin_device(data, components):
            margin = compute_margin(data, snapshot, components, rounds)
            entry = self._entries[data] = CachedMargin(margin, snapshot)
        elif entry.snapshot is not snapshot or entry.is_exact != booster.keeps_exact_margins:
            earlier, entry.snapshot = entry.snapshot, None
            with running_booster(components):
                has_caught_up = (
                    earlier is not None
                    and earlier.intercept is snapshot.intercept
                    and entry.is_exact == booster.keeps_exact_margins
                    and booster.catch_up(
                        earlier.model, snapshot.model, data, entry.margin, components.context
                    )
                )
            if not has_caught_up:
                entry.margin = compute_margin(data, snapshot, components, rounds)
        entry.snapshot, entry.is_exact = snapshot, booster.keeps_exact_margins
        return entry


def compute_margin(
    data: Dataset, snapshot: Snapshot, components: Components, rounds: range
) -> Array:
    """Return the (rows, outputs) margin of some rounds from scratch, on the GPU or the host."""
    margin: Array = starting_margin(data, snapshot, components)
    with running_booster(components):
        components.booster.add_margin(snapshot.model, rounds, data, margin, components.context)
    return margin


def starting_margin(data: Dataset, snapshot: Snapshot, components: Components) -> Any:
    """Return a new margin of no rounds: on the GPU, if there is one and the booster can use it."""
    if (device := _margin_device(data, components)) is None:
        return snapshot.starting_margin(data.targets)
    if data.targets.base_margin is not None:
        return device.upload(snapshot.starting_margin(data.targets))
    from graftboost.core.cuda.tables import repeated

    return repeated(device, snapshot.intercept, data.num_rows)


@contextlib.contextmanager
def running_booster(components: Components) -> Iterator[None]:
    """Name a plugin's booster in a note on any exception from the block.

    The message stays as it is, since the fault may be that of a component that it has called.
    """
    try:
        yield
    except Exception as error:
        if not is_built_in(components.booster):
            error.add_note(f"Raised while the booster {components.booster_name!r} was running.")
        raise


def _margin_device(data: Dataset, components: Components) -> Device | None:
    booster, context = components.booster, components.context
    if context.device == "cpu":
        return None
    is_ready = is_device_ready(booster.boost, booster.add_margin, booster.catch_up)
    return device_for(context, data.targets) if is_ready else None


def _device_holding(margin: Any) -> Device | None:
    return margin.device if isinstance(margin, DeviceArray) else None
