"""Presenting data with its columns and categories as a model knows them."""

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.data.features import Features, SparseFeatures, Splits
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.errors import DataError


class AlignedFeatures(Features):
    """Another table's columns, reordered and recoded. A code with no translation is missing."""

    def __init__(
        self, source: Features, order: Array, translations: dict[int, Array], spares: dict[int, int]
    ) -> None:
        self._spares = spares  # The code that takes the place of missing for that, by feature
        self.num_rows, self.num_columns = source.num_rows, len(order)
        self._source, self._order, self._translations = source, order, translations
        self.folder, self.has_wide_values = source.folder, source.has_wide_values

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block = self._source.read(rows, self._order[columns]).copy()
        return read_only(self._recoded(block, columns))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._recoded(self._source.read_wide(rows, self._order[columns]), columns)

    def _recoded(self, block: Array, columns: slice | Array) -> Array:
        for place, feature in enumerate(np.arange(self.num_columns)[columns].tolist()):
            if (table := self._translations.get(feature)) is not None:
                codes = block[:, place]
                is_known, is_present = (codes >= 0) & (codes < len(table)), ~np.isnan(codes)
                if (spare := self._spares.get(feature)) is None:
                    is_known &= codes == np.floor(codes)
                translated = table[codes[is_known].astype(np.intp)]
                codes[:] = np.nan
                codes[is_known] = translated
                if spare is not None:
                    codes[is_present & np.isnan(codes)] = spare
        return block

    def comparable_with(self, splits: Splits) -> Features:
        def in_source() -> tuple[Array, Array] | None:
            listed = splits()
            return listed and (self._order[listed[0]], listed[1])

        source = self._source.comparable_with(in_source)
        if source is self._source:
            return self
        return AlignedFeatures(source, self._order, self._translations, self._spares)

    def check_unchanged(self) -> None:
        self._source.check_unchanged()


def align(features: Features, own: Schema, model: Schema, is_frame: bool) -> Features:
    """Return the features as a model knows them: the same object, if they already are."""
    order = model.locate_in(own)
    if order is None and own.levels == model.levels:
        return features
    places = np.arange(model.num_features) if order is None else np.array(order)
    if isinstance(features, SparseFeatures) and not own.levels and not model.levels:
        return features.reordered(places)
    translations = {}
    for feature in np.flatnonzero(np.isin(places, list(own.levels))).tolist() + list(model.levels):
        given, known = own.levels.get(places[feature]), model.levels.get(feature)
        # In an array, numbers can only be codes. In a frame they might as well be names.
        may_be_codes = known is not None and not (is_frame and known.names is not None)
        if known is None or (given is None and not may_be_codes):
            column = features.at_bin_precision().read(slice(None), places[feature : feature + 1])
            if not np.isnan(column).all():
                kinds = ("numeric", "categorical") if given else ("categorical", "numeric")
                raise DataError(
                    f"The data type doesn't match: in training, {model.describe(feature)} "
                    f"was {kinds[0]}, but in this data it is {kinds[1]}."
                )
        else:
            translations[feature] = _translation(given, known, model.describe(feature))
    spares = {at: known.count - 1 for at, known in model.levels.items() if known.has_spare}
    return AlignedFeatures(features, places, translations, spares)


def _translation(given: Levels | None, known: Levels, column: str) -> Array:
    """Return the model's code for each of the data's."""
    if given is None or given.names is None:
        return np.arange(known.count, dtype=np.float32)
    if known.has_spare and known.names is None:
        # A library whose files hold no names goes by a frame's own codes, or by the numbers in it.
        are_numbers = not all(isinstance(name, str) for name in given.names)
        if given.names != tuple(range(given.count)) and (are_numbers or not given.are_declared):
            raise DataError(
                f"The model knows the categories of {column} by code alone, and values like "
                f"{given.names[0]!r} do not tell theirs. Give the numbers that it was trained on."
            )
        return np.arange(known.count, dtype=np.float32)
    own = tuple(map(str, given.names)) if known.are_texts else given.names
    names = range(known.count) if known.names is None else known.names
    if names and own and isinstance(names[0], str) != isinstance(own[0], str):
        raise DataError(
            f"The model knows the categories of {column} as values like {names[0]!r}, "
            f"but the data has {own[0]!r}. "
            "Their index type must match between the training and test sets."
        )
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(name, np.nan) for name in own], np.float32)
