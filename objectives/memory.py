"""Keeping what follows from the targets alone, which every round would otherwise compute again."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from graftboost.core.data.targets import Targets

Result = TypeVar("Result")


def once_per_targets(compute: Callable[[Targets], Result]) -> Callable[[Targets], Result]:
    """Remember a function's result for as long as its argument lives."""
    results: weakref.WeakKeyDictionary[Targets, Result] = weakref.WeakKeyDictionary()

    @functools.wraps(compute)
    def remembered(targets: Targets) -> Result:
        if targets not in results:
            results[targets] = compute(targets)
        return results[targets]

    return remembered
