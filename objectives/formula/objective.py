"""An objective of which only the loss is written."""

import abc
import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np

from graftboost import DataError, Objective, ParameterError, PluginError, Targets, shardwise
from graftboost.extend import (
    Array,
    CompiledObjective,
    GradientRequest,
    blaming,
    descend,
    where_it_can_run,
)
from graftboost.extend import MeanLoss as MeanLoss  # Old pickles look for it here.
from graftboost.kernels import Constants, DeviceArray, allowed_threads, as_floats, device_ready
from graftboost.objectives.formula.kernels import Rows
from graftboost.objectives.formula.maths import FOR_ARRAYS
from graftboost.objectives.formula.scales import TypicalScale, scoring_settings, typical_scales
from graftboost.objectives.formula.source import Formula, define
from graftboost.objectives.formula.steps import (
    NoMinimum,
    best_constant,
    write_guarded,
    write_scoring_steps,
)
from graftboost.objectives.formula.tracing import trace

_LINK_SWEEPS = 100


class FormulaObjective(CompiledObjective):
    """A loss written as a formula of one row. Only `loss` is required.

    `loss`, `prediction` and `fisher` are called with SymPy symbols: for the margins, the labels,
    and the parameters that are annotated as floats. Several margins or labels come as a tuple.
    Further arguments of `loss` and `fisher` are the row fields of those names.

    The first two arguments are the `margin` and the `label`. A subclass may set `outputs` and
    `label_columns`, their numbers in a row, which are 1. `output_names` names the margins, as in
    `margin.loc`, and sets `outputs`. `newton_steps`, if True or False, overrules each round's
    choice between Newton steps and a line search.
    """

    label_columns: ClassVar[int] = 1
    # True or False overrules each round's choice between Newton steps and a search in each leaf.
    newton_steps: ClassVar[bool | None] = None
    default_metric = "loss"

    @property
    def outputs(self) -> int:
        """The margins in a row: one, or one for each of `output_names`. A subclass may set it."""
        return len(self.output_names) or 1

    @abc.abstractmethod
    def loss(self, margin: Any, label: Any) -> Any:
        """Return the loss of one unweighted row."""

    def prediction(self, margin: Any) -> Any:
        """Return what a row's margins stand for: an expression for each output."""
        return margin

    def fisher(self, margin: Any) -> Any:
        """Return the Fisher matrix as its rows or its diagonal, to train on natural gradients."""
        return ()

    def traced(self) -> tuple[Formula, Constants]:
        """Return the formula, whose sources any back end can compile, and its constants' values."""
        with self._named_in_errors():
            return _cached_trace(self) if _is_hashable(self) else trace(self)

    @property
    def row_fields(self) -> tuple[str, ...]:
        """The names of the row fields that the formula reads."""
        return self.traced()[0].field_names

    def implied_parameters(self) -> Mapping[str, Any]:
        return {"refit_leaves": self.newton_steps is not True and not self._has_fisher}

    def cautions(self, given: Mapping[str, Any]) -> list[str]:
        if self._has_fisher and given.get("refit_leaves"):
            return ["Parameter 'refit_leaves' has no effect: the formula has a Fisher matrix."]
        return []

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return self.outputs

    def gradients(self, margin: Array, targets: Targets) -> tuple[Array, Array]:
        """Return the exact derivatives, before any guard."""
        rows = self._rows(margin, targets.unweighted())
        pairs = np.empty((self.outputs, targets.num_rows, 2), np.float32)
        for output in range(self.outputs):
            rows.write_pairs(output, pairs[output])
        gradient, hessian = pairs.T
        return gradient.reshape(np.shape(margin)), hessian.reshape(np.shape(margin))

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        margin, targets, threads = request.margin, request.targets, request.context.threads
        if self._has_fisher:
            rows = Rows(*self._formula_for(targets), margin, targets, threads)
            settings = self._scoring_settings(targets, request.intercept)
            for output in range(self.outputs):
                write_scoring_steps(rows, output, request.pairs[output], settings)
            return
        kept = np.empty_like(margin)  # A copy, since the booster goes on to change its margin.
        kept[:] = margin

        @functools.cache
        def copy_to_host() -> Rows:
            request.report_host_work(f"Guarding the steps of {type(self).__name__}")
            return self._rows(np.asarray(kept), targets, threads)

        if isinstance(kept, DeviceArray):
            rows = Rows(*self._formula_for(targets), kept, targets, threads, copy_to_host)
        else:
            rows = self._rows(kept, targets, threads)
        request.slopes[:] = [
            write_guarded(rows, output, request.pairs[output], self.newton_steps, typical)
            for output, typical in enumerate(self._typical_scales(targets))
        ]

    @shardwise
    def losses(self, margin: Array, targets: Targets) -> Array:
        """Return each row's unweighted loss."""
        return self._rows(margin, targets, allowed_threads()).losses()

    def fisher_matrices(self, margin: Array, targets: Targets) -> Array | None:
        """Return the values of `fisher` as (rows, outputs, outputs), or None if it has none."""
        return self._rows(margin, targets).fisher() if self._has_fisher else None

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        def build() -> Array:
            zeros = np.zeros((targets.num_rows, self.outputs), targets.label.dtype)
            rows = self._rows(zeros, targets)
            with self._named_in_errors():
                return best_constant(rows)

        return np.array(targets.derived(("intercept", *self._formula_for(targets)), None, build))

    def inverse_link(self, margin: Array) -> Array:
        if type(self).prediction is FormulaObjective.prediction:
            return margin
        formula, constants = self.traced()
        columns = np.reshape(margin, (-1, self.outputs)).T.astype(np.float64)
        with self._named_in_errors(), np.errstate(all="ignore"):
            values = _for_arrays(formula.prediction)(*columns, *map(np.float64, constants))
            if len(values) != self.outputs:
                raise PluginError(f"Its prediction() must return {self.outputs} expressions.")
            table = np.column_stack([np.broadcast_to(value, columns.shape[1:]) for value in values])
            return table.astype(np.result_type(margin, np.float32)).reshape(np.shape(margin))

    def link(self, value: Array) -> Array:
        """Invert `inverse_link` by a search, for predictions that rise with their own margins."""
        wanted = np.reshape(value, (-1, self.outputs)).astype(np.float64)
        margin = np.zeros_like(wanted)

        def excess(steps: Array, output: int) -> Array:
            moved = margin + steps[:, None] * (np.arange(self.outputs) == output)
            predicted = self.inverse_link(moved[:, 0] if self.outputs == 1 else moved)
            return np.asarray((predicted.reshape(wanted.shape) - wanted)[:, output])

        for _ in range(_LINK_SWEEPS):
            for output in range(self.outputs):
                slopes = functools.partial(excess, output=output)
                margin[:, output] += descend(slopes, np.ones(len(margin)), 1e-12, 200)
                if not np.isfinite(margin).all():
                    return np.full(np.shape(value), np.nan)
            errors = [excess(np.zeros(len(margin)), output) for output in range(self.outputs)]
            if np.allclose(wanted + np.transpose(errors), wanted, rtol=1e-7, atol=1e-12):
                return margin.reshape(np.shape(value))
        raise ParameterError(f"No margins of {type(self).__name__} give the base_score {value}.")

    @property
    def predicts_margins(self) -> bool:
        kind = type(self)
        return (kind.prediction, kind.inverse_link, kind.predict) == (
            FormulaObjective.prediction,
            FormulaObjective.inverse_link,
            Objective.predict,
        )

    @property
    def _has_fisher(self) -> bool:
        return type(self).fisher is not FormulaObjective.fisher

    @property
    def _later_rate(self) -> float:
        return 1.0

    def _scoring_settings(self, targets: Targets, model_intercept: Array | None) -> Constants:
        def build() -> Constants:
            start = model_intercept
            # Labels that are all equal have no scale, and so no intercept of their own.
            if start is None or _labels_differ(targets):
                start = where_it_can_run(self.intercept, self.intercept, targets)
            table = np.tile(np.asarray(start, np.float64), (targets.num_rows, 1))
            return scoring_settings(self._rows(table, targets), self._later_rate)

        key = ("scoring settings", *self._formula_for(targets), self._later_rate)
        return targets.derived(key, np.asarray(model_intercept).tolist(), build)

    def _typical_scales(self, targets: Targets) -> list[TypicalScale]:
        def build() -> list[TypicalScale]:
            try:
                best = FormulaObjective.intercept(self, targets)
            except NoMinimum:
                return [TypicalScale()] * self.outputs
            return typical_scales(self._rows(np.tile(best, (targets.num_rows, 1)), targets))

        return targets.derived(("typical scales", *self._formula_for(targets)), None, build)

    def _rows(self, margin: Array, targets: Targets, threads: int = 1) -> Rows:
        formula, constants = self._formula_for(targets)
        table = np.reshape(margin, (targets.num_rows, self.outputs))
        return Rows(formula, constants, as_floats(table), targets, threads)

    def _formula_for(self, targets: Targets) -> tuple[Formula, Constants]:
        if targets.num_columns != self.label_columns:
            raise DataError(
                f"{type(self).__name__} takes {self.label_columns} label_columns, "
                f"but the labels have shape {targets.label.shape}."
            )
        formula, constants = self.traced()
        with self._named_in_errors():
            _ = formula.loss, formula.derivatives  # Generate now, so that errors name it.
        return formula, constants

    def _named_in_errors(self) -> AbstractContextManager[None]:
        return blaming(f"objective {type(self).__name__}")


def _labels_differ(targets: Targets) -> bool:
    label = targets.label if targets.weight is None else targets.label[targets.weight > 0]
    depth, top = targets.shard.maximum([it.max(initial=-np.inf) for it in (-label, label)])
    return bool(-depth != top)


def _is_hashable(objective: FormulaObjective) -> bool:
    """Whether it is hashed by its values, so that its traced formula can be cached by equality."""
    try:
        return hash(objective) != object.__hash__(objective)
    except TypeError:
        return False


_cached_trace = functools.lru_cache(256)(trace)
_for_arrays = functools.lru_cache(64)(lambda source: define(source, FOR_ARRAYS))
