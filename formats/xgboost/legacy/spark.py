"""The wrapper that early releases of XGBoost4J-Spark put around a binary model."""

from graftboost.formats.xgboost.legacy.cursor import Cursor

_CLASSIFIER, _REGRESSOR = WRAPPERS = (b"\0\5_cls_", b"\0\5_reg_")


def unwrapped(content: bytes) -> bytes:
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
