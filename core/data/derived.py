"""The one cache of values that are computed from data, such as bins or sorted labels."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class HasDerived:
    """Gives Dataset, Targets and Features their `derived` method.

    Cached values are freed with the object. Copies and pickles start with an empty cache, since a
    copy is usually about to be changed and a value may live on a GPU.
    """

    def derived(self, name: Hashable, settings: object, build: Callable[[], Value]) -> Value:
        """Return the value cached under `name`, calling `build` if there is none yet.

        `settings` is whatever else the value depends on. Other settings replace the value, so
        each name holds one. A value should not refer to this object: the reference cycle would
        keep the data in memory until the garbage collector runs.
        """
        cache = self.__dict__.get("_derived") or self._cache()
        kept = cache.get(name)
        if kept is None or not (kept[0] is settings or kept[0] == settings):
            kept = cache[name] = (settings, build())
        value: Value = kept[1]
        return value

    def share_derived(self, name: Hashable, source: "HasDerived") -> None:
        """Take the value that `source` has cached under `name`, if any. It must hold here too."""
        if (kept := source._cache().get(name)) is not None:
            self._cache()[name] = kept

    def _cache(self) -> dict[Hashable, tuple[object, Any]]:
        # Through vars(), so that frozen classes can cache and subclasses need no __init__ call.
        cache: dict[Hashable, tuple[object, Any]] = vars(self).setdefault("_derived", {})
        return cache

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}
