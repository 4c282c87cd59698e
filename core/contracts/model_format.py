"""The contract of a format of model files."""

from collections.abc import Collection
from typing import ClassVar

from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.model.view import ModelView


class ModelFormat:
    """Turns a model into bytes, or bytes into a model, or both. It is built without arguments.

    `model` is a ModelView, and `content` a file's bytes. A subclass has these:

    - `suffixes`: The endings of the file names for which `save` chooses it. The longest one wins,
      so `.mine.json` works.
    - `supports`: The traits of a ModelView that it can write. A model with any other is refused
      before `write` is called. Leave it `None` only if the format keeps everything, as one that
      wraps `gb.registry.formats.get("ubj")()` does.
    - `write(model)`: Returns bytes, or raises a `gb.ModelFileError`. `pieces(model)` may return a
      list of buffers instead.
    - `recognises(content)`, `read(content)`: Optional. `read` returns a `ModelView`, which is
      checked before any kernel sees it. Any error that it raises reaches the user as a
      `gb.ModelFileError` with the plugin's name.
    - `is_last_resort`: True for files without a signature: the format is asked after the others.
    """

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
