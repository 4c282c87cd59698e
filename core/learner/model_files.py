"""Reading and writing model files, in the format that their content or name calls for.

Built-in formats come first in both directions, so that no plugin can take their files over.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataTypeError, ModelFileError, ParameterError, warn
from graftboost.core.contracts.model_format import ModelFormat
from graftboost.core.learner import registries
from graftboost.core.model.checking import checked
from graftboost.core.model.view import ModelView
from graftboost.plugins.discovery import DISABLING, Offer
from graftboost.plugins.errors import FAILURES, GraftboostError, PluginError, describe
from graftboost.plugins.hooks import PROJECT

DEFAULT_FORMAT = "ubj"

FilePath = str | os.PathLike[str]


@attrs.frozen
class Checked:
    """A model that has been read, and need not be checked again."""

    view: ModelView


Source = FilePath | bytes | bytearray | memoryview | ModelView | Checked

_LONGEST_PATH = 4096
_PIECES_AT_ONCE = 256

# Whoever gets a file of such a name expects another format, so UBJSON is not their default.
_OTHER_FORMATS = {
    "ONNX Runtime's own format": ".ort",
    "PMML or PFA": ".pmml .pfa",
    "CatBoost": ".cbm",
    "LightGBM": ".lgb .lgbm .lightgbm",
    "a pickle": ".pkl .pickle .pck .joblib .jbl .dill .cloudpickle .sav",
    "skops": ".skops",
    "text": ".txt .text .csv .tsv .xml .yaml .yml .toml .jsonl .html .dot",
    "Core ML": ".mlmodel .mlmodelc .mlpackage",
    "TensorFlow": ".pb .pbtxt .tflite .keras",
    "PyTorch": ".pt .pth .pt2 .torchscript .safetensors",
    "HDF5": ".h5 .hdf5 .hdf",
    "NumPy": ".npy .npz",
    "a table": ".parquet .feather .arrow",
    "R": ".rds .rda .rdata",
    "MATLAB": ".mat",
    "H2O": ".mojo",
    "Treelite": ".tl .treelite",
    "a program": ".so .dll .dylib .wasm .c .cpp .h .java .js .py .sql",
    "an archive": ".zip .gz .tgz .bz2 .xz .zst .lz4 .tar .7z",
}


@attrs.frozen
class _Format:
    """A format, with the name and the provider that errors give."""

    offer: Offer
    instance: ModelFormat

    @classmethod
    def of(cls, offer: Offer) -> "_Format":
        kind = registries.formats.load(offer)
        try:
            return cls(offer, kind())
        except FAILURES as error:
            raise PluginError(f"{_title(offer)} cannot be built: {describe(error)}") from error

    def claim_on(self, name: str) -> int:
        """Return the length of its longest suffix that a lower-case file name has, or 0."""
        listed = self.instance.suffixes
        texts = [listed] if isinstance(listed, str) else filter(None, listed)
        suffixes = [(f".{text}" if text[:1].isalnum() else text).lower() for text in texts]
        return max((len(suffix) for suffix in suffixes if name.endswith(suffix)), default=0)

    def read(self, content: bytes) -> ModelView:
        if self.offer.provider == PROJECT:
            return self.instance.read(content)
        try:
            view = self.instance.read(content)
            if isinstance(view, ModelView):
                return checked(view)
        except FAILURES as error:  # A parser meets a damaged file with any error.
            cause = error if isinstance(error, GraftboostError) else describe(error)
            raise ModelFileError(f"{_title(self.offer)} cannot read it: {cause}") from error
        raise PluginError(f"{_title(self.offer)} must read a ModelView; got {type(view).__name__}.")

    def pieces(self, view: ModelView) -> list[Any]:
        title, supported = _title(self.offer), self.instance.supports
        if supported is not None and (beyond := view.traits.difference(supported)):
            raise ModelFileError(f"{title} cannot hold a model with: {', '.join(sorted(beyond))}.")
        if self.offer.provider == PROJECT:
            return self.instance.pieces(view)
        try:
            pieces = list(self.instance.pieces(view))
        except GraftboostError as error:
            raise type(error)(f"{title} cannot write the model: {error}") from error
        except FAILURES as error:
            raise PluginError(f"{title} failed to write: {describe(error)}") from error
        for piece in pieces:
            if not isinstance(piece, bytes | bytearray | memoryview | np.ndarray):
                raise PluginError(f"{title} must write bytes; got {type(piece).__name__}.")
        return pieces


def read(source: Source) -> ModelView:
    """Read a file, or its content, in whichever format recognises it. A view is only checked."""
    if isinstance(source, Checked):
        return source.view
    if isinstance(source, ModelView):
        return checked(source)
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
        return _decode(content)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {subject}: {error}") from error.__cause__


def read_all_rounds(source: Source) -> Checked:
    """Read a model that is to keep the rounds after an early-stopped estimator's best."""
    return Checked(attrs.evolve(read(source), best_round_mark=None))


