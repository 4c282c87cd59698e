"""A formula as the source of plain Python functions of one row."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from graftboost.objectives.formula.rewriting import Expression, stabilised
from graftboost.plugins.errors import PluginError

# All that a generated function may call. It uses nothing else but arithmetic and comparisons.
FUNCTION_NAMES = (
    *("exp", "log", "sqrt", "power", "sigmoid", "softplus", "absolute", "sign", "maximum", "where"),
    *("sin", "cos", "atan", "erf", "erfc", "loggamma", "digamma", "trigamma"),
)


@attrs.frozen(eq=False)
class Formula:
    """A loss and a prediction in symbols, and the sources that follow from them.

    Each source defines one function, named as the property is. Its arguments are a row's margins,
    then its labels, then the parameters' values, all float64, and it returns a tuple.
    """

    margins: tuple[Expression, ...]
    labels: tuple[Expression, ...]
    constants: tuple[Expression, ...]
    written_loss: Expression
    written_prediction: tuple[Expression, ...]

    @functools.cached_property
    def loss(self) -> str:
        return self._source("loss", [self._stable(self.written_loss)], self.labels)

    @functools.cached_property
    def derivatives(self) -> str:
        """It returns the first output's gradient and hessian, then the second's, and so on."""
        terms = [term for pair in self._pairs for term in pair]
        return self._source("derivatives", terms, self.labels)

    @functools.cached_property
    def prediction(self) -> str:
        """It takes no labels."""
        return self._source("prediction", list(map(self._stable, self.written_prediction)), ())

    @functools.cached_property
    def has_fixed_curvature(self) -> tuple[bool, ...]:
        """For each output, whether the hessian is the same at all margins."""
        return tuple(not hessian.has(*self.margins) for _, hessian in self._pairs)

    @functools.cached_property
    def _pairs(self) -> list[tuple[Expression, Expression]]:
        loss = self._stable(self.written_loss)
        return [(loss.diff(margin), loss.diff(margin).diff(margin)) for margin in self.margins]

    def _stable(self, expression: Expression) -> Expression:
        return stabilised(expression, frozenset(self.margins))

    def _source(self, name: str, results: list[Expression], labels: Sequence[Expression]) -> str:
        arguments = (*self.margins, *labels, *self.constants)
        if unknown := sympy.Tuple(*results).free_symbols - set(arguments):
            raise PluginError(f"The formula has a symbol of its own, {min(map(str, unknown))}.")
        steps, results = sympy.cse(results, sympy.numbered_symbols("step"))
        show = _Printer().doprint
        lines = [f"def {name}({', '.join(map(str, arguments))}):"]
        lines += [f"{symbol} = {show(value)}" for symbol, value in steps]
        lines += [f"return ({', '.join(map(show, results))},)"]
        return "\n    ".join(lines) + "\n"


def define(source: str, functions: Mapping[str, Any]) -> Callable[..., Any]:
    """Return the one function that a source defines, calling the given functions by name."""
    defined: dict[str, Callable[..., Any]] = {}
    exec(source, {"__name__": __name__, **functions}, defined)
    (function,) = defined.values()
    return function


class _Printer(StrPrinter):  # type: ignore[misc]
    """Writes what is valid for NumPy's arrays and for a compiler's scalars alike."""

    def _print(self, node: Expression, **_: Any) -> str:
        if node.is_Symbol:
            return str(node.name)
        if isinstance(node, sympy.Expr) and node.is_Atom:
            if not (node.is_real and node.is_finite):
                raise PluginError(f"The formula holds {node}, which is no finite real number.")
            return repr(float(node))
        if node.is_Add or node.is_Mul:
            return str(super()._print(node))
        if node.is_Pow:
            return self._power(*node.args)
        if node.is_Relational:
            return f"({self._print(node.lhs)} {node.rel_op} {self._print(node.rhs)})"
        if node.func in (sympy.And, sympy.Or):
            operator = " & " if node.func is sympy.And else " | "
            return f"({operator.join(map(self._print, node.args))})"
        if node.func is sympy.Piecewise:
            return self._cases(node.args)
        if node.func is sympy.polygamma and node.args[0] in (0, 1):
            return f"{('digamma', 'trigamma')[node.args[0]]}({self._print(node.args[1])})"
        if node.func.__name__ not in FUNCTION_NAMES:
            raise PluginError(f"A formula cannot use {node.func.__name__}, as in {node}.")
        return f"{node.func.__name__}({', '.join(map(self._print, node.args))})"

    def _power(self, base: Expression, exponent: Expression) -> str:
        if not (2 * exponent).is_Integer:
            return f"power({self._print(base)}, {self._print(exponent)})"
        if exponent < 0:
            return f"(1.0/{self._power(base, -exponent)})"
        if exponent.is_Integer:
            shown = f"{self.parenthesize(base, PRECEDENCE['Pow'])}**{exponent}"
        else:
            shown = f"sqrt({self._print(base)})**{2 * exponent}"
        return shown.removesuffix("**1")

    def _cases(self, cases: Sequence[Expression]) -> str:
        if not cases:
            raise PluginError("The last condition of a Piecewise must be True.")
        value, condition = cases[0]
        if condition is sympy.true:
            return self._print(value)
        return f"where({self._print(condition)}, {self._print(value)}, {self._cases(cases[1:])})"
