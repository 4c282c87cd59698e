"""Letting NumPy do a kernel's first small jobs, which are then done long before it could compile.

NumPy is the slower in the long run, so it has a budget of work. Once that is spent, or a job comes
that does not suit NumPy, the kernel is compiled and used for good. What has been spent is noted in
the kernel's disk cache, so all processes share one budget, and a warm one never uses NumPy.

The NumPy code must give the kernel's results bit for bit: no result may depend on the cache.
"""

import math
import os
from collections.abc import Callable
from typing import Any

from graftboost.core.compute.jit import disk_cache_of

ALWAYS_COMPILE = "GRAFTBOOST_ALWAYS_COMPILE"
# A process takes the budget a part at a time, so that it seldom writes to the disk.
_PARTS = 16


class StandIn:
    """Decides whether NumPy or a kernel does a job. `budget` is in the caller's units of work."""

    def __init__(self, kernel: Callable[..., Any], budget: int) -> None:
        self._cache, self._part = disk_cache_of(kernel), budget / _PARTS
        self._parts_taken = 0  # By all processes, as far as this one knows
        self._credit = 0.0  # What is left of this process's parts

    @property
    def is_spent(self) -> bool:
        """Whether the kernel does all jobs from now on."""
        return self._parts_taken > _PARTS

    def takes(self, suits_numpy: Callable[[], bool]) -> bool:
        """Return whether NumPy is to do a job. If so, `charge` for it; else use the kernel."""
        if self.is_spent:
            return False
        if os.environ.get(ALWAYS_COMPILE, "0") not in ("", "0") or not suits_numpy():
            self._take_parts(_PARTS + 1)
        elif self._credit <= 0:
            self._take_parts(1 + math.floor(-self._credit / self._part))
        return not self.is_spent

    def charge(self, work: int) -> None:
        self._credit -= work

    def _take_parts(self, count: int) -> None:
        notes = self._cache.read_notes() if self._cache else []
        before = max([self._parts_taken, *map(int, notes)])
        self._parts_taken = before + count
        self._credit += count * self._part
        if self._cache and before <= _PARTS:
            self._cache.write_note(b"%d" % self._parts_taken)
