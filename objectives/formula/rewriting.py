"""Rewriting a formula so that it and its derivatives are numerically stable at any margin.

`1 - 1 / (1 + exp(-m))` is zero from m = 37 on, and its logarithm infinite. Such terms become
sigmoids and softpluses, whose derivatives are products of sigmoids. Likewise `erfc(x)` is zero from
x = 27 on, so logarithms of normal tails, and of sums of exponentials, are taken term by term.
Functions with a corner become ones whose derivatives ignore the corner.
"""

import functools
from collections.abc import Callable
from typing import Any

import sympy

Expression = Any


def _function(name: str, partial: Callable[..., Expression], **facts: bool) -> Any:
    """Declare a SymPy function by its partial derivative, `partial(argument index, *arguments)`."""

    def fdiff(self: Expression, argindex: int = 1) -> Expression:
        return sympy.sympify(partial(argindex - 1, *self.args))

    return type(name, (sympy.Function,), {"fdiff": fdiff, "is_real": True, **facts})


def _power_partial(index: int, base: Expression, exponent: Expression) -> Expression:
    if index == 0:  # Not SymPy's exponent * power / base, which is NaN where the base is zero.
        return exponent * _power(base, exponent - 1)
    return _power(base, exponent) * sympy.log(base)


_sigmoid: Any = _function("sigmoid", lambda _, x: _sigmoid(x) * _sigmoid(-x), is_positive=True)
_softplus = _function("softplus", lambda _, x: _sigmoid(x), is_positive=True)
_sign = _function("sign", lambda _, x: 0)
_absolute = _function("absolute", lambda _, x: _sign(x))
_maximum = _function("maximum", lambda index, *x: (1 + _sign(x[index] - x[1 - index])) / 2)
_power = _function("power", _power_partial)
_expm1 = _function("expm1", lambda _, x: sympy.exp(x))
# maths.py says what these compute.
_tail = _function("tail", lambda _, x: -sympy.exp(-(x**2)) / sympy.sqrt(sympy.pi), is_positive=True)
_log_tail = _function("log_tail", lambda _, x: -_hazard(x))
_log_hazard_slope = sympy.Function("log_hazard_slope", real=True)
_hazard: Any = _function("hazard", lambda _, x: _hazard(x) * _log_hazard_slope(x))
_exponent_in_use = _function("exponent_in_use", lambda *_: 0)
_exp_below: Any = _function("exp_below", lambda index, *x: 0 if index else _exp_below(*x))

_PLAINER: dict[Any, Callable[..., Expression]] = {
    sympy.Abs: _absolute,
    sympy.sign: _sign,
    sympy.Heaviside: lambda x, at_zero: sympy.Piecewise((1, x > 0), (0, x < 0), (at_zero, True)),
    sympy.Max: lambda *terms: functools.reduce(_maximum, terms),
    sympy.Min: lambda *terms: -functools.reduce(_maximum, [-term for term in terms]),
    sympy.cosh: lambda x: sympy.exp(x) / (2 * _sigmoid(2 * x)),
    sympy.sinh: lambda x: (sympy.exp(x) - sympy.exp(-x)) / 2,
    sympy.tanh: lambda x: _sigmoid(2 * x) - _sigmoid(-2 * x),
    sympy.erf: lambda x: 1 - 2 * _tail(x),
    sympy.erfc: lambda x: 2 * _tail(x),
    sympy.gamma: lambda x: sympy.exp(sympy.loggamma(x)),
    sympy.re: lambda x: x,
    sympy.im: lambda x: sympy.S.Zero,
}


def stabilised(expression: Expression, margins: frozenset[Expression]) -> Expression:
    """Return an equal expression that is safe to differentiate and to evaluate."""

    def rewrite(node: Expression) -> Expression:
        if node.func in _PLAINER:
            return _PLAINER[node.func](*node.args)
        if node.is_Add:
            return _without_cancellation(_sum_as_product(node), margins)
        if node.is_Mul:
            return _absorbing_exponentials(node)
        if node.func is sympy.log:
            return _logarithm(node.args[0])
        if node.is_Pow and not (node.exp.is_Integer or (2 * node.exp).is_Integer):
            if node.base.is_positive:
                return sympy.exp(node.exp * _logarithm(node.base))
            return _power(*node.args)
        return node

    return sympy.bottom_up(expression, rewrite)


