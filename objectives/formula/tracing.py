"""Reading an objective's formula, by calling its methods with symbols."""

import collections
import contextlib
import copy
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import sympy

from graftboost import PluginError
from graftboost.kernels import Constants
from graftboost.objectives.formula.rewriting import Expression
from graftboost.objectives.formula.source import Formula

_ADVICE = (
    "Margins, labels and fields are SymPy symbols here: use the functions of graftboost.formula "
    "in place of NumPy's, and `where` with `Eq` or `<` in place of `if`, `==` and `in`."
)
_LIBRARIES = frozenset({"sympy", "mpmath", *sys.stdlib_module_names})
_watching = threading.RLock()


def trace(objective: Any) -> tuple[Formula, Constants]:
    """Return the formula, and the values of its constants.

    Float parameters are symbols, so that all their values share the compiled code. A formula that
    needs them as numbers, as in `if self.power == 1`, is traced again with their values.
    """
    values: dict[Expression, float] = {}
    symbolic = _with_symbols(objective, values)
    if values:
        with contextlib.suppress(PluginError):
            return _formula_of(symbolic, tuple(values)), tuple(values.values())
    return _formula_of(objective, ()), ()


def _formula_of(objective: Any, constants: tuple[Expression, ...]) -> Formula:
    outputs = objective.outputs
    owner: Any = type(objective)
    margins = sympy.symbols(f"margin:{outputs}", real=True)
    labels = sympy.symbols(f"label:{objective.label_columns}", real=True)
    margin = _named(margins, objective.output_names)
    fields: dict[str, Expression] = {}

    def fields_for(method: Callable[..., Any], after: int) -> dict[str, Expression]:
        """Return a symbol for each further argument that has no default."""
        names = [
            own.name
            for own in list(inspect.signature(method).parameters.values())[after:]
            if own.default is own.empty and own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
        ]
        for name in names:
            fields.setdefault(name, sympy.Symbol(f"field{len(fields)}", real=True))
        return {name: fields[name] for name in names}

    label = labels[0] if len(labels) == 1 else labels
    loss = _call(objective.loss, margin, label, **fields_for(objective.loss, 2))
    if len(loss) != 1:
        raise PluginError(f"The loss must be one expression, not {len(loss)}.")
    prediction = _call(objective.prediction, margin)
    fisher = _call(objective.fisher, margin, **fields_for(objective.fisher, 1))
    inputs = (margins, (*labels, *fields.values()), tuple(fields), constants)
    return _shared_formula(owner, *inputs, loss[0], prediction, _square(fisher, outputs))


@functools.lru_cache(256)
def _shared_formula(owner: type, *fields: Any) -> Formula:
    """Return one Formula for all equal traces of a class, so that they share compiled loops."""
    return Formula(*fields)


def _named(margins: tuple[Expression, ...], names: tuple[str, ...]) -> Any:
    """Return the `margin` of a formula: one symbol or a tuple, with the names as attributes."""
    if len(names) != len(margins):
        return margins[0] if len(margins) == 1 else margins
    if len(margins) > 1:
        return collections.namedtuple("Margins", names, rename=True)(*margins)
    if hasattr(margins[0], names[0]):  # SymPy needs its own attributes.
        return margins[0]
    return type("Margin", (_NamedMargin,), {names[0]: margins[0]})(margins[0].name, real=True)


class _NamedMargin(sympy.Symbol):  # type: ignore[misc]
    """Stands for a single margin while it is traced, as a plain symbol cannot take attributes."""


def _square(fisher: tuple[Any, ...], outputs: int) -> tuple[tuple[Expression, ...], ...]:
    """Return the rows of a matrix that was given as its rows or as its diagonal."""
    rows = tuple(
        row if isinstance(row, tuple) else tuple(row * int(i == j) for j in range(outputs))
        for i, row in enumerate(fisher)
    )
    if rows and {len(rows), *map(len, rows)} != {outputs}:
        raise PluginError(
            f"Its fisher() must return {outputs} expressions, or as many rows of them."
        )
    if rows != tuple(zip(*rows, strict=True)):
        raise PluginError("Its fisher() must be symmetric, with one expression on both sides.")
    return rows


def _with_symbols(component: Any, values: dict[Expression, float]) -> Any:
    def symbol_for(value: float) -> Expression:
        values[symbol := sympy.Symbol(f"constant{len(values)}", real=True)] = float(value)
        return symbol

    symbolic, kind = copy.copy(component), type(component)
    for field in attrs.fields(attrs.resolve_types(kind)) if attrs.has(kind) else ():
        value = getattr(component, field.name)
        if isinstance(field.type, type) and attrs.has(field.type):
            value = _with_symbols(value, values)
        elif field.type == tuple[float, ...]:
            value = tuple(map(symbol_for, value))
        elif value is not None and field.type in (float, float | None):
            value = symbol_for(value)
        object.__setattr__(symbolic, field.name, value)
    return symbolic


def _call(method: Callable[..., Any], /, *symbols: Any, **fields: Expression) -> tuple[Any, ...]:
    """Return a method's results as a tuple of expressions, or of tuples of them."""
    try:
        with _noting_branches() as places:
            result = method(*symbols, **fields)
        result = _as_expressions(result)
    except (TypeError, sympy.SympifyError) as error:
        raise PluginError(f"Its formula failed: {error}. {_ADVICE}") from error
    if places:
        raise PluginError(f"Its {method.__name__}() branches on a value, {places[0]}. {_ADVICE}")
    return result if isinstance(result, tuple) else (result,)


def _as_expressions(result: Any) -> Any:
    if isinstance(result, sympy.MatrixBase):
        result = result.tolist() if min(result.shape) > 1 else list(result)
    if isinstance(result, tuple | list):
        return tuple(map(_as_expressions, result))
    expression = sympy.sympify(result, strict=True) + 0
    named = expression.atoms(_NamedMargin)
    return expression.xreplace({it: sympy.Symbol(it.name, real=True) for it in named})


@contextlib.contextmanager
def _noting_branches() -> Iterator[list[str]]:
    """List the places where this thread's own code asks Python about a symbol's value.

    SymPy answers `label == 1`, `label in {1, 2}` and `bool(label)` from an expression's form, so a
    formula would silently take one branch for all rows. SymPy itself depends on those answers and
    offers no hook, so the methods are wrapped for the moment, and still give the same answers.
    """
    places: list[str] = []
    thread = threading.get_ident()

    def noting(method: Callable[..., Any]) -> Callable[..., Any]:
        def noted(expression: Expression, *others: Any) -> Any:
            caller = sys._getframe(1)
            if (
                caller.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
                and caller.f_code is not noted.__code__
                and threading.get_ident() == thread
                and expression.free_symbols
                and not any(other is None or isinstance(other, str) for other in others)
            ):
                places.append(f"in line {caller.f_lineno} of {caller.f_code.co_filename}")
            return method(expression, *others)

        return noted

    names = ("__eq__", "__ne__", "__hash__", "__bool__")
    kinds = (sympy.Expr, sympy.Symbol, sympy.logic.boolalg.BooleanFunction)
    with _watching, contextlib.ExitStack() as undo:
        for kind in kinds:
            for name in names:
                own = vars(kind).get(name)
                undo.callback(*((setattr, kind, name, own) if own else (delattr, kind, name)))
                setattr(kind, name, noting(getattr(kind, name, lambda _: True)))
        yield places
