"""Recognising a binary model, and taking it out of what it is wrapped in."""

import base64
import binascii
import struct

import numpy as np

from graftboost import ModelFileError, ModelFormat
from graftboost.extend import ModelView
from graftboost.formats.xgboost.document import read_document
from graftboost.formats.xgboost.legacy.cursor import Cursor, damaged
from graftboost.formats.xgboost.legacy.layout import (
    BOOSTERS,
    HEADER_FIELDS_SIZE,
    HEADER_SIZE,
    Document,
    json_object,
    read_model,
)

_MAGIC, _BASE64, _SNAPSHOT = b"binf", b"bs64", b"CONFIG-offset:"
_CLASSIFIER, _REGRESSOR = _SPARK_WRAPPERS = (b"\0\5_cls_", b"\0\5_reg_")
_STORED_BOOSTERS = tuple(struct.pack("<Q", len(name)) + name.encode() for name in BOOSTERS)


class LegacyBinary(ModelFormat):
    """XGBoost's binary models, plain, in base64 or from Spark, and memory snapshots up to 1.2."""

    # Without the magic, a file starts with a float, whose bytes can be anything.
    is_last_resort = True

    def recognises(self, content: bytes) -> bool:
        if content.startswith((_MAGIC, _BASE64, _SNAPSHOT, *_SPARK_WRAPPERS)):
            return True
        names = content[HEADER_SIZE : HEADER_SIZE + 256]
        fields, reserved = content[:HEADER_FIELDS_SIZE], content[HEADER_FIELDS_SIZE:HEADER_SIZE]
        is_header = any(fields) and len(reserved) > 0 and not any(reserved)
        return is_header or any(booster in names for booster in _STORED_BOOSTERS)

    def read(self, content: bytes) -> ModelView:
        if content.startswith(_SPARK_WRAPPERS):
            try:
                return self._read(_without_spark_wrapper(content))
            except ModelFileError as error:
                raise ModelFileError(f"It is in XGBoost4J-Spark's wrapper. {error}") from None
        return self._read(content)

    def _read(self, content: bytes) -> ModelView:
        configuration = {}
        if content.startswith(_SNAPSHOT):
            cursor = Cursor(content, len(_SNAPSHOT))
            content = cursor.take(cursor.count("the model's length"), "the model")
            configuration = json_object(cursor.rest(), "configuration")
        model = _model(content)
        document = {"Model": model, "Config": configuration}
        with np.errstate(invalid="ignore"):  # Raw floats can be signalling NaNs.
            return read_document(document, base_score_is_margin=model["version"][0] == 0)


def _model(content: bytes) -> Document:
    if content.startswith(_BASE64):
        try:
            decoded = base64.b64decode(b"".join(content[len(_BASE64) :].split()), validate=True)
        except binascii.Error as error:
            raise damaged(f"is truncated or damaged in its base64: {error}") from None
        return read_model(decoded, had_magic=True)
    return read_model(content.removeprefix(_MAGIC), had_magic=content.startswith(_MAGIC))


def _without_spark_wrapper(content: bytes) -> bytes:
    """Return the model in a file of XGBoost4J-Spark's `saveModelAsHadoopFile`.

    The wrapper is in Java's big-endian types. It names the columns of features, labels and
    predictions. A classifier's adds that of raw predictions, the classes and their thresholds.
    """
    cursor, subject = Cursor(content, len(_CLASSIFIER)), "Spark's wrapper"

    def number(size: int) -> int:
        return int.from_bytes(cursor.take(size, subject), "big", signed=size == 4)

    for _ in range(3 if content.startswith(_REGRESSOR) else 4):
        cursor.take(number(2), subject)
    if content.startswith(_CLASSIFIER):
        number(4)
        cursor.take(8 * max(number(4), 0), subject)
    return cursor.rest()
