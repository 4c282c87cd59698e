"""What held-out rows tell about a model's errors: conformal intervals and sets.

Each held-out row gets a score that is high where the model was wrong. A new row's interval or set
holds the labels whose scores would be below a quantile of those. The model keeps only quantiles.
"""

import base64
import functools
import json
import math
import numbers
import time
import zlib
from typing import Any

import attrs
import numpy as np

from graftboost.auto import calibration, labels, spread
from graftboost.auto.model import AutoModel
from graftboost.auto.record import ATTRIBUTE as RECORD
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.contracts.objective import Objective
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner, evaluation, model_input
from graftboost.core.learner.splitting import Splitter
from graftboost.core.model.snapshot import squeezed

ATTRIBUTE = "graftboost.validation"
_VERSION = 1
# The coverages whose quantiles are kept, in units of 0.0001. Any other is rounded up.
_COVERAGES = np.r_[100:8000:100, 8000:9900:50, 9900:9990:10, 9990, 9995, 9999]
_MOST_ROWS = 20_000
_ENOUGH_HELD_OUT, _TRIAL_FRACTION, _MOST_TRIALS = 500, 0.25, 2


@attrs.frozen(eq=False, kw_only=True)
class _Note:
    """What a model's attribute holds. The quantiles are true of a model of just so many rounds."""

    validation: dict[str, str | None]
    num_rounds: int = 0
    quantiles: Array | None = None  # (coverages, label columns); rows too few for one end it early.
    offsets: Array = np.zeros(1)  # From the predictions to the intervals' middles, by label column
    sizes: spread.Spread | None = None
    is_never_negative: bool = False


def finished(
    model: AutoModel,
    splitter: Splitter | None,
    raw: Dataset | None,
    margin: Array | None,
    calibrates: bool = True,
) -> AutoModel:
    """Calibrate a new model, and note in it how it was validated and how large its errors are.

    `margin` is the (rows, outputs) margin of the rows `raw` from models that had not seen them,
    and NaN for rows that were never held out. Without a `splitter`, they are the user's own set.
    """
    note = _Note(validation=splitter.description if splitter else {"groups": None, "time": None})
    rows = np.arange(0) if margin is None else _thinned(~np.isnan(margin[:, 0]), _MOST_ROWS)
    if raw is not None and margin is not None and len(rows) and _has_errors(model):
        if model.task == "classification":
            if calibrates and model.has_trees:
                margin = _calibrate(model, raw, margin, rows)
            scores = _class_scores(model, margin[rows], raw.targets.label[rows])
        else:
            held_out = raw.subset(rows)
            own = splitter.take(rows) if splitter else Splitter.of(held_out)
            scores, offsets, sizes = _error_scores(model, held_out, margin[rows], own)
            note = attrs.evolve(
                note, offsets=offsets, sizes=sizes, is_never_negative=raw.targets.label.min() >= 0
            )
        note = attrs.evolve(note, num_rounds=model.num_rounds, quantiles=_quantiles(scores))
    model.learner.attributes[ATTRIBUTE] = _to_text(note)
    return model


