"""Describing a model as a document in XGBoost's schema."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array, Forest, LinearModel, Member, ModelView, NamedArrays, Schema
from graftboost.formats.xgboost import (
    categories,
    fields,
    notes,
    objective_blocks,
    old_releases,
    ubjson,
)
from graftboost.formats.xgboost.booster_reading import NAMED_ARRAYS, NEEDS_GRAFTBOOST
from graftboost.formats.xgboost.tree_writing import WrittenTrees, write_trees

# The release whose schema and predictions the files follow.
_RELEASE = (3, 4, 1)
_BOOSTERS = ("gbtree", "dart", "rf", "gblinear", "linear")
# The traits that XGBoost has, or that its users give to a DMatrix as they do for its own models.
# With any other, the booster gets a name that XGBoost and Treelite refuse.
_SUPPORTED = frozenset(
    {
        *("linear model", "vector leaves", "categories", "unseen categories apart", "times"),
        *("missing marker", "absent cells as missing", "dense zeros as missing", "base margin"),
        "stored zeros",
    }
)
# Margins that differ by less than this differ by rounding alone.
_NEGLIGIBLE = 2e-6


def write_document(view: ModelView) -> dict[str, Any]:
    schema = view.schema
    name, outputs = _objective_name(view), view.num_outputs
    classes = outputs if name.startswith("multi:") else 0
    base_score = objective_blocks.score_of(view.intercept, name).astype(np.float32)
    if isinstance(view.model, LinearModel):  # XGBoost adds the first to all outputs.
        base_score[:] = base_score[0]
    scores = fields.as_scores(base_score)
    has_one_score = len(set(scores)) == 1
    shift = _intercept_error(view, name, base_score)
    booster, arrays, fingerprint_arrays = _booster(view, name, shift, has_one_score)
    arrays["intercept"] = view.intercept
    arrays["objective_state"] = notes.pack_arrays(view.objective_state)
    if view.states:
        arrays["states"] = notes.pack_arrays(view.states)
    facts = {
        "params": dict(view.params),
        "providers": {kind: dict(names) for kind, names in view.providers.items()},
        **categories.note_columns(schema),
        "trained_on_base_margin": view.trained_on_base_margin,
        "absent_is_missing": view.absent_is_missing,
        **({} if np.isnan(view.missing) else {"missing": repr(view.missing)}),
        "attributes": {key: view.attributes[key] for key in notes.KEYS if key in view.attributes},
        "fingerprint": notes.fingerprint(name, [base_score, *fingerprint_arrays]),
    }
    objective_params = {**view.objective_params, "num_class": classes}
    learner = {
        "attributes": {**view.attributes, **notes.Notes(facts, arrays).as_attributes()},
        "feature_names": list(schema.names or ()),
        "feature_types": list(schema.types or ()),
        "gradient_booster": booster,
        "learner_model_param": {
            "base_score": scores[0] if has_one_score else f"[{','.join(scores)}]",
            "boost_from_average": "0",
            "num_class": str(classes),
            "num_feature": str(schema.num_features),
            "num_target": str(1 if classes else outputs),
        },
        "objective": objective_blocks.write_objective(name, objective_params, view.objective_state),
    }
    if name == "reg:quantileerror" and outputs > 1 and isinstance(view.model, Forest):
        # Treelite would not sort them. It refuses a key that it does not know; XGBoost ignores it.
        learner["sorts_quantiles"] = "1"
    return {"learner": learner, "version": list(_RELEASE)}


def _objective_name(view: ModelView) -> str:
    """Return an objective under which XGBoost predicts as we do, or one that it refuses."""
    name = objective_blocks.current_name(view.objective or "")
    if name in objective_blocks.BLOCKS and view.objective_params.get("sort_quantiles", True):
        return name
    return "reg:squarederror" if view.predicts_margins else NEEDS_GRAFTBOOST


def _intercept_error(view: ModelView, name: str, base_score: Array) -> Array:
    """Return, for each output, the part of the intercept that base_score cannot express.

    A probability near 1 cannot hold a margin's digits, and XGBoost's linear model has only one
    intercept. The caller adds this part to the first leaves, or to the bias.
    """
    margin = objective_blocks.margin_of(base_score, name, _RELEASE).astype(np.float64)
    is_linear = isinstance(view.model, LinearModel)
    error = view.intercept - (margin[0] if is_linear else margin)
    # A base_margin replaces the intercept, so then none of it may move into the model.
    is_kept_out = view.trained_on_base_margin or view.intercept.dtype == np.float64
    return np.where((abs(error) < _NEGLIGIBLE) | is_kept_out, 0, error)


def _booster(
    view: ModelView, objective: str, shift: Array, has_one_score: bool
) -> tuple[dict[str, Any], dict[str, Any], list[Array]]:
    """Return the booster's section, our notes on it, and the arrays for its fingerprint."""
    model, schema = view.model, view.schema
    unsupported = view.traits - _SUPPORTED
    section: dict[str, Any]
    arrays: dict[str, Any]
    if type(model) is LinearModel:
        weights = model.coefficients.astype(np.float32)
        weights[-1] += shift
        linear = {"boosted_rounds": model.num_rounds, "weights": weights.ravel()}
        section, fingerprinted = {"model": linear, "name": "gblinear"}, [weights]
        own = {"bias": model.coefficients[-1], "last_change": np.array([model.last_change], float)}
        if model.is_wide:
            own["wide"] = model.coefficients.ravel()
        arrays = {"model": own}
    elif type(model) is Forest:
        section, written = _forest(model.rounds, schema, shift)
        if (cats := categories.write_names(schema)) is not None:
            section["model"]["cats"] = cats
        first = old_releases.first_to_read(view, objective, has_one_score, bool(shift.any()))
        section = old_releases.booster_for(first, section, written.weights)
        arrays, fingerprinted = {"model": written.own}, written.fingerprint_arrays
        if written.suit_float32:
            unsupported -= {"float64 thresholds"}
        if model.unrevised is not None:
            rest, written = _forest(model.unrevised, schema, np.zeros_like(shift))
            arrays["unrevised"] = {"booster": rest, "own": written.own}
    else:
        try:
            parts = NamedArrays.of(model)
        except ModelFileError as error:
            raise ModelFileError(f"In the booster {view.booster!r}: {error}") from None
        packed = {"outline": json.dumps(parts.outline), "arrays": notes.pack_arrays(parts.arrays)}
        content = ubjson.encode(packed)
        section = {"model": {NAMED_ARRAYS: notes.to_base64(content)}}
        arrays, fingerprinted = {}, [np.frombuffer(content, np.uint8)]
    if unsupported or view.booster not in _BOOSTERS:
        section["name"] = NEEDS_GRAFTBOOST
    return section, arrays, fingerprinted


def _forest(
    rounds: Sequence[Sequence[Member]], schema: Schema, shift: Array
) -> tuple[dict[str, Any], WrittenTrees]:
    members = [member for members in rounds for member in members]
    written = write_trees(members, schema, shift)
    written.own["weights"] = np.array([member.weight for member in members], np.float64)
    parallel = sum(member.first_output == 0 for member in rounds[-1]) if rounds else 1
    model = {
        "gbtree_model_param": {
            "num_parallel_tree": str(max(1, parallel)),
            "num_trees": str(len(members)),
        },
        "iteration_indptr": np.cumsum([0, *map(len, rounds)]).tolist(),
        "tree_info": [int(member.first_output) for member in members],
        "trees": written.sections,
    }
    return {"model": model, "name": "gbtree"}, written
