"""What all linear boosters share: running the updater, predicting and explaining."""

from typing import Any

import numpy as np

from graftboost.boosters.explain.linear import describe, sparse_terms, terms
from graftboost.boosters.linear_centring import centred
from graftboost.boosters.predictor.linear_prediction import add_by_row, add_in_training
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError, ParameterError, blaming
from graftboost.core.base.keys import derive_key
from graftboost.core.contracts.booster import Background, Booster, Round, SparseRows
from graftboost.core.contracts.step_guard import StepGuard
from graftboost.core.contracts.updater import LinearRequest, LinearUpdater
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.model.linear_model import LinearModel
from graftboost.plugins.errors import PluginError

_INFINITE_FEATURE = "A linear model needs finite features, and margins that fit in float32"
_DIVERGED = "Training has diverged (try a smaller eta, or a larger reg_lambda)"


class LinearBooster(Booster[LinearModel]):
    """The base of boosters of a LinearModel. A subclass adds `updater_names` and `boost`.

    `approximate` asks for Saabas's method, and `dtype` is that of SHAP values. `background` has the
    rows to explain against.
    """

    updater_contract = LinearUpdater

    def start(self, num_features: int, num_outputs: int) -> LinearModel:
        return LinearModel(np.zeros((num_features + 1, num_outputs), np.float32))

    def fit_coefficients(self, model: LinearModel, gradients: Array, step: Round) -> LinearModel:
        """Return the model one round on, and leave its margin in `step.margin`.

        `gradients` are those at `step.margin`. A pass that overshoots is repeated with less.
        """
        key = derive_key(step.context.seed, model.num_rounds)

        def stepped(gradients: Array) -> LinearModel:
            moved = self.updated(model, gradients, key, step)
            # Recompute, since adding changes would make the margin depend on the model's history.
            step.margin[:] = step.starting_margin()
            add_in_training(moved, step.data, step.margin, step.context.threads)
            return moved

        guard = StepGuard(step)
        guard.needs_check(moves=None)
        moved = stepped(gradients)
        while (shorter := guard.undo_if_overshot()) is not None:
            moved = stepped(shorter)
        _require_finite(step.margin, _DIVERGED)
        return moved

    def add_margin(
        self, model: LinearModel, rounds: range, data: Dataset, margin: Array, context: Context
    ) -> None:
        _refuse_categories(data.schema)
        if model.select(rounds).coefficients.any():
            add_by_row(model, data.features, margin, context.threads)
            _require_finite(margin, _INFINITE_FEATURE)

    def contributions(
        self,
        model: LinearModel,
        rounds: range,
        data: Dataset,
        context: Context,
        approximate: bool,
        dtype: Any = np.float32,
    ) -> Array:
        """Return each value times its coefficient. The approximate method gives the same."""
        _refuse_categories(data.schema)
        values = terms(model.select(rounds), data.features, context.threads, dtype)
        _require_finite(values, _INFINITE_FEATURE)
        return values

    def sparse_contributions(
        self,
        model: LinearModel,
        rounds: range,
        data: Dataset,
        context: Context,
        approximate: bool,
        dtype: Any,
    ) -> SparseRows:
        """Return SHAP values without their zeros, a block of rows at a time."""
        margin = np.zeros((data.num_rows, model.num_outputs), dtype)
        self.add_margin(model, rounds, data, margin, context)  # For its checks of the data
        return sparse_terms(model, data.features, dtype)

    def interventional_contributions(
        self,
        model: LinearModel,
        rounds: range,
        data: Dataset,
        context: Context,
        background: Background,
        dtype: Any,
    ) -> Array:
        """Return each term less its mean over the background."""
        own, others = (
            self.contributions(model, rounds, rows, context, False, np.float64)
            for rows in (data, background.data)
        )
        means, values = np.tensordot(background.shares, others, 1), np.zeros_like(own)
        np.add.at(values.T, background.players, (own - means).T[:-1])
        values[..., -1] = means.sum(axis=-1)
        return values.astype(dtype, copy=False)

    def interactions(
        self,
        model: LinearModel,
        rounds: range,
        data: Dataset,
        context: Context,
        dtype: Any = np.float32,
    ) -> Array:
        """Return the contributions on the diagonal, as no two features interact."""
        alone = self.contributions(model, rounds, data, context, False, dtype)
        diagonal = np.arange(alone.shape[-1])
        values = np.zeros((*alone.shape, len(diagonal)), dtype)
        values[..., diagonal, diagonal] = alone
        return values

    def importance(self, model: LinearModel, kind: str | None) -> Array:
        """Return each feature's score of that `kind`, as `Learner.importance` does."""
        if kind not in (None, "weight"):
            raise ParameterError(f"A linear model's only importance is 'weight'; got {kind!r}.")
        return np.array(model.coefficients[:-1, 0 if model.num_outputs == 1 else slice(None)])

    def dump(self, model: LinearModel, schema: Schema, format: str, with_stats: bool) -> list[str]:
        """Describe the model in a `format`, by the names in `schema`, `with_stats` or not."""
        return [describe(model, format)]

    def updated(self, model: LinearModel, gradients: Array, key: int, step: Round) -> LinearModel:
        """Return what one pass of the updater makes of the model, leaving the margin as it is.

        `gradients` are those at `step.margin`, and `key` seeds the draws.
        """
        _refuse_categories(step.data.schema)
        name = self.updater_names()[0]
        shifted = centred(step.data)
        request = LinearRequest(
            data=step.data if shifted is None else shifted.data,
            gradients=gradients,
            key=key,
            context=step.context,
            workspace=step.workspace,
        )
        given = model.coefficients
        if shifted is not None:  # The bias is then the margin at the centres.
            given = given.astype(np.float64)
            given[-1] += shifted.terms_at_centres(given)
        given = read_only(as_float32(given))
        coefficients = step.updaters[0].update(given, request)
        if np.shape(coefficients) != given.shape:
            raise PluginError(
                f"The updater {name!r} must return coefficients of the shape {given.shape}."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            change = float(np.abs(coefficients - given).max())
            if shifted is not None or model.is_wide:
                # Apply only the changes, since rounding `given` to float32 lost digits of the bias.
                moves = np.subtract(as_float32(coefficients), given, dtype=np.float64)
                moves[-1] -= 0 if shifted is None else shifted.terms_at_centres(moves)
                coefficients = model.coefficients + moves
        is_wide = model.is_wide or (shifted is not None and shifted.needs_float64)
        with blaming(f"updater {name!r}"):
            return LinearModel(coefficients, model.num_rounds + 1, change, is_wide)


def _refuse_categories(schema: Schema) -> None:
    if schema.levels:
        raise DataError(
            f"A linear model cannot use the categorical {schema.describe(min(schema.levels))}. "
            "Encode it as numbers, for example one-hot."
        )


def _require_finite(values: Array, cause: str) -> None:
    if not (is_finite := np.isfinite(values)).all():
        row = np.unravel_index(is_finite.argmin(), values.shape)[0]
        raise DataError(f"{cause}: the margin of row {row} is not finite.")
