"""Reading and writing model files, in the format that their content or name calls for."""

import contextlib
import os
from pathlib import Path

import attrs

from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataTypeError, ModelFileError
from graftboost.core.contracts.model_format import ESTIMATOR_MARK, ModelFormat, SavedModel
from graftboost.core.learner import registries
from graftboost.core.model.tree import Forest
from graftboost.plugins.errors import FAILURES
from graftboost.plugins.registry import is_built_in

DEFAULT_FORMAT = "ubj"

FilePath = str | os.PathLike[str]
Source = FilePath | bytes | bytearray | memoryview | SavedModel

_LONGEST_PATH = 4096


def read(source: Source) -> SavedModel:
    """Read a model. An early-stopped estimator's file is cut to its best round, as it predicted.

    A SavedModel is returned as it is.
    """
    if isinstance(source, SavedModel):
        return source
    saved = read_all_rounds(source)
    if not saved.ends_at_best:
        return saved
    # Drop the estimator's mark, or the Learner's own checkpoints would be cut on loading too.
    attributes = {key: text for key, text in saved.attributes.items() if key != ESTIMATOR_MARK}
    snapshot, best = saved.snapshot, attributes.get("best_iteration", "")
    model = snapshot.model
    if isinstance(model, Forest) and best.isdecimal() and float(best) + 1 < model.num_rounds:
        snapshot = attrs.evolve(snapshot, model=model.select(range(int(float(best)) + 1)))
    return attrs.evolve(saved, snapshot=snapshot, attributes=attributes)


def read_all_rounds(source: FilePath | bytes | bytearray | memoryview) -> SavedModel:
    """Read a file, or its content, in whichever format recognises it."""
    if isinstance(source, bytes | bytearray | memoryview):
        content, subject = bytes(source), "the model"
    elif isinstance(source, str) and ("\n" in source or len(source) > _LONGEST_PATH):
        raise ModelFileError(
            "A string is taken as a path. Give a model's text as bytes: .encode()."
        )
    else:
        _refuse_folder_from_spark(_path(source))
        content, subject = Path(source).read_bytes(), repr(os.fspath(source))
    try:
        return _recognise(content).read(content)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {subject}: {error}") from None


def encode(model: SavedModel, format: str) -> bytes:
    return registries.formats.get(format)().write(model)


def write(model: SavedModel, path: FilePath, format: str | None) -> None:
    """Save atomically. Unless a format is named, the end of the file's name decides."""
    name = _path(path).name.lower()
    if format is None:
        claims = (key for key, known in _installed().items() if name.endswith(known.suffixes))
        format = next(claims, DEFAULT_FORMAT)
    pieces = registries.formats.get(format)().pieces(model)
    with replacing(path) as file:
        file.writelines(pieces)


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DataTypeError(f"Expected the path of a model file; got {type(path).__name__}.")
    return Path(path)


def _refuse_folder_from_spark(path: Path) -> None:
    if not os.path.isdir(path / "metadata"):
        return
    inside = ("data/XGBoost*Model", "data/model", "model/part-*")
    found = [str(file) for pattern in inside for file in sorted(path.glob(f"**/{pattern}"))]
    advice = f"Load XGBoost's own file, {found[0]!r}" if found else "Save its booster alone"
    raise ModelFileError(
        f"{str(path)!r} is a folder that Spark saved, with a model and the steps that make its "
        f"features. {advice}, and give it the features and `missing` that it had in Spark."
    )


def _recognise(content: bytes) -> ModelFormat:
    if not content:
        raise ModelFileError("It is empty.")
    installed = _installed()
    for candidate in sorted(installed.values(), key=lambda known: known.is_last_resort):
        # A plugin that raises on another format's file must not stop that from loading.
        with contextlib.suppress(*() if is_built_in(candidate) else FAILURES):
            if candidate.recognises(content):
                return candidate
    raise ModelFileError(
        f"It starts with {content[:16]!r}, as none of these formats does: {', '.join(installed)}."
    )


def _installed() -> dict[str, ModelFormat]:
    formats = {}
    for name in registries.formats.names():
        try:
            formats[name] = registries.formats.get(name)()
        except FAILURES:
            continue  # A broken plugin is reported when it is asked for.
    return formats
