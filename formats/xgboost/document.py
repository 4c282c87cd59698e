"""Reading a model from a parsed document in XGBoost's schema, whoever wrote it."""

import json
import math
from typing import Any

import attrs
import numpy as np

from graftboost import DataError, ModelFileError
from graftboost.extend import Array, Levels, ModelView, Schema
from graftboost.formats.xgboost import categories, fields, notes
from graftboost.formats.xgboost.booster_reading import (
    NAMED_ARRAYS,
    NEEDS_GRAFTBOOST,
    ForestSection,
    LinearSection,
    OwnSection,
)
from graftboost.formats.xgboost.objective_blocks import (
    Version,
    margin_of,
    read_objective,
    read_state,
)
from graftboost.formats.xgboost.tree_reading import ReadTrees
from graftboost.formats.xgboost.xgboost_config import training_params

# The attribute in which XGBoost's estimators describe themselves as JSON, and a key that ours add.
ESTIMATOR_MARK, ENDS_AT_BEST = "scikit_learn", "ends_at_best"

_MOST_OUTPUTS = 2**20
_CATEGORICAL = "c"


@attrs.frozen(eq=False, kw_only=True)
class _Parts:
    """What all files have, whoever wrote them."""

    learner: dict[str, Any]
    version: Version
    booster: LinearSection | ForestSection | OwnSection
    booster_name: str
    attributes: dict[str, str]
    schema: Schema
    outputs: int
    base_score: Array


def read_document(document: Any, *, base_score_is_margin: bool = False) -> ModelView:
    """Read a model, or a memory snapshot of the form `{"Model": ..., "Config": ...}`.

    Lists of numbers may be numpy arrays. A deleted node has the split index 2**31 - 1.
    `base_score_is_margin` is for models from before XGBoost 1.0.
    """
    if isinstance(document, dict) and "sparkVersion" in document:
        raise ModelFileError(
            "It is the metadata of a model that Spark saved. The model is in the folder "
            "'data' or 'model' beside it."
        )
    if not isinstance(document, dict) or not {"learner", "Model"} & set(document):
        raise ModelFileError("It has neither 'learner' nor 'Model', so it is no model.")
    parts = _parts(fields.field(document, "Model", dict, document))
    objective = fields.field(fields.field(parts.learner, "objective", dict), "name", str)
    if (own := notes.Notes.find(parts.attributes)) is not None:
        for key in notes.KEYS:
            del parts.attributes[key]
        fingerprint = notes.fingerprint(
            objective, [parts.base_score, *parts.booster.fingerprint_arrays]
        )
        if fingerprint == fields.count(own.facts, "fingerprint", at_most=2**32):
            return _read_own(parts, own)
    if NEEDS_GRAFTBOOST in (parts.booster_name, objective):
        raise ModelFileError("It is damaged: graftboost's notes in it do not match the model.")
    return _read_foreign(parts, fields.field(document, "Config", dict, {}), base_score_is_margin)


def _parts(document: dict[str, Any]) -> _Parts:
    learner = fields.field(document, "learner", dict)
    if "learner_train_param" in learner and "attributes" not in learner:
        raise ModelFileError("It is a configuration, which holds no model.")
    shape = fields.field(learner, "learner_model_param", dict)
    features = fields.count(shape, "num_feature")
    if features == 0:
        raise ModelFileError("It has no features: it was saved before any training.")
    outputs = max(
        1, *(fields.count(shape, key, 0, _MOST_OUTPUTS) for key in ("num_class", "num_target"))
    )
    base_score = fields.numbers_in_text(shape, "base_score")
    if len(base_score) not in (1, outputs):
        raise ModelFileError(f"'base_score' has {len(base_score)} values for {outputs} outputs.")
    attributes = dict(fields.field(learner, "attributes", dict, {}))
    if not all(isinstance(value, str) for value in attributes.values()):
        raise ModelFileError("Its attributes must all be strings.")
    names, types = (fields.items(learner, f"feature_{key}", str, []) for key in ("names", "types"))
    try:
        schema = Schema(num_features=features).renamed(names or None)
        schema = attrs.evolve(schema, types=schema.checked_types(types or None))
    except DataError as error:
        raise ModelFileError(str(error)) from None
    booster = fields.field(learner, "gradient_booster", dict)
    name = fields.field(booster, "name", str)
    if name not in ("gbtree", "dart", "gblinear", NEEDS_GRAFTBOOST):
        raise ModelFileError(f"Its booster is {name[:40]!r}, which no release of XGBoost has.")
    content = fields.field(booster, "model", dict, {})
    section: type[LinearSection | ForestSection | OwnSection] = ForestSection
    if name == NEEDS_GRAFTBOOST and NAMED_ARRAYS in content:
        section = OwnSection
    elif name == "gblinear" or "weights" in content:
        section = LinearSection
    return _Parts(
        learner=learner,
        version=tuple(fields.integers(document, "version", [1, 0, 0]).tolist()),
        booster=section.of(booster, features, outputs),
        booster_name=name,
        attributes=attributes,
        schema=schema,
        outputs=outputs,
        base_score=np.resize(base_score, outputs),
    )


