"""Reading an objective's formula, by calling its methods with symbols."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import sympy

from graftboost.core.base.parameters import fields_of
from graftboost.objectives.formula.rewriting import Expression
from graftboost.objectives.formula.source import Formula
from graftboost.objectives.loops import (
    Constants,
)
from graftboost.plugins.errors import PluginError

_ADVICE = (
    "Margins, labels and float parameters are SymPy symbols here: use the functions of "
    "graftboost.formula in place of NumPy's, and `where` with `Eq` or `<` for `if` and `==`."
)


def trace(objective: Any) -> tuple[Formula, Constants]:
    """Return the formula, in which float parameters are symbols, and their values."""
    values: dict[Expression, float] = {}
    symbolic = _with_symbols(objective, values)
    margins = sympy.symbols(f"margin:{objective.outputs}", real=True)
    labels = sympy.symbols(f"label:{objective.label_columns}", real=True)
    loss, prediction = _call(symbolic.loss, margins, labels), _call(symbolic.prediction, margins)
    if len(loss) != 1:
        raise PluginError(f"The loss must be one expression, not {len(loss)}.")
    _refuse_branching(objective, loss[0], margins, labels, values)
    owner: type = type(objective)
    formula = _shared_formula(owner, margins, labels, tuple(values), loss[0], prediction)
    return formula, tuple(values.values())


@functools.lru_cache(256)
def _shared_formula(owner: type, *fields: Any) -> Formula:
    """Return one Formula for all equal traces of a class, so that they share compiled loops."""
    return Formula(*fields)


def _with_symbols(component: Any, values: dict[Expression, float]) -> Any:
    def symbol_for(value: float) -> Expression:
        values[symbol := sympy.Symbol(f"constant{len(values)}", real=True)] = float(value)
        return symbol

    symbolic = copy.copy(component)
    for field in fields_of(type(component)):
        value = getattr(component, field.name)
        if field.is_group:
            value = _with_symbols(value, values)
        elif field.type == tuple[float, ...]:
            value = tuple(map(symbol_for, value))
        elif value is not None and field.type in (float, float | None):
            value = symbol_for(value)
        object.__setattr__(symbolic, field.name, value)
    return symbolic


def _call(method: Callable[..., Any], *groups: tuple[Expression, ...]) -> tuple[Expression, ...]:
    """Pass a lone symbol as itself, and several as a tuple."""
    try:
        result = method(*(group[0] if len(group) == 1 else group for group in groups))
        results = result if isinstance(result, tuple | list) else [result]
        return tuple(sympy.sympify(item, strict=True) + 0 for item in results)
    except (TypeError, sympy.SympifyError) as error:
        raise PluginError(f"Its formula failed: {error}. {_ADVICE}") from error


def _refuse_branching(
    objective: Any,
    loss: Expression,
    margins: tuple[Expression, ...],
    labels: tuple[Expression, ...],
    values: dict[Expression, float],
) -> None:
    """`label == 1` is plain False for a symbol, so compare with the loss of real numbers."""
    margin = tuple(sympy.Float(0.3 + 0.1 * index) for index in range(len(margins)))
    for number in map(sympy.Integer, (0, 1)):
        point = {**values, **dict(zip(margins, margin, strict=True))}
        try:
            direct = float(_call(objective.loss, margin, (number,) * len(labels))[0])
            traced = float(loss.subs({**point, **dict.fromkeys(labels, number)}))
        except (TypeError, ValueError, ZeroDivisionError):
            continue  # The loss is not defined for this label.
        if math.isfinite(direct + traced) and not math.isclose(direct, traced, abs_tol=1e-9):
            raise PluginError(f"Its loss() branches on a value. {_ADVICE}")
