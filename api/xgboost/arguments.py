"""Keyword-only arguments, which programs for older releases of XGBoost pass by position."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from graftboost.core.base.errors import warn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def keywords_preferred(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let keyword-only arguments come by position too, with a FutureWarning, as XGBoost does."""
    declared = inspect.signature(method).parameters.values()
    places = sum(argument.kind is argument.POSITIONAL_OR_KEYWORD for argument in declared)
    keywords = [argument.name for argument in declared if argument.kind is argument.KEYWORD_ONLY]

    @functools.wraps(method)
    def lenient(*args: Any, **kwargs: Any) -> Result:
        if not places < len(args) <= places + len(keywords):
            return method(*args, **kwargs)
        named = dict(zip(keywords, args[places:], strict=False))
        warn(f"Pass `{', '.join(named)}` as keyword args.", FutureWarning)
        return method(*args[:places], **named, **kwargs)

    return lenient
