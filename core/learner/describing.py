"""A Learner in one line, for its repr."""

import reprlib
from typing import Any

import numpy as np

from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot

_MOST_PARAMETERS = 8


class _BriefRepr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxlist, self.maxtuple, self.maxdict = 2, 4, 4, 3
        self.maxstring = self.maxother = 40

    def repr1(self, x: Any, level: int) -> str:
        if isinstance(x, np.ndarray | np.generic):
            x = x.tolist()
        return f"{x:.6g}" if isinstance(x, float) else super().repr1(x, level)


def describe(components: Components, snapshot: Snapshot | None, best_round: int | None) -> str:
    """Return a Learner's repr: its components, its model's size, and the given parameters."""
    parts = [f"booster={components.booster_name!r}", f"objective={components.objective_name!r}"]
    if snapshot is None:
        parts.append("unfitted")
    else:
        parts += [f"rounds={snapshot.model.num_rounds}", f"features={snapshot.schema.num_features}"]
        if snapshot.num_outputs > 1:
            parts.append(f"outputs={snapshot.num_outputs}")
        if best_round is not None:
            parts.append(f"best_iteration={best_round}")
    given = [item for item in components.given.items() if item[0] not in ("booster", "objective")]
    brief = _BriefRepr()
    settings = [f"{name}={brief.repr(value)}" for name, value in given[:_MOST_PARAMETERS]]
    if len(given) > _MOST_PARAMETERS:
        settings.append(f"and {len(given) - _MOST_PARAMETERS} more")
    groups = [", ".join(group) for group in (parts, settings) if group]
    return f"Learner({'; '.join(groups)})"
