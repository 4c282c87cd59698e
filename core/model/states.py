"""Learnt state: what components estimate beside the model, as it was after each round."""

import bisect
import collections
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import ModelFileError
from graftboost.plugins.errors import PluginError

# One component's learnt state, such as position biases: read-only arrays by name.
State = Mapping[str, Array]
# The states of all components that have any, by role: "objective", "booster", "row_sampler",
# "column_sampler", and "updater 0" and so on.
States = Mapping[str, State]


@attrs.frozen(eq=False, repr=False, getstate_setstate=False)
class StateHistory:
    """The states since the model had `num_rounds` rounds, with a link to those before.

    A round that changes no state adds no link, and one that does shares all earlier links. So the
    cost of a round does not grow with the number of rounds.
    """

    latest: States = attrs.Factory(dict)
    num_rounds: int = 0
    earlier: "StateHistory | None" = None

    @classmethod
    def of_objective(cls, state: State, num_rounds: int) -> "StateHistory":
        """Return the history of a file that holds only the objective's last state."""
        return _linked([(num_rounds, {"objective": state})])

    def after(self, num_rounds: int) -> "StateHistory":
        """Return the history as it was when the model had that many rounds."""
        history = self
        while history.num_rounds > num_rounds and history.earlier is not None:
            history = history.earlier
        return history

    def with_round(
        self,
        num_rounds: int,
        states: Mapping[str, Mapping[str, Any]],
        names: Callable[[str], str] = str,
    ) -> "StateHistory":
        """Record the states that a round has left. `names` maps a role to words for an error."""
        before = self.after(num_rounds - 1)  # process_type='update' counts rounds from 0 again.
        if not before.latest and not any(states.values()):
            return before
        latest = {}
        for role, state in states.items():
            try:
                if frozen := _frozen(state, before.latest.get(role, {})):
                    latest[role] = frozen
            except PluginError as error:
                raise PluginError(f"For the {names(role)}: {error}") from None
        return before._followed_by(num_rounds, latest)

    def select(self, rounds: range) -> "StateHistory":
        """Return the history of those rounds alone: each keeps the state that it left."""
        if rounds.start == 0 and rounds.step == 1:
            return self.after(len(rounds))
        counts, states = zip(*self._changes(), strict=True)
        kept = (states[bisect.bisect(counts, index + 1) - 1] for index in rounds)
        return _linked(enumerate(kept, 1))

    def without(self, roles: set[str]) -> "StateHistory":
        """Return the history without the states of those roles."""
        return _linked(
            (count, {role: state for role, state in states.items() if role not in roles})
            for count, states in self._changes()
        )

    def to_arrays(self) -> dict[str, Array]:
        """Flatten the history for a file.

        The successive values of one array are stacked for as long as they have one shape and type.
        Such a run is "values/RUN/ROLE/NAME", and "rounds/RUN/ROLE/NAME" holds the number of rounds
        at which each value was set. A run without values removes the array.
        """
        changes: dict[str, list[tuple[int, Any]]] = collections.defaultdict(list)
        old: dict[str, Array] = {}
        for count, states in self._changes():
            new = _by_path(states)
            for path in old | new:
                if old.get(path) is not new.get(path):
                    changes[path].append((count, new.get(path)))
            old = new
        arrays = {}
        for path in sorted(changes):
            runs = itertools.groupby(changes[path], lambda change: _layout(change[1]))
            for index, (layout, run) in enumerate(runs):
                counts, values = zip(*run, strict=True)
                arrays[f"rounds/{index}/{path}"] = np.array(counts, np.int64)
                if layout is not None:
                    arrays[f"values/{index}/{path}"] = np.stack(values)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "StateHistory":
        """Undo `to_arrays`."""
        changes: dict[int, list[tuple[str, str, Any]]] = collections.defaultdict(list)
        for key, counts in arrays.items():
            if key.startswith("values/") and f"rounds{key[6:]}" in arrays:
                continue
            parts, values = key.split("/", 3), arrays.get(f"values{key[6:]}")
            is_sound = len(parts) == 4 and counts.ndim == 1 and counts.dtype.kind == "i"
            if not is_sound or (values is not None and values.shape[:1] != counts.shape):
                raise ModelFileError(f"The learnt state {key!r} is damaged.")
            for index, count in enumerate(counts.tolist()):
                value = None if values is None else read_only(values[index, ...])
                changes[count].append((parts[2], parts[3], value))
        history = cls()
        for count in sorted(changes):
            states = {role: dict(state) for role, state in history.latest.items()}
            for role, name, value in changes[count]:
                states.setdefault(role, {})[name] = value
                if value is None:
                    del states[role][name]
            history = history._followed_by(count, states)
        return history

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle flat, since following the links would overflow the stack."""
        return StateHistory.from_arrays, (self.to_arrays(),)

    def _followed_by(self, num_rounds: int, states: States) -> "StateHistory":
        old, new = _by_path(self.latest), _by_path(states)
        if old.keys() == new.keys() and all(old[path] is new[path] for path in new):
            return self
        latest = {role: state for role, state in states.items() if state}
        return StateHistory(latest, num_rounds, self)

    def _changes(self) -> list[tuple[int, States]]:
        """Return each link's number of rounds and states, oldest first."""
        changes = []
        history: StateHistory | None = self
        while history is not None:
            changes.append((history.num_rounds, history.latest))
            history = history.earlier
        return changes[::-1]


def _linked(changes: Iterable[tuple[int, States]]) -> StateHistory:
    history = StateHistory()
    for count, states in changes:
        history = history._followed_by(count, states)
    return history


def _by_path(states: States) -> dict[str, Array]:
    return {f"{role}/{name}": state[name] for role, state in states.items() for name in state}


def _layout(value: Array | None) -> tuple[Any, ...] | None:
    return None if value is None else (value.shape, value.dtype)


def _frozen(state: Mapping[str, Any], earlier: State) -> State:
    """Return read-only copies of a state's values, or the earlier arrays where they are equal."""
    if not isinstance(state, Mapping):
        raise PluginError(f"Its state must map names to arrays; got {type(state).__name__}.")
    frozen = {}
    for name, value in state.items():
        old = earlier.get(name)
        if old is None or value is not old:
            value = _checked_copy(name, value)
            if old is not None and _layout(old) == _layout(value):
                value = old if old.tobytes() == value.tobytes() else value
        frozen[name] = value
    return frozen


def _checked_copy(name: object, value: Any) -> Array:
    try:
        array = np.array(value, order="C")
    except ValueError:  # Lists of unequal lengths
        array = np.array(None)
    if not isinstance(name, str) or array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise PluginError(f"Its state must map names to numbers or arrays of them; got {name!r}.")
    if np.isnan(array).any():
        raise PluginError(f"Its state {name!r} holds NaN.")
    array.setflags(write=False)
    return array
