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
    """XGBoost's JSON, from release 1.0 on: models and memory snapshots.

    XGBoost's own files, in this format or in UBJSON, are read by these rules:

    - Unknown categories: Go left, as in XGBoost.
    - Frames: Categories are matched by name if the file has names, else by the codes of a pandas
      categorical of strings; other columns must hold the codes. Releases 3.1 to 3.3 cut non-ASCII
      names short; such a feature needs its training categories in their order, or its codes, and
      anything else is refused.
    - Sparse matrices: Absent cells are missing and stored zeros are values, as in XGBoost, in
      further training too.
    - `best_iteration`: An estimator's file ends at its best round, as the estimator's predictions
      did. A Booster's keeps all rounds, as it predicted with all; the best is then in `attributes`.
    - `missing`: An estimator's file from before 2.0 brings its marker. No other file holds one:
      pass it to the Dataset.
    - Quantiles before 3.4: Load with `sort_quantiles=False`, so columns keep their order.
    - Leaf numbers: A pruned tree is renumbered without its deleted nodes.
    - Vector leaves before 3.2: The file has no covers, so `explain` weighs all leaves alike.
    - Random forests before 1.6: With one output, the file may not say how many trees a round has.
      Each then counts as a round.
    - Pruning further: A split that becomes a leaf takes the mean of its leaves, weighted by cover.

    Trees with these need at least that release of XGBoost to load our files:

    - Intercepts that differ between outputs, as those of classes do unless `base_score` is one
      number: 3.1.
    - Named categories: 3.1; or 3.4 for names outside ASCII, which 3.3 refuses when it predicts.
    - Vector leaves together with dropout or categories: 3.3.
    - Several quantiles: 3.4.

    Before 3.4, XGBoost does not sort a row's quantiles where they cross. 3.3 loads such trees all
    the same, and releases from 2.0 on load such a linear model. For those releases, sort each row
    of their predictions.
    """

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
