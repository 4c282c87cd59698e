"""The contract of a format of model files."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.model.snapshot import Snapshot

# The attribute in which XGBoost's estimators describe themselves as JSON, and a key that ours add.
ESTIMATOR_MARK, ENDS_AT_BEST = "scikit_learn", "ends_at_best"


@attrs.frozen(eq=False, kw_only=True)
class Summary:
    """What a writer needs to know of the components, to tell if other libraries support them.

    The names are the registered ones; a class that is not registered has None.
    """

    booster: str | None = None
    objective: str | None = None
    objective_params: Mapping[str, Any] = attrs.Factory(dict)
    predicts_margins: bool = False


@attrs.frozen(eq=False, kw_only=True)
class SavedModel:
    """All that a file says of a model, as plain values: reading one builds no component.

    `params` are for `Learner.create`, in values that JSON can hold. `providers` has the
    distribution of each plugin that they name, by kind and name. `hints` are another library's
    training parameters, of which those that apply are used. `attributes` are the user's own.
    `ends_at_best` says that the writer predicted with the rounds up to the attribute
    `best_iteration`, as XGBoost's estimators do. Readers leave `summary` out.
    """

    snapshot: Snapshot
    params: Mapping[str, Any]
    attributes: Mapping[str, str] = attrs.Factory(dict)
    providers: Mapping[str, Mapping[str, str]] = attrs.Factory(dict)
    hints: Mapping[str, Any] = attrs.Factory(dict)
    ends_at_best: bool = False
    summary: Summary = Summary()


class ModelFormat(abc.ABC):
    """Turns bytes into a SavedModel, and perhaps back. It is built without arguments."""

    # The endings of file names for which `Learner.save` chooses this format.
    suffixes: ClassVar[tuple[str, ...]] = ()

    # True for a format without a signature, which is asked only after all others have declined.
    is_last_resort: ClassVar[bool] = False

    @abc.abstractmethod
    def recognises(self, content: bytes) -> bool:
        """Whether a file, whole or damaged, looks like one of this format. It is never empty."""

    @abc.abstractmethod
    def read(self, content: bytes) -> SavedModel:
        """Return the model, or raise a ModelFileError that says what is wrong with the file."""

    def write(self, model: SavedModel) -> bytes:
        """Return the content of a file."""
        raise ParameterError(f"The format {type(self).__name__} can only be read.")

    def pieces(self, model: SavedModel) -> list[bytes]:
        """Return the content as buffers to write one after another, if that saves a copy."""
        return [self.write(model)]
