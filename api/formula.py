"""Objectives of which only the loss is written. Formulas may use SymPy's own functions too."""

from typing import Any

try:
    import sympy
except ImportError as error:
    raise ImportError(
        'graftboost.formula needs SymPy, from the extra "formula": pip install ".[formula]"'
    ) from error

from sympy import Abs, Eq, Max, Min, Piecewise, digamma, exp, log, loggamma, pi, sqrt, trigamma

from graftboost.core.learner.pickling import use_public_paths
from graftboost.objectives.formula.distribution import DistributionObjective
from graftboost.objectives.formula.objective import FormulaObjective

__all__ = [
    "Abs",
    "DistributionObjective",
    "Eq",
    "FormulaObjective",
    "Max",
    "Min",
    "Piecewise",
    "digamma",
    "exp",
    "log",
    "log_sigmoid",
    "loggamma",
    "logsumexp",
    "pi",
    "sigmoid",
    "softplus",
    "sqrt",
    "trigamma",
    "where",
]

# These are written as in a textbook. Their stable forms are put in when a formula is compiled.


def sigmoid(value: Any) -> Any:
    """Return 1 / (1 + exp(-`value`))."""
    return 1 / (1 + exp(-value))


def softplus(value: Any) -> Any:
    """Return log(1 + exp(`value`))."""
    return log(1 + exp(value))


def log_sigmoid(value: Any) -> Any:
    """Return log(sigmoid(`value`))."""
    return -softplus(-value)


def logsumexp(*values: Any) -> Any:
    """Return the logarithm of the sum of the exponentials of `values`."""
    return log(sympy.Add(*map(exp, values)))


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose `if_true` or `if_false` by a `condition`: `margin < label`, say, or `Eq(y, 1)`."""
    return Piecewise((if_true, condition), (if_false, True))


use_public_paths(__name__)
