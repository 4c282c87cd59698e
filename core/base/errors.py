"""Errors and warnings for bad input."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from graftboost.plugins.errors import GraftboostError, PluginError

_THIS_FILE = sys._getframe().f_code.co_filename  # As frames name it; in a bundle, not `__file__`
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(_THIS_FILE))) + os.sep
_kept_warnings: ContextVar[list[Warning] | None] = ContextVar("kept warnings", default=None)


class ParameterError(GraftboostError):
    """A parameter or argument is unknown, out of range or at odds with another."""


class DataError(GraftboostError):
    """The data cannot be used as it is."""


class DataTypeError(DataError, TypeError):
    """The data is of a type that cannot be used."""


class ColumnsError(DataError):
    """The data's columns, or a record's keys, are not the model's features."""


class ModelFileError(GraftboostError):
    """A model file is damaged, or holds something that cannot be read or written."""


class NotFittedError(GraftboostError):
    """The Learner has not seen training data yet."""


class DeviceError(GraftboostError, RuntimeError):
    """A GPU cannot be used, or its driver has reported a failure."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A GPU has too little free memory."""


class GraftboostWarning(UserWarning):
    """Something that probably does not do what was meant."""


def warn(message: str, category: type[Warning] = GraftboostWarning) -> None:
    """Warn with `message` and `category` at the user's own line, from a Dask worker too."""
    if (kept := _kept_warnings.get()) is not None:
        kept.append(category(message))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def keeping_warnings() -> Iterator[list[Warning]]:
    """Collect this thread's warnings instead of issuing them, as a Dask worker does."""
    kept: list[Warning] = []
    token = _kept_warnings.set(kept)
    try:
        yield kept
    finally:
        _kept_warnings.reset(token)


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Prefix a DataError or PluginError raised in the block with `subject`, a component's name."""
    try:
        yield
    except (DataError, PluginError) as error:
        # A component knows only its class's name, so its caller's name for it replaces that.
        message = re.sub(rf"^For the {re.escape(subject.split()[0])} \w+: ", "", str(error))
        raise type(error)(f"For the {subject}: {message}") from None
    except Exception as error:
        if not isinstance(error, GraftboostError):
            error.add_note(f"Raised for the {subject}.")
        raise
