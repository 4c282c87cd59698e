"""scikit-learn's protocol, for estimators that take any further parameter as a keyword."""

import abc
import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn import base, exceptions
from sklearn.utils import Tags

from graftboost.core.base import errors
from graftboost.core.base.arrays import Array

_PICKLE_VERSION = 1
_LIVE = ("n_jobs", "nthread", "device", "verbosity", "eval_metric", "ndcg_exp_gain")
_SEEDS = np.iinfo(np.int32).max


class NotFittedError(errors.NotFittedError, exceptions.NotFittedError):  # type: ignore[misc]
    """Both graftboost's error and scikit-learn's, an AttributeError, so `hasattr` is False."""


class Estimator(base.BaseEstimator, abc.ABC):  # type: ignore[misc]
    """Named parameters are attributes. Any others are in `kwargs`, if there are any.

    The named ones are those of every constructor that a class inherits, so a subclass declares
    only its own and hands `**kwargs` on.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the named parameters, and any others that were set. `deep` adds theirs."""
        return {**super().get_params(deep), **self._other_params()}

    def set_params(self, **params: Any) -> Self:
        """Set `params`, named or not, for the next `fit`, which checks them.

        Threads, device, verbosity and metrics change for a fitted model too.
        """
        if (live := live_among(params)) and self.__sklearn_is_fitted__():
            self._reconfigure(live)
        named = self._get_param_names()
        others = {key: params.pop(key) for key in list(params) if key.split("__")[0] not in named}
        super().set_params(**params)
        if others:
            self.kwargs = {**self._other_params(), **others}
        return self

    @abc.abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "attributes": dict(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise errors.ModelFileError(
                f"Estimator pickle version {state['version']} needs a newer graftboost."
            )
        # A parameter that is newer than the pickle has its default.
        self.__dict__.update({**(named := self._defaults()), **state["attributes"]})
        others = self._other_params()  # Some may have got a name of their own since.
        self.__dict__.update({name: others.pop(name) for name in named.keys() & others.keys()})
        self.__dict__.pop("kwargs", None)
        self._keep({"kwargs": others})

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {
            name: argument.default
            for kind in reversed(cls.__mro__)
            if issubclass(kind, Estimator) and "__init__" in vars(kind)
            for name, argument in list(inspect.signature(kind.__init__).parameters.items())[1:]
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        }

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(cls._defaults())

    @abc.abstractmethod
    def _reconfigure(self, params: dict[str, Any]) -> None:
        """Pass parameters on to the fitted model."""

    def _keep(self, arguments: Mapping[str, Any]) -> None:
        """Store a constructor's `locals()`, so that its signature is the one list of parameters."""
        for name, value in arguments.items():
            if name != "self" and (name != "kwargs" or value):
                setattr(self, name, value)

    def _other_params(self) -> dict[str, Any]:
        return dict(vars(self).get("kwargs", {}))

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit, or load a model."
            )


def live_among(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that matter to a model after its training."""
    return {name: params[name] for name in _LIVE if name in params}


def seed_from(random_state: Any) -> Any:
    """Draw a seed from a generator. Anything else is left for the Learner to check."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEEDS))
    return random_state


def shares(scores: Array) -> Array:
    """Scale importances to a sum of 1, unless their sum is zero."""
    total = scores.sum()
    return scores / total if total else scores
