"""A formula as the source of plain Python functions of one row."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from graftboost import PluginError
from graftboost.objectives.formula.maths import COMPILED
from graftboost.objectives.formula.rewriting import Expression, stabilised

_OUTLYING_SCORE = 20  # The size of a row's gradients, in their standard deviations


@attrs.frozen(eq=False)
class Formula:
    """A loss and what goes with it in symbols, and the sources that follow from them.

    Each source defines one function, named as the property is. Its arguments are a row's margins,
    then its labels, then the parameters' values, all float64, and it returns a tuple. The last of
    the `labels` stand for the row fields that `field_names` lists.
    """

    margins: tuple[Expression, ...]
    labels: tuple[Expression, ...]
    field_names: tuple[str, ...]
    constants: tuple[Expression, ...]
    written_loss: Expression
    written_prediction: tuple[Expression, ...]
    written_fisher: tuple[tuple[Expression, ...], ...]  # Its rows, or none

    @functools.cached_property
    def loss(self) -> str:
        return self._source("loss", [self._stable_loss], self.labels)

    @functools.cached_property
    def derivatives(self) -> str:
        """It returns the first output's gradient and hessian, then the second's, and so on."""
        terms = [term for pair in self._pairs for term in pair]
        return self._source("derivatives", terms, self.labels)

    @functools.cached_property
    def fisher(self) -> str:
        """It returns the Fisher matrix, row after row."""
        return self._source("fisher", list(self._fisher), self.labels)

    @functools.cached_property
    def scoring_steps(self) -> str:
        """It returns each output's `scoring_step`, whose last five arguments it takes as well."""
        step, terms, settings = sympy.Function("scoring_step"), [], []
        names = ("factor", "rate", "longest", "low", "high")
        for output, margin in enumerate(self.margins):
            settings += [sympy.Symbol(f"{name}{output}") for name in names]
            terms.append(step(*self._natural_terms(output), margin, *settings[-5:]))
        return self._source("scoring_steps", terms, self.labels, settings, are_tuples=True)

    @functools.cached_property
    def prediction(self) -> str:
        """It takes no labels."""
        return self._source("prediction", list(map(self._stable, self.written_prediction)), ())

    @functools.cached_property
    def is_location(self) -> tuple[bool, ...]:
        """For each output, whether it only shifts the distribution, and so may have any unit."""
        return tuple(
            margin in self.written_prediction and not self._fisher.has(margin)
            for margin in self.margins
        )

    @functools.cached_property
    def has_fixed_curvature(self) -> tuple[bool, ...]:
        """For each output, whether the hessian is the same at all margins."""
        return tuple(not hessian.has(*self.margins) for _, hessian in self._pairs)

    @functools.cached_property
    def _stable_loss(self) -> Expression:
        return self._stable(self.written_loss)

    @functools.cached_property
    def _gradient(self) -> list[Expression]:
        return [self._stable_loss.diff(margin) for margin in self.margins]

    @functools.cached_property
    def _pairs(self) -> list[tuple[Expression, Expression]]:
        slopes = zip(self._gradient, self.margins, strict=True)
        return [(slope, slope.diff(margin)) for slope, margin in slopes]

    @functools.cached_property
    def _fisher(self) -> Any:
        return sympy.Matrix(self.written_fisher).applyfunc(self._stable)

    def _natural_terms(self, output: int) -> tuple[Expression, Expression, Expression]:
        """Return an output's gradient, hessian and information, once the others are eliminated.

        The gradient over the information is then that output's part of the natural gradient.
        """
        fisher, others = self._fisher, [it for it in range(len(self.margins)) if it != output]
        if all(fisher[output, other] == 0 for other in others):
            return *self._pairs[output], fisher[output, output]
        shares = fisher[others, others].LUsolve(fisher[others, output], lambda term: term == 0)
        gradient = self._gradient[output] - shares.dot([self._gradient[it] for it in others])
        information = fisher[output, output] - shares.dot(fisher[others, output])
        natural = gradient, information, information
        if all(self.is_location):
            return natural
        # For an outlier, the Fisher matrix is far from the curvature, and its steps are cut short
        # one by one. Together they may then lead uphill, which its plain gradients never do.
        squares = sum(slope**2 / fisher[it, it] for it, slope in enumerate(self._gradient))
        plain = *self._pairs[output], fisher[output, output]
        gradient, hessian, information = (
            sympy.Piecewise((near, squares < _OUTLYING_SCORE**2), (far, True))
            for near, far in zip(natural, plain, strict=True)
        )
        return gradient, hessian, information

    def _stable(self, expression: Expression) -> Expression:
        return stabilised(expression, frozenset(self.margins))

    def _source(
        self,
        name: str,
        results: list[Expression],
        labels: Sequence[Expression],
        settings: Sequence[Expression] = (),
        are_tuples: bool = False,
    ) -> str:
        arguments = (*self.margins, *labels, *self.constants, *settings)
        if unknown := sympy.Tuple(*results).free_symbols - set(arguments):
            raise PluginError(f"The formula has a symbol of its own, {min(map(str, unknown))}.")
        steps, results = sympy.cse(results, sympy.numbered_symbols("step"))
        show = _Printer().doprint
        lines = [f"def {name}({', '.join(map(str, arguments))}):"]
        lines += [f"{symbol} = {show(value)}" for symbol, value in steps]
        shown = list(map(show, results))
        lines += [f"return {' + '.join(shown)}" if are_tuples else f"return ({', '.join(shown)},)"]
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
        if node.func.__name__ not in COMPILED:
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
