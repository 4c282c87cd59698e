"""What a model file keeps of an AutoModel beside its Learner: JSON, in one attribute."""

import base64
import json
import zlib
from typing import Any, Literal

import attrs
import cattrs.preconf.json
import numpy as np

from graftboost.auto.arithmetic import Arithmetic
from graftboost.auto.encoding import Encoding
from graftboost.auto.statistics import TargetStatistic, has_keys
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError
from graftboost.core.data.identity import Kind
from graftboost.core.data.schema import Schema
from graftboost.core.model.snapshot import Snapshot

ATTRIBUTE = "graftboost.auto"
# Version 2 added the columns' kinds, the options that a file was read with, arithmetic columns, and
# the last two items of a table of statistics.
VERSION = 2

Task = Literal["classification", "regression", "ranking"]


@attrs.frozen(eq=False, kw_only=True)
class Record:
    """`scores` are by metric, on rows that were held out."""

    task: Task
    encoding: Encoding
    classes: Array | None = None
    scores: dict[str, float] = attrs.Factory(dict)

    def to_text(self) -> str:
        encoding = self.encoding
        document = {
            "version": VERSION,
            "task": self.task,
            "classes": None if self.classes is None else _pack_classes(self.classes),
            "scores": self.scores,
            "schema": None if encoding.is_plain else _pack_schema(encoding.schema),
            "missing": repr(encoding.missing),
            "dates": encoding.dates,
            "replaced": encoding.replaced,
            "statistics": [_pack_statistic(table) for table in encoding.statistics],
            "arithmetic": _converter.unstructure(encoding.arithmetic, list[Arithmetic]),
        }
        if encoding.schema.names is None and not encoding.is_plain:  # For dumps
            numbered = encoding.schema.renamed(
                [f"f{at}" for at in range(encoding.schema.num_features)]
            )
            document["names"] = attrs.evolve(encoding, schema=numbered).names()
        return json.dumps(document)

    @classmethod
    def from_text(cls, text: str, trained: Snapshot) -> "Record":
        """Read the record that was saved with a model."""
        try:
            document = json.loads(text)
            if (version := document["version"]) <= VERSION:
                return cls(
                    task=_converter.structure(document["task"], Task),  # type: ignore[arg-type]
                    encoding=_read_encoding(document, trained.schema),
                    classes=_read_classes(document["classes"], trained.num_outputs),
                    scores=_converter.structure(document["scores"], dict[str, float]),
                )
        except _DAMAGE as error:
            raise ModelFileError(f"The attribute {ATTRIBUTE!r} is damaged: {error}") from None
        raise ModelFileError(f"The model's encoding is of version {version}. Upgrade graftboost.")


_converter = cattrs.preconf.json.make_converter()
_converter.register_unstructure_hook(Kind, lambda kind: kind.name.lower())
_converter.register_structure_hook(Kind, lambda name, _: Kind[str(name).upper()])
_converter.register_unstructure_hook_func(lambda kind: kind is Array, np.ndarray.tolist)
_converter.register_structure_hook_func(lambda kind: kind is Array, lambda values, _: values)
_DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, ExceptionGroup)


def _read_encoding(document: dict[str, Any], trained_on: Schema) -> Encoding:
    if document["schema"] is None:
        return Encoding(schema=trained_on)
    encoding = Encoding(
        schema=(schema := _converter.structure(document["schema"], Schema)),
        missing=float(document["missing"]),
        dates=_converter.structure(document["dates"], tuple[int, ...]),
        replaced=_converter.structure(document["replaced"], tuple[int, ...]),
        statistics=tuple(_read_statistic(schema, *stored) for stored in document["statistics"]),
        arithmetic=_converter.structure(document.get("arithmetic", ()), tuple[Arithmetic, ...]),
    )
    sources = (at for columns, _ in encoding.derived_columns() for at in columns)
    if not all(
        0 <= at < schema.num_features
        for at in (*sources, *encoding.replaced, *schema.levels, *schema.kinds)
    ):
        raise ValueError("it names a column that there is not")
    if schema.num_features + len(encoding.derived_columns()) != trained_on.num_features:
        raise ValueError("it does not make the model's columns")
    return encoding


def _read_statistic(
    schema: Schema,
    columns: list[int],
    keys: str,
    values: str,
    outputs: list[int] | None = None,
    unseen_count: float = 0.0,
) -> TargetStatistic:
    sorted_keys, numbers = _unpack(keys, "<i8"), _unpack(values, "<f4")
    if not columns or not has_keys(tuple(columns), schema) or (np.diff(sorted_keys) <= 0).any():
        raise ValueError("a table's keys are out of order")
    kept = tuple(range(len(numbers) // len(sorted_keys) - 1) if outputs is None else outputs)
    table = numbers.reshape(len(sorted_keys), 1 + len(kept))
    return TargetStatistic(tuple(columns), sorted_keys, table, kept, float(unseen_count))


def _read_classes(stored: list[Any] | None, outputs: int) -> Array | None:
    if stored is None:
        return None
    names, dtype = stored
    classes = np.array(names, dtype)
    if classes.shape not in ((2,), (max(2, outputs),)):
        raise ValueError("the classes do not match the model's outputs")
    return classes


def _pack_schema(schema: Schema) -> dict[str, Any]:
    packed: dict[str, Any] = _converter.unstructure(attrs.evolve(schema, float32_columns=()))
    del packed["float32_columns"]  # It describes the training data, not the model.
    return packed


def _pack_statistic(table: TargetStatistic) -> list[Any]:
    keys, values = _pack(table.keys, "<i8"), _pack(table.values, "<f4")
    return [table.columns, keys, values, table.outputs, table.unseen_count]


def _pack_classes(classes: Array) -> list[Any]:
    """Return the values and their dtype. A value that JSON cannot hold is stored as text."""
    names = (classes if classes.dtype.kind in "biufO" else classes.astype(str)).tolist()
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    plain = [name if isinstance(name, str | int | float) else str(name) for name in names]
    return [plain, classes.dtype.str]


def _pack(array: Array, dtype: str) -> str:
    return base64.b64encode(zlib.compress(array.astype(dtype).tobytes(), 1)).decode()


def _unpack(text: str, dtype: str) -> Array:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)
    except zlib.error as error:
        raise ValueError(error) from None
