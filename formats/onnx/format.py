"""The format of ONNX files."""

from graftboost import ModelFileError, ModelFormat
from graftboost.extend import ModelView

# The first fields of the files that we write: the IR version, and then the producer's name
_START = b"\x08\x09\x12\x0agraftboost"


class Onnx(ModelFormat):
    """A graph that predicts from the user's columns, for ONNX Runtime. It is only written."""

    suffixes = (".onnx",)
    supports = (
        *("linear model", "vector leaves", "linear leaves", "zero as missing"),
        *("categories", "unseen categories apart", "times", "derived features"),
        *("missing marker", "absent cells as missing", "dense zeros as missing", "base margin"),
        *("float64 thresholds", "float64 coefficients", "float64 margins"),
    )

    def recognises(self, content: bytes) -> bool:
        return content.startswith(_START)

    def write(self, model: ModelView) -> bytes:
        try:
            from graftboost.formats.onnx.writing import write_graph
        except ModuleNotFoundError as error:
            raise ModelFileError(
                'ONNX files need the package onnx, from the extra "onnx": pip install ".[onnx]"'
            ) from error
        return write_graph(model)