def _sum_as_product(total: Expression) -> Expression:
    """Write a sum of exponentials and positive numbers as one exponential over sigmoids."""
    terms = sorted(total.args, key=sympy.default_sort_key)
    for term in terms:
        factor, rest = term.as_coeff_Mul()
        if not (factor > 0 and (rest == 1 or rest.func is sympy.exp)):
            return total
    product = terms[0]
    for term in terms[1:]:
        product /= _sigmoid(_logarithm(product) - _logarithm(term))
    return product


def _without_cancellation(total: Expression, margins: frozenset[Expression]) -> Expression:
    """Write a + b * f(x) as (a + b) * f(x) + a * f(-x), where f is a sigmoid or a normal tail."""
    found = sorted(total.atoms(_sigmoid, _tail), key=sympy.default_sort_key)
    if not (total.is_Add and found):
        return total
    sides = (found[0], found[0].func(-found[0].args[0]))
    marks = sympy.symbols("_:2", cls=sympy.Dummy)
    marked = total.xreplace(dict(zip(sides, marks, strict=True)))
    if marked.has(*margins) or any(marked.diff(mark).has(*marks) for mark in marks):
        return total
    return sum(
        marked.xreplace({mark: sympy.Integer(mark is own) for mark in marks}) * side
        for own, side in zip(marks, sides, strict=True)
    )


def _absorbing_exponentials(product: Expression) -> Expression:
    """Write exp(x) * sigmoid(-x) as sigmoid(x)."""
    for factor in product.args:
        if factor.func is sympy.exp and _sigmoid(-factor.args[0]) in product.args:
            return product / factor / _sigmoid(-factor.args[0]) * _sigmoid(factor.args[0])
    return product


def _logarithm(value: Expression) -> Expression:
    if value.func is _sigmoid:
        return -_softplus(-value.args[0])
    if value.func is _tail:
        return _log_tail(value.args[0])
    if value.func is sympy.exp:
        return value.args[0]
    if value.func is sympy.Piecewise:
        return sympy.Piecewise(*[(_logarithm(case), condition) for case, condition in value.args])
    if value.is_Pow and value.base.is_positive:
        return value.exp * _logarithm(value.base)
    if value.is_Mul and (positive := [factor for factor in value.args if factor.is_positive]):
        return sum(map(_logarithm, positive)) + _logarithm_of_rest(value / sympy.Mul(*positive))
    if value.is_Add and len((fewer := _with_one_side(value)).args) == 2 < len(value.args):
        return _logarithm(fewer)
    if value.is_Add and any(_split_term(term)[1] != 0 for term in value.args):
        return _logarithm_of_sum(value)
    return sympy.log(value)


def _with_one_side(total: Expression) -> Expression:
    """Write tail(-x) as 1 - tail(x), so that a difference of `erf`s becomes one of two tails."""
    mirrored = (it for it in total.atoms(_tail) if it.args[0].could_extract_minus_sign())
    return total.xreplace({it: 1 - _tail(-it.args[0]) for it in mirrored})


def _logarithm_of_rest(value: Expression) -> Expression:
    return sympy.log(value) if value.is_Mul else _logarithm(value)


def _split_term(term: Expression) -> tuple[Expression, Expression]:
    """Return c and x such that the term is c * exp(x), and x holds the factors that underflow."""
    fading = [factor for factor in sympy.Mul.make_args(term) if factor.func in (sympy.exp, _tail)]
    return term / sympy.Mul(*fading), sympy.Add(*map(_logarithm, fading))


def _logarithm_of_sum(total: Expression) -> Expression:
    terms = sorted(map(_split_term, total.args), key=lambda term: bool(term[0].is_negative))
    (factor, first), (other_factor, second) = terms[:2]
    if len(terms) == 2 and factor.is_positive and factor + other_factor == 0:
        difference = first + sympy.log(-_expm1(second - first))
        if first.func is second.func is _log_tail:  # Of two tails near 1, subtract the other sides.
            (low,), (high,) = first.args, second.args
            mirrored = _log_tail(-high) + sympy.log(-_expm1(_log_tail(-low) - _log_tail(-high)))
            difference = sympy.Piecewise((difference, low + high > 0), (mirrored, True))
        return _logarithm(factor) + difference
    # Any constant could be taken out of the sum, so `largest` has no derivative.
    largest = functools.reduce(_maximum, [_exponent_in_use(*term) for term in terms])
    return largest + sympy.log(sum(factor * _exp_below(x, largest) for factor, x in terms))
