"""The contract of a format of model files."""

from collections.abc import Collection
from typing import ClassVar

from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.model.view import ModelView


class ModelFormat:
    """Turns a model into bytes, or bytes into a model, or both. It is built without arguments."""

    # The endings of file names for which `Learner.save` chooses this format.
    suffixes: ClassVar[tuple[str, ...]] = ()

    # The `ModelView.traits` that `write` can express. A model with any other is refused, by the
    # trait's name. None is for a format that keeps all, as one that wraps a built-in format does.
    supports: ClassVar[Collection[str] | None] = None

    # True for a format without a signature, which is asked only after the others have declined.
    is_last_resort: ClassVar[bool] = False

    def recognises(self, content: bytes) -> bool:
        """Whether a file, whole or damaged, looks like one of this format. It is never empty."""
        return False

    def read(self, content: bytes) -> ModelView:
        """Return the model, or raise a ModelFileError that says what is wrong with the file."""
        raise ModelFileError(f"The format {type(self).__name__} can only be written.")

    def write(self, model: ModelView) -> bytes:
        """Return the content of a file, or raise a ModelFileError that says what it cannot hold."""
        raise ParameterError(f"The format {type(self).__name__} can only be read.")

    def pieces(self, model: ModelView) -> list[bytes]:
        """Return the content as buffers to write one after another, if that saves a copy."""
        return [self.write(model)]