def _read_own(parts: _Parts, own: notes.Notes) -> ModelView:
    facts, arrays, schema = own.facts, own.arrays, parts.schema
    model: Any
    if isinstance(parts.booster, OwnSection):
        model = parts.booster.read()
    elif isinstance(parts.booster, LinearSection):
        model = parts.booster.read(fields.field(arrays, "model", dict))
    else:
        model, _ = parts.booster.read(fields.field(arrays, "model", dict), 1)
        if (unrevised := fields.field(arrays, "unrevised", dict, None)) is not None:
            booster = fields.field(unrevised, "booster", dict)
            section = ForestSection.of(booster, schema.num_features, parts.outputs)
            rest, _ = section.read(fields.field(unrevised, "own", dict), 1)
            model = attrs.evolve(model, unrevised=rest.rounds)
    intercept = fields.sized(fields.reals(arrays, "intercept"), "intercept", parts.outputs)
    providers, displaced = (fields.field(facts, key, dict) for key in ("providers", "attributes"))
    # Version 1 lacks the key, and its files predict with all rounds as they always did.
    ends_at_best = ENDS_AT_BEST in parts.attributes.get(ESTIMATOR_MARK, "")
    return ModelView(
        schema=categories.noted_columns(facts, schema),
        intercept=_checked_intercept(
            intercept, np.float64 if intercept.itemsize == 8 else np.float32
        ),
        model=model,
        trained_on_base_margin=fields.field(facts, "trained_on_base_margin", bool),
        objective_state=notes.unpack_arrays(fields.field(arrays, "objective_state", dict)),
        states=notes.unpack_arrays(fields.field(arrays, "states", dict, {})),
        absent_is_missing=fields.field(facts, "absent_is_missing", bool),
        missing=_marker(fields.field(facts, "missing", str, "nan")),
        params=fields.field(facts, "params", dict),
        attributes=parts.attributes | {key: fields.field(displaced, key, str) for key in displaced},
        providers={kind: fields.field(providers, kind, dict) for kind in providers},
        best_round_mark=ESTIMATOR_MARK if ends_at_best else None,
    )


def _read_foreign(parts: _Parts, config: dict[str, Any], base_score_is_margin: bool) -> ModelView:
    booster, schema = parts.booster, parts.schema
    assert not isinstance(booster, OwnSection)
    params = read_objective(parts.learner["objective"], parts.outputs, parts.version)
    params["booster"] = parts.booster_name
    if fields.count(parts.learner["learner_model_param"], "num_class", 0) > 1:
        params["num_class"] = parts.outputs
    intercept = parts.base_score
    if not base_score_is_margin:
        intercept = margin_of(intercept, params["objective"], parts.version)
    hints = training_params(config, isinstance(booster, LinearSection))
    model: Any
    if isinstance(booster, LinearSection):
        model, levels = booster.read(None), {}
        intercept = np.full_like(intercept, intercept[0])  # XGBoost adds the first to all outputs.
    else:
        is_unweighted = booster.weights is None and booster.table.sections
        if parts.booster_name == "dart" and is_unweighted and parts.version < (3, 3):
            raise ModelFileError("'weight_drop' is missing.")
        width = booster.parallel_trees(parts.attributes, hints.get("num_parallel_tree"))
        model, trees = booster.read(None, width)
        levels = _levels(parts, fields.field(booster.model, "cats", dict, {}), trees)
        if width > 1:
            params["num_parallel_tree"] = width
        if max(booster.table.widths, default=1) > 1:
            params["multi_strategy"] = "multi_output_tree"
    types = schema.types and tuple(
        _CATEGORICAL if feature in levels else "float" if kind == _CATEGORICAL else kind
        for feature, kind in enumerate(schema.types)
    )
    return ModelView(
        schema=attrs.evolve(schema, types=types, levels=levels),
        intercept=_checked_intercept(intercept),
        model=model,
        trained_on_base_margin=False,
        objective_state=read_state(parts.learner["objective"]),
        absent_is_missing=isinstance(booster, ForestSection),  # A linear model counts both as zero.
        missing=_estimators_marker(parts.attributes),
        params=params,
        hints=hints,
        attributes=parts.attributes,
        best_round_mark=ESTIMATOR_MARK if ESTIMATOR_MARK in parts.attributes else None,
    )


def _levels(parts: _Parts, cats: dict[str, Any], trees: ReadTrees) -> dict[int, Levels]:
    """Return each categorical feature's levels, with a spare one for all that no split lists."""
    schema, largest = parts.schema, trees.largest_codes
    names = categories.read_names(cats, schema.num_features)
    typed = [feature for feature, kind in enumerate(schema.types or ()) if kind == _CATEGORICAL]
    candidates = np.array(sorted({*typed, *names, *largest}), np.int64)
    is_numeric = np.isin(candidates, trees.numeric_features)
    for feature in candidates[is_numeric].tolist():
        if feature in largest or feature in names:
            raise ModelFileError(
                f"It takes {schema.describe(feature)} for both numbers and categories."
            )
    levels = {}
    for feature in candidates[~is_numeric].tolist():
        if feature in names:
            levels[feature] = categories.named_levels(names[feature], parts.version)
        else:
            levels[feature] = Levels(largest.get(feature, -1) + 2, has_spare=True)
    return levels


def _checked_intercept(intercept: Array, dtype: type = np.float32) -> Array:
    if not (np.abs(intercept) <= np.finfo(np.float32).max).all():
        raise ModelFileError("Its base_score is outside the range of its objective.")
    return intercept.astype(dtype)


def _estimators_marker(attributes: dict[str, str]) -> float:
    """Return the `missing` that XGBoost's estimators noted in their files before release 2.0."""
    try:
        return float(json.loads(attributes[ESTIMATOR_MARK])["missing"])
    except (LookupError, ValueError, TypeError, OverflowError, RecursionError):
        return math.nan


def _marker(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ModelFileError(f"The marker of missing values, {text!r}, is no number.") from None
