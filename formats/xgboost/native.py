"""XGBoost's JSON and UBJSON, which are our own formats too."""

import re

from graftboost import ModelFileError, ModelFormat
from graftboost.extend import ModelView
from graftboost.formats.xgboost import json_text, ubjson
from graftboost.formats.xgboost.document import read_document
from graftboost.formats.xgboost.writing import write_document

# A legacy file without magic starts with a float, whose first bytes may be anything. So these
# look further than the brace, unless the file ends there.
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"[ -~]{3}|"[ -~]*\Z|\}?\s*\Z)')
_UBJSON = re.compile(
    rb"\{(?:#[iUIlL].{1,8})?(?:L\0{7}.|l\0{3}.|I\0.|[iU].)[A-Za-z]{4}|\{L\0*.{0,5}\Z", re.S
)


class Json(ModelFormat):
    """XGBoost's JSON, from release 1.0 on: models and memory snapshots."""

    suffixes = (".json",)

    def recognises(self, content: bytes) -> bool:
        return _JSON.match(content) is not None

    def read(self, content: bytes) -> ModelView:
        return read_document(json_text.decode(content))

    def write(self, model: ModelView) -> bytes:
        try:
            return json_text.encode(write_document(model))
        except UnicodeEncodeError as error:
            raise _unwritable(error) from None


class Ubjson(ModelFormat):
    """XGBoost's binary JSON, from release 1.6 on: models and memory snapshots."""

    suffixes = (".ubj",)

    def recognises(self, content: bytes) -> bool:
        return _UBJSON.match(content) is not None

    def read(self, content: bytes) -> ModelView:
        return read_document(ubjson.decode(content))

    def write(self, model: ModelView) -> bytes:
        return b"".join(self.pieces(model))

    def pieces(self, model: ModelView) -> list[bytes]:
        try:
            return ubjson.pieces(write_document(model))
        except UnicodeEncodeError as error:
            raise _unwritable(error) from None


def _unwritable(error: UnicodeEncodeError) -> ModelFileError:
    return ModelFileError(f"A name or attribute cannot be written as UTF-8: {error.object[:40]!r}.")
