"""The read-only view of a whole model, which formats write from and read into."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import ModelFileError
from graftboost.core.data.identity import Kind
from graftboost.core.data.schema import Schema
from graftboost.core.model.estimator_notes import has_derived_features
from graftboost.core.model.estimator_steps import Classes, Derivation
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.links import name_of_link
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.states import StateHistory
from graftboost.core.model.traits import traits_of_forest
from graftboost.core.model.tree import Forest

# The attribute that lists the columns in which sparse training data stored zeros
ZERO_COLUMNS = "graftboost.zeros"

_AS_IN_SNAPSHOT = (
    *("model", "intercept", "schema"),
    *("missing", "absent_is_missing", "trained_on_base_margin"),
)


def _margins(values: Any) -> Array:
    """Keep float64 only if it is given as an array of that type: a list of floats is no sign."""
    is_wide = isinstance(values, np.ndarray) and values.dtype == np.float64
    with np.errstate(over="ignore"):
        return read_only(np.array(values, np.float64 if is_wide else np.float32, ndmin=1))


@attrs.frozen(eq=False, kw_only=True, slots=False)
class ModelView:
    """All that there is to know of a model, as plain values. `Learner.view` returns one.

    A row's margin is `intercept` plus what `model` gives it, and its prediction is the `link` of
    that. `inverse_link` is that function itself. `learner_traits` is for the Learner, and has the
    traits that only it knows.

    - `model`: A `Forest`, a `LinearModel`, or a plugin's own.
    - `intercept`, `num_outputs`: The `(outputs,)` margins before any round.
    - `schema`: A `Schema`, as `Dataset.schema` is: `num_features`, `names`, `types`, and the
      `levels` of each categorical feature by its index. `Levels` has their `count` and `names`. An
      unseen category is missing, or with `has_spare` takes the last code.
    - `link`: `"identity"`, `"sigmoid"`, `"exp"`, `"softmax"`, `"argmax"`, `"step"`, `"softplus"`,
      `"signed square"`, `"sort"`, `"sorted signed square"`, `"normalised sigmoid"` or
      `"expectiles"`; or a distribution's mean, which is `"first"`, `"exp of first"`, `"lognormal
      mean"` or `"zero-inflated mean"`. It is found from the values of `inverse_link`, so a plugin's
      loss has one too, and is `None` for any other function.
    - `booster`, `objective`, `objective_params`, `predicts_margins`: The components' registered
      names, the objective's parameters, and whether it has no link.
    - `params`, `providers`, `attributes`: The parameters that were set, as JSON; the distribution
      of each plugin; the user's attributes.
    - `missing`, `absent_is_missing`, `trained_on_base_margin`: How the model reads data.
    - `objective_state`, `states`: Named arrays: what the objective has learnt, and what all
      components had learnt in each round.
    - `derivation`, `classes`: `None`, unless a Graft estimator is being saved.

    A reader needs only `model`, `intercept` and `schema`, and `params={"objective": ...}` for a
    link. It may add `hints`, which are training parameters that are dropped with a warning if they
    cannot be used, and `best_round_mark`, the name of an attribute that says that the model ends at
    its `best_iteration`.
    """

    model: Any
    intercept: Array = attrs.field(converter=_margins)
    schema: Schema
    params: Mapping[str, Any] = attrs.Factory(dict)
    attributes: Mapping[str, str] = attrs.Factory(dict)
    missing: float = math.nan
    absent_is_missing: bool = False
    trained_on_base_margin: bool = False
    objective_state: Mapping[str, Array] = attrs.Factory(dict)
    states: Mapping[str, Array] = attrs.Factory(dict)
    providers: Mapping[str, Mapping[str, str]] = attrs.Factory(dict)

    # Only readers set these.
    hints: Mapping[str, Any] = attrs.Factory(dict)
    best_round_mark: str | None = None

    # Only a Learner sets these, from its components.
    booster: str | None = None
    objective: str | None = None
    objective_params: Mapping[str, Any] = attrs.Factory(dict)
    predicts_margins: bool = False
    inverse_link: Callable[[Array], Array] | None = attrs.field(default=None, repr=False)
    _learner_traits: frozenset[str] = attrs.field(default=frozenset(), repr=False)

    # Only a Graft estimator sets these.
    derivation: Derivation | None = None
    classes: Classes | None = None

    @property
    def num_outputs(self) -> int:
        """The number of margins in a row."""
        return len(self.intercept)

    @functools.cached_property
    def link(self) -> str | None:
        """The name of the function from margins to predictions, or None if it has no name."""
        if self.predicts_margins:
            return "identity"
        return self.inverse_link and name_of_link(self.inverse_link, self.num_outputs)

    @functools.cached_property
    def traits(self) -> frozenset[str]:
        """What the model has beyond plain numeric trees. A file that drops one predicts wrongly.

        A trait says of the model that it:

        - `linear model`, `own model`: Is a `LinearModel`, or of a plugin's class.
        - `own prediction`: Has a booster that replaces `add_margin`.
        - `vector leaves`, `linear leaves`: Has leaves with a value for each output, or with a
          linear model.
        - `zero as missing`: Has splits that send zero with the missing values.
        - `categories`, `unseen categories apart`: Has categorical features; sends unseen categories
          and missing ones different ways.
        - `times`: Has columns of dates or durations, which it reads as seconds.
        - `derived features`: Is a Graft estimator's, whose features are made from the user's
          columns.
        - `missing marker`: Takes the value `missing` as missing.
        - `absent cells as missing`, `dense zeros as missing`: Takes a sparse matrix's absent cells
          as missing; takes dense zeros so too.
        - `stored zeros`: Takes dense zeros as missing, but was trained on stored zeros too, so that
          a dense zero may be either.
        - `base margin`: Was trained on top of a `base_margin`.
        - `float64 thresholds`, `float64 coefficients`, `float64 margins`: Needs float64 for those.
        """
        model, kinds = self.model, set(self.schema.kinds.values())
        has = {
            "linear model": type(model) is LinearModel,
            "own model": type(model) not in (Forest, LinearModel),
            "categories": bool(self.schema.levels),
            "times": bool(kinds - {Kind.NUMBERS, Kind.CATEGORIES}),
            "derived features": has_derived_features(self.attributes),
            "missing marker": not math.isnan(self.missing),
            "absent cells as missing": self.absent_is_missing,
            "stored zeros": "dense zeros as missing" in self._learner_traits
            and self.attributes.get(ZERO_COLUMNS) != "[]",
            "base margin": self.trained_on_base_margin,
            "float64 margins": self.intercept.dtype == np.float64,
            "float64 coefficients": type(model) is LinearModel and model.is_wide,
        }
        if type(model) is Forest:
            has |= traits_of_forest(model, self.schema)
        return self._learner_traits | {trait for trait, holds in has.items() if holds}


def view_of(snapshot: Snapshot, **more: Any) -> ModelView:
    shared = {name: getattr(snapshot, name) for name in _AS_IN_SNAPSHOT}
    states = snapshot.states.to_arrays()
    return ModelView(**shared, objective_state=snapshot.objective_state, states=states, **more)


def snapshot_of(view: ModelView) -> Snapshot:
    """Undo `view_of`. Without `states`, the objective's state is that of the last round."""
    if any(
        np.asarray(array).dtype.kind not in "biuf"
        for array in (*view.states.values(), *view.objective_state.values())
    ):
        raise ModelFileError("Its learnt state must hold numbers.")
    if view.states:
        states = StateHistory.from_arrays(view.states)
    else:
        last = {name: read_only(np.array(value)) for name, value in view.objective_state.items()}
        states = StateHistory.of_objective(last, view.model.num_rounds)
    return Snapshot(**{name: getattr(view, name) for name in _AS_IN_SNAPSHOT}, states=states)