def trial_margin(
    model: AutoModel, train: Dataset, splitter: Splitter, deadline: float = math.inf
) -> Array | None:
    """Return a margin for `finished` where no rows were held out to choose the rounds.

    The model's rounds are trained again on a part of its encoded rows `train`, unless
    `time.monotonic()` passes the `deadline`.
    """
    if not _has_errors(model):
        return None
    learner, start = model.learner, model.learner.snapshot()
    margin = np.full((train.num_rows, start.num_outputs), np.nan, start.intercept.dtype)
    empty = learner.components.booster.start(train.num_features, start.num_outputs)
    start = attrs.evolve(start, model=empty, states=start.states.select(range(0)))
    most = min(_MOST_TRIALS, math.ceil(_ENOUGH_HELD_OUT / _TRIAL_FRACTION / train.num_rows))
    for split in splitter.splits(_TRIAL_FRACTION, most):
        seen = _thinned(split.train, max(_MOST_ROWS, train.num_rows // 8))
        unseen, part = _thinned(split.valid, _MOST_ROWS // 4), train.subset(seen)
        trial = Learner.create(learner.params, verbosity=0).restore(start)
        for _ in range(model.num_rounds):
            if time.monotonic() > deadline:
                return margin
            trial.update(part)
        margin[unseen] = trial.predict(train.subset(unseen), output="margin").reshape(
            len(unseen), -1
        )
    return margin


def validation_of(model: AutoModel) -> dict[str, str | None]:
    """Return where the "groups" and the "time" of the model's splits came from."""
    return dict(_note_of(model).validation)


def intervals(model: AutoModel, data: Any, coverage: float, base_margin: Any = None) -> Array:
    """Return (rows, 2) lower and upper bounds, or (rows, labels, 2) for several label columns."""
    if model.task != "regression" or not _has_errors(model):
        raise ParameterError("Intervals need a regression on labels that are not censored.")
    note, limits = _limits(model, coverage)
    rows = model.encode(data, base_margin=base_margin)
    centre = _centre(model, model.learner.predict(rows, output="margin"), len(limits))
    if note.sizes is not None and len(centre):
        aligned = model_input.as_model_reads(model.learner.snapshot(), rows)
        limits = limits * note.sizes.predict(aligned, centre)
    bounds = centre[..., None] + np.stack(
        [np.minimum(note.offsets - limits, 0), np.maximum(note.offsets + limits, 0)], axis=-1
    )
    if note.is_never_negative:  # A negative prediction tells that these rows may be otherwise.
        bounds = np.where(centre[..., None] >= 0, bounds.clip(0), bounds)
    return np.asarray(bounds[:, 0] if bounds.shape[1] == 1 else bounds)


def sets(model: AutoModel, data: Any, coverage: float, base_margin: Any = None) -> Array:
    """Return a (rows, classes) mask, or (rows, labels, 2) for 0 and 1 in several label columns."""
    chances = model.predict_proba(data, base_margin=base_margin)
    _, limits = _limits(model, coverage)
    if model.is_multilabel:
        chances = np.stack([1 - chances, chances], axis=-1)
    return np.asarray(_surprise(chances) <= limits[:, None])


def _has_errors(model: AutoModel) -> bool:
    """Whether a prediction can be compared with its label, which a rank or a hazard cannot."""
    is_censored = model.learner.components.objective_name.startswith("survival:")
    return model.task != "ranking" and not is_censored


def _thinned(mask: Array, most: int) -> Array:
    rows = np.flatnonzero(mask)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _calibrate(model: AutoModel, raw: Dataset, margin: Array, rows: Array) -> Array:
    """Scale the model's trees, revise its scores, and return the margin as it would then be."""
    learner, objective = model.learner, _objective(model)
    start, targets = learner.snapshot().starting_margin(raw.targets), raw.subset(rows).targets
    chances = labels.probabilities(objective, squeezed(margin[rows]))
    if np.isin(chances, (0, 1)).all():  # As under the hinge loss
        return margin
    if (own := getattr(objective, "scale_pos_weight", 1)) != 1 and targets.num_columns == 1:
        # The rows' weights include that factor, which the objective applies again.
        weight = targets.weight / np.where(targets.label == 1, own, 1)
        targets = attrs.evolve(targets, weight=weight)
    factor = calibration.best_factor(objective, start[rows], margin[rows], targets)
    learner.restore(calibration.scaled(learner.snapshot(), factor))
    margin = np.asarray(start + factor * (margin - start), start.dtype)
    held = ~np.isnan(margin[:, 0])
    scores = evaluation.scores(
        learner.components, margin[held], raw.subset(held).targets, "held out"
    )
    model.record = attrs.evolve(model.record, scores=scores)
    learner.attributes[RECORD] = model.record.to_text()
    return margin


def _objective(model: AutoModel) -> Objective:
    return model.learner.objective_at()


def _surprise(chances: Array) -> Array:
    return np.asarray(-np.log(np.maximum(chances, 1e-38, dtype=np.float64)))


def _class_scores(model: AutoModel, margin: Array, label: Array) -> Array:
    """Return the (rows, label columns) surprise at the true labels."""
    chances = labels.probabilities(_objective(model), squeezed(margin))
    if chances.shape == label.shape:
        chances = np.where(label == 1, chances, 1 - chances)
    else:
        chances = chances[np.arange(len(label)), label.astype(np.intp)]
    return _surprise(chances).reshape(len(label), -1)


def _centre(model: AutoModel, margin: Array, columns: int) -> Array:
    """Return one prediction for each label column: of several quantiles, the middle one."""
    values = np.asarray(_objective(model).predict(margin), np.float64)
    values = values.reshape(len(values), columns, math.prod(values.shape[1:]) // columns)
    is_levels = model.learner.components.objective_name.endswith("ileerror")
    return np.asarray(np.median(values, axis=2) if is_levels else values[..., 0])


def _error_scores(
    model: AutoModel, raw: Dataset, margin: Array, splitter: Splitter
) -> tuple[Array, Array, spread.Spread | None]:
    """Return (rows, labels) errors relative to their expected sizes, offsets, and those sizes."""
    label = raw.targets.label.reshape(raw.num_rows, -1)
    centre = _centre(model, squeezed(margin), label.shape[1])
    residuals = label - centre
    # Under skewed noise, most labels lie to one side of their mean. Move the interval there.
    offsets = np.array([float(f"{it:.2g}") for it in np.median(residuals, axis=0)])
    moved, unmoved = (np.median(np.abs(residuals - it), axis=0) for it in (offsets, 0))
    offsets[moved >= 0.8 * unmoved] = 0
    errors = np.abs(residuals - offsets)
    data = model_input.as_model_reads(model.learner.snapshot(), model.encode(raw))
    sizes, expected = spread.learn(model.learner, data, centre, errors, splitter)
    is_always_held = residuals * (residuals - offsets) < 0  # An interval holds its prediction.
    return np.where(is_always_held, 0, errors / expected), offsets, sizes


def _quantiles(scores: Array) -> Array:
    """Return the least scores that a new row stays within, with each chance in _COVERAGES."""
    ranks = -(-(len(scores) + 1) * _COVERAGES // 10_000)
    return np.asarray(np.sort(scores, axis=0)[ranks[ranks <= len(scores)] - 1])


def _limits(model: AutoModel, coverage: float) -> tuple[_Note, Array]:
    """Return the highest score to accept in each label column."""
    if not (isinstance(coverage, numbers.Real) and 0 < float(coverage) < 1):
        raise ParameterError(f"'coverage' must be above 0 and below 1; got {coverage!r}.")
    note = _note_of(model)
    if note.quantiles is None or note.num_rounds != model.num_rounds:
        raise ParameterError(
            "Intervals and sets need the errors of held-out rows, and this model has none. Fit it "
            "with a validation_fraction above 0; or, under warm_start, with X_val and y_val."
        )
    place = np.searchsorted(_COVERAGES, coverage * 10_000 - 1e-6)
    if place >= len(note.quantiles):  # So few rows cannot vouch for any bound.
        return note, np.full(note.quantiles.shape[1], np.inf)
    return note, note.quantiles[place]


def _to_text(note: _Note) -> str:
    document: dict[str, Any] = {"version": _VERSION, "validation": note.validation}
    if note.quantiles is not None:
        # Rounded up, so that no row's own error can be read from them
        rounded = [[float(f"{it * 1.005:.3g}") for it in own] for own in note.quantiles.T.tolist()]
        document.update(rounds=note.num_rounds, quantiles=rounded)
        document.update(offsets=note.offsets.tolist(), never_negative=bool(note.is_never_negative))
    if note.sizes is not None:
        packed = base64.b64encode(zlib.compress(note.sizes.learner.to_bytes())).decode()
        document["spread"] = {
            "columns": note.sizes.columns,
            "model": packed,
            "knots": note.sizes.knots.tolist(),
        }
    return json.dumps(document, separators=(",", ":"))


def _note_of(model: AutoModel) -> _Note:
    if (text := model.learner.attributes.get(ATTRIBUTE)) is None:
        return _Note(validation={"groups": None, "time": None})
    return _from_text(text, model.learner.num_features)


@functools.lru_cache(maxsize=8)
def _from_text(text: str, num_features: int) -> _Note:
    try:
        document = json.loads(text)
        if document["version"] > _VERSION:
            raise ValueError("it needs a newer graftboost")
        note = _Note(validation={key: document["validation"][key] for key in ("groups", "time")})
        if "quantiles" not in document:
            return note
        sizes = None
        if stored := document.get("spread"):
            columns = tuple(range(num_features)[column] for column in stored["columns"])
            packed = zlib.decompress(base64.b64decode(stored["model"]))
            sizes = spread.Spread(
                columns, Learner.load(packed), np.array(stored["knots"], np.float64)
            )
        return attrs.evolve(
            note,
            num_rounds=document["rounds"],
            quantiles=np.array(document["quantiles"], np.float64, ndmin=2).T,
            offsets=np.array(document["offsets"], np.float64),
            sizes=sizes,
            is_never_negative=document["never_negative"],
        )
    except (ValueError, TypeError, LookupError, RecursionError, zlib.error) as error:
        raise ModelFileError(f"The attribute {ATTRIBUTE!r} cannot be read: {error}") from None
