"""Having the booster add a round: what it is given, and the snapshot that follows from it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, blaming
from graftboost.core.contracts.booster import Round
from graftboost.core.data.numbers import require
from graftboost.core.dataset import Dataset
from graftboost.core.learner import initialisation
from graftboost.core.learner.gradients import RoundGradients
from graftboost.core.learner.margins import CachedMargin, running_booster, starting_margin
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in

# Fills the (outputs, rows, 2) pairs from a margin: a RoundGradients, or with what the user gave.
Gradients = Callable[[Array, Array], Array]


def boost(
    components: Components,
    snapshot: Snapshot,
    data: Dataset,
    entry: CachedMargin,
    compute: Gradients,
    most: int,
) -> tuple[Snapshot, int]:
    """Return the snapshot after up to `most` further rounds, and their number.

    The booster updates the margin in place, so `entry` is marked stale until the caller has kept
    the result. After an error or an interrupt, the Learner still has the previous model.
    """
    objective = compute if isinstance(compute, RoundGradients) else None
    if objective and entry.workspace.get("checked for") is not components.objective:
        initialisation.check_outputs(components, data.targets, snapshot)
        entry.workspace["checked for"] = components.objective
    pairs = _gradient_buffer(entry)
    states: defaultdict[str, Any] = defaultdict(dict)
    for role, state in snapshot.states.latest.items():
        states[role] = dict(state)
    step = Round(
        data=data,
        margin=entry.margin,
        gradients=lambda margin: compute(margin, pairs),
        gradients_are_fixed=objective is None,
        starting_margin=lambda: starting_margin(data, snapshot, components),
        updaters=components.updaters,
        context=components.context,
        workspace=entry.workspace,
        samplers=components.samplers,
        states=states,
        slopes=lambda: objective.slopes if objective else (),
        step_limits=lambda: objective.step_limits() if objective else None,
        gradient_loop=lambda: objective.loop(entry.margin, pairs) if objective else None,
    )
    entry.snapshot, booster = None, components.booster
    try:
        with running_booster(components):
            if most > 1:
                model, added = booster.boost_rounds(snapshot.model, step, most)
            else:
                model, added = booster.boost(snapshot.model, step), 1
    except DataError:
        if objective:
            objective.explain_failure(pairs)
        raise
    _check_round(components, snapshot.model, model, entry.margin)
    if not 1 <= added <= most:
        name = components.booster_name
        raise PluginError(f"The booster {name!r} must add 1 to {most} rounds; it counts {added}.")
    if objective:
        states["objective"] = objective.next_state
    history = snapshot.states.with_round(model.num_rounds, states, components.describe)
    return snapshot.after_round(model, history), added


def _gradient_buffer(entry: CachedMargin) -> Array:
    """Return a reused (outputs, rows, 2) float32 array, on the same device as the margin."""
    shape = (*entry.margin.shape[::-1], 2)
    pairs: Array | None = entry.workspace.get("gradients")
    if pairs is None or pairs.shape != shape:
        pairs = entry.workspace["gradients"] = np.empty_like(
            entry.margin, dtype=np.float32, order="C", shape=shape
        )
    return pairs


def _check_round(components: Components, earlier: object, model: object, margin: Array) -> None:
    """Raise unless a plugin's booster has returned a model and left a finite margin."""
    if is_built_in(components.booster):
        return
    if not isinstance(model, type(earlier)):
        raise PluginError(
            f"The booster {components.booster_name!r} must return a {type(earlier).__name__} "
            f"from boost; got {type(model).__name__}."
        )
    with blaming(f"booster {components.booster_name!r}"):
        require(np.isfinite(margin), margin, "The margin must be finite")
