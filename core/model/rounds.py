"""Turning an `iteration_range`, an index or a slice into a checked range of rounds."""

import numbers
from typing import Any

from graftboost.core.base.errors import ParameterError


class RoundIndexError(ParameterError, IndexError):
    """The model has no such round."""


def rounds_in(iteration_range: Any, available: int) -> range:
    match iteration_range:
        case None:
            return range(available)
        case [numbers.Integral() as start, numbers.Integral() as stop]:
            rounds = range(int(start), int(stop) or available)
            if 0 <= rounds.start <= rounds.stop <= available:
                return rounds
    raise ParameterError(
        f"'iteration_range' must be (start, stop) within the model's {available} rounds; "
        f"got {iteration_range!r}."
    )


def rounds_at(index: int | slice, available: int) -> range:
    """Index as a list does, but refuse bounds past the end, which would silently lose rounds."""
    parts = (index.start, index.stop, index.step) if isinstance(index, slice) else (index,)
    if index is None or not all(
        part is None or isinstance(part, numbers.Integral) for part in parts
    ):
        raise RoundIndexError(f"Rounds are chosen by an integer or a slice of them; got {index!r}.")
    if not isinstance(index, slice):
        if not -available <= index < available:
            raise RoundIndexError(f"There is no round {index} in a model of {available} rounds.")
        return range(index % available, index % available + 1)
    bounds = [bound for bound in (index.start, index.stop) if bound is not None]
    if any(abs(bound) > available for bound in bounds) or (index.step or 1) < 0 or index.step == 0:
        raise RoundIndexError(f"{index} must go forward within the model's {available} rounds.")
    return range(available)[index]
