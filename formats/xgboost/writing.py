"""Describing a model as a document in XGBoost's schema."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError
from graftboost.core.contracts.model_format import SavedModel
from graftboost.core.data.schema import Schema
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.tree import Forest, Member
from graftboost.formats.xgboost import categories, fields, notes, objective_blocks, old_releases
from graftboost.formats.xgboost.booster_reading import NEEDS_GRAFTBOOST
from graftboost.formats.xgboost.tree_writing import WrittenTrees, write_trees

# The release whose schema and predictions the files follow.
_RELEASE = (3, 4, 1)
_BOOSTERS = ("gbtree", "dart", "gblinear", "linear")
# Margins that differ by less than this differ by rounding alone.
_NEGLIGIBLE = 2e-6


def write_document(saved: SavedModel) -> dict[str, Any]:
    snapshot, schema = saved.snapshot, saved.snapshot.schema
    name, outputs = _objective_name(saved), snapshot.num_outputs
    classes = outputs if name.startswith("multi:") else 0
    base_score = objective_blocks.score_of(snapshot.intercept, name).astype(np.float32)
    if isinstance(snapshot.model, LinearModel):  # XGBoost adds the first to all outputs.
        base_score[:] = base_score[0]
    scores = fields.as_scores(base_score)
    has_one_score = len(set(scores)) == 1
    shift = _intercept_error(saved, name, base_score)
    booster, arrays, fingerprint_arrays = _booster(saved, name, shift, has_one_score)
    arrays["intercept"] = snapshot.intercept
    if snapshot.intercept.dtype == np.float64:
        booster["name"] = NEEDS_GRAFTBOOST
    arrays["objective_state"] = {
        key: notes.pack_array(np.asarray(array)) for key, array in snapshot.objective_state.items()
    }
    facts = {
        "params": dict(saved.params),
        "providers": {kind: dict(names) for kind, names in saved.providers.items()},
        **categories.note_columns(schema),
        "trained_on_base_margin": snapshot.trained_on_base_margin,
        "absent_is_missing": snapshot.absent_is_missing,
        **({} if np.isnan(snapshot.missing) else {"missing": repr(snapshot.missing)}),
        "attributes": {key: saved.attributes[key] for key in notes.KEYS if key in saved.attributes},
        "fingerprint": notes.fingerprint(name, [base_score, *fingerprint_arrays]),
    }
    objective_params = {**saved.summary.objective_params, "num_class": classes}
    learner = {
        "attributes": {**saved.attributes, **notes.Notes(facts, arrays).as_attributes()},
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
        "objective": objective_blocks.write_objective(
            name, objective_params, snapshot.objective_state
        ),
    }
    return {"learner": learner, "version": list(_RELEASE)}


def _objective_name(saved: SavedModel) -> str:
    """Return an objective under which XGBoost predicts as we do, or one that it refuses."""
    summary = saved.summary
    name = objective_blocks.current_name(summary.objective or "")
    if name in objective_blocks.BLOCKS and summary.objective_params.get("sort_quantiles", True):
        return name
    return "reg:squarederror" if summary.predicts_margins else NEEDS_GRAFTBOOST


def _intercept_error(saved: SavedModel, name: str, base_score: Array) -> Array:
    """Return, for each output, the part of the intercept that base_score cannot express.

    A probability near 1 cannot hold a margin's digits, and XGBoost's linear model has only one
    intercept. The caller adds this part to the first leaves, or to the bias.
    """
    snapshot = saved.snapshot
    margin = objective_blocks.margin_of(base_score, name, _RELEASE).astype(np.float64)
    is_linear = isinstance(snapshot.model, LinearModel)
    error = snapshot.intercept - (margin[0] if is_linear else margin)
    # A base_margin replaces the intercept, so then none of it may move into the model.
    is_kept_out = snapshot.trained_on_base_margin or snapshot.intercept.dtype == np.float64
    return np.where((abs(error) < _NEGLIGIBLE) | is_kept_out, 0, error)


def _booster(
    saved: SavedModel, objective: str, shift: Array, has_one_score: bool
) -> tuple[dict[str, Any], dict[str, Any], list[Array]]:
    """Return the booster's section, our notes on it, and the arrays for its fingerprint."""
    model, schema = saved.snapshot.model, saved.snapshot.schema
    fits_xgboost = saved.summary.booster in _BOOSTERS
    section: dict[str, Any]
    arrays: dict[str, Any]
    if type(model) is LinearModel:
        weights = model.coefficients.astype(np.float32)
        weights[-1] += shift
        content = {"boosted_rounds": model.num_rounds, "weights": weights.ravel()}
        section, fingerprinted = {"model": content, "name": "gblinear"}, [weights]
        own = {"bias": model.coefficients[-1], "last_change": np.array([model.last_change], float)}
        if model.is_wide:
            own["wide"], fits_xgboost = model.coefficients.ravel(), False
        arrays = {"model": own}
    elif type(model) is Forest:
        section, written = _forest(model.rounds, schema, shift)
        if (cats := categories.write_names(schema)) is not None:
            section["model"]["cats"] = cats
        first = old_releases.first_to_read(saved, objective, has_one_score, bool(shift.any()))
        section = old_releases.booster_for(first, section, written.weights)
        arrays, fingerprinted = {"model": written.own}, written.fingerprint_arrays
        fits_xgboost &= written.fit_xgboost
        if model.unrevised is not None:
            rest, written = _forest(model.unrevised, schema, np.zeros_like(shift))
            arrays["unrevised"] = {"booster": rest, "own": written.own}
    else:
        raise ModelFileError(
            f"This format holds trees and linear models, not a {type(model).__name__}. "
            "Pickle the Learner, or use a format that the booster's plugin offers."
        )
    if not fits_xgboost:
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