def encode(view: ModelView, format: str) -> bytes:
    return b"".join(_named(format).pieces(view))


def write(view: ModelView, path: FilePath, format: str | None) -> None:
    """Save atomically. Unless a format is named, the end of the file's name decides."""
    file_path = _path(path)
    pieces = _named(format_for(file_path) if format is None else format).pieces(view)
    with replacing(path) as file:
        # Joining is quicker than writing each.
        for start in range(0, len(pieces), _PIECES_AT_ONCE):
            file.write(b"".join(pieces[start : start + _PIECES_AT_ONCE]))


def format_for(path: FilePath) -> str:
    """Return the format with the longest suffix that a file's name has, or the default."""
    name, failures = _path(path).name.lower(), list[str]()
    formats = [*_installed(True, failures), *_installed(False, failures)]
    writers = [format for format in formats if _can_write(type(format.instance))]
    longest = max(format.claim_on(name) for format in writers)
    claims = [format.offer for format in writers if format.claim_on(name) == longest]
    if longest and (len(claims) == 1 or claims[0].provider == PROJECT):
        return claims[0].name
    if longest:
        raise PluginError(
            f"{_rivals(claims)} claim the name {os.fspath(path)!r}. "
            f"Choose one, as in save(path, format={claims[0].name!r})."
        )
    suffix = Path(name).suffix
    for other, suffixes in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise ParameterError(
                f"The suffix {suffix!r} stands for {other}, which no format here writes. Name the "
                f"file *.ubj or *.json, or install a plugin for it.{''.join(failures)}"
            )
    if failures:
        warn(f"{os.fspath(path)!r} is written as UBJSON.{''.join(failures)}")
    return DEFAULT_FORMAT


def _decode(content: bytes) -> ModelView:
    """A plugin's file may start as a built-in format's does, so plugins get what those refuse."""
    if not content:
        raise ModelFileError("It is empty.")
    refusals, failures = list[ModelFileError](), list[str]()
    for is_built_in in (True, False):
        found: list[tuple[_Format, ModelView]] = []
        for format in _recognising(content, is_built_in, failures):
            if found and format.instance.is_last_resort:
                break
            try:
                found.append((format, format.read(content)))
            except ModelFileError as error:
                refusals.append(error)
            if is_built_in:  # These recognise no file of each other's.
                break
        if len(found) > 1:
            raise PluginError(
                f"{_rivals([format.offer for format, _ in found])} all read this file. "
                f"Uninstall one, or name it in the environment variable {DISABLING}."
            )
        if found:
            return found[0][1]
    if refusals:
        raise ModelFileError(" ".join(map(str, refusals))) from refusals[-1].__cause__
    raise ModelFileError(
        f"It starts with {content[:16]!r}, as none of these formats does: "
        f"{', '.join(registries.formats.names())}.{''.join(failures)}"
    )


def _recognising(content: bytes, is_built_in: bool, failures: list[str]) -> Iterator[_Format]:
    formats = _installed(is_built_in, failures)
    for format in sorted(formats, key=lambda format: format.instance.is_last_resort):
        try:
            if format.instance.recognises(content):
                yield format
        except FAILURES as error:
            failures.append(f" {_title(format.offer)} failed to look at it: {describe(error)}")


def _installed(is_built_in: bool, failures: list[str]) -> Iterator[_Format]:
    """Yield the built-in formats or the others. Those that are broken go to `failures`."""
    for offer in registries.formats.offers():
        if (offer.provider == PROJECT) == is_built_in:
            try:
                yield _Format.of(offer)
            except PluginError as error:
                failures.append(f" {error}")


def _named(name: str) -> _Format:
    offers = [offer for offer in registries.formats.offers() if offer.name == name]
    for offer in offers:
        if offer.provider == PROJECT:
            return _Format.of(offer)
    registries.formats.get(name)  # It raises if the name is unknown, or claimed twice.
    return _Format.of(offers[0])


def _can_write(kind: type[ModelFormat]) -> bool:
    return (kind.write, kind.pieces) != (ModelFormat.write, ModelFormat.pieces)


def _title(offer: Offer) -> str:
    provider = "" if offer.provider == PROJECT else f" from {offer.provider}"
    return f"The format {offer.name!r}{provider}"


def _rivals(offers: list[Offer]) -> str:
    return "The formats " + " and ".join(f"{o.name!r} from {o.provider}" for o in offers)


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
