"""Reading an objective's formula, by calling its methods with symbols."""

import copy
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import sympy

from graftboost.core.base.parameters import fields_of
from graftboost.objectives.elementwise import Constants
from graftboost.objectives.formula.rewriting import Expression
from graftboost.objectives.formula.source import Formula
from graftboost.plugins.errors import PluginError

_ADVICE = (
    "Margins, labels and float parameters are SymPy symbols here: use the functions of "
    "graftboost.formula in place of NumPy's, and `where` with `Eq` or `<` for `if` and `==`."
)

# By class, and then by what was traced. Compiled loops are kept by Formula, so these are shared.
_formulas: "weakref.WeakKeyDictionary[type, dict[Any, Formula]]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()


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
    formula = Formula(
        margins=margins,
        labels=labels,
        constants=tuple(values),
        written_loss=loss[0],
        written_prediction=prediction,
    )
    with _lock:
        known = _formulas.setdefault(type(objective), {})
        formula = known.setdefault((margins, labels, len(values), loss, prediction), formula)
    return formula, tuple(values.values())


def _with_symbols(component: Any, values: dict[Expression, float]) -> Any:
    def symbol_for(value: float) -> Expression:
        values[symbol := sympy.Symbol(f"constant{len(values)}", real=True)] = float(value)
        return symbol

    twin = copy.copy(component)
    for field in fields_of(type(component)):
        value = getattr(component, field.name)
        if field.is_group:
            value = _with_symbols(value, values)
        elif field.type == tuple[float, ...]:
            value = tuple(map(symbol_for, value))
        elif value is not None and field.type in (float, float | None):
            value = symbol_for(value)
        object.__setattr__(twin, field.name, value)
    return twin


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
    margin = tuple(sympy.Float(0.3 + 0.1 * place) for place in range(len(margins)))
    for number in map(sympy.Integer, (0, 1)):
        point = {**values, **dict(zip(margins, margin, strict=True))}
        try:
            direct = float(_call(objective.loss, margin, (number,) * len(labels))[0])
            traced = float(loss.subs({**point, **dict.fromkeys(labels, number)}))
        except (TypeError, ValueError, ZeroDivisionError):
            continue  # The loss is not defined for this label.
        if math.isfinite(direct + traced) and not math.isclose(direct, traced, abs_tol=1e-9):
            raise PluginError(f"Its loss() branches on a value. {_ADVICE}")
