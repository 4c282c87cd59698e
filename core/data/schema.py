"""The names and types of features, and matching one set of them with another."""

import collections
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from graftboost.core.base.errors import ColumnsError, DataError, ParameterError
from graftboost.core.data.identity import Kind, KnownNames
from graftboost.plugins.errors import suggest

CATEGORICAL = "c"
MAX_CATEGORIES = 65_535
MAX_COLUMNS = 2**31 - 1

# The key in an Arrow table's metadata under which a reader leaves `Schema.file_options`, as JSON.
FILE_OPTIONS_KEY = b"graftboost.file_options"

_TYPES = ("float", "int", "i", "q", CATEGORICAL)


class PickledByFields:
    """Loads older pickles of an attrs class: new fields get defaults, removed ones are dropped."""

    __slots__ = ()

    def __getstate__(self: Any) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__init__(
            **{name: state[name] for name in state.keys() & attrs.fields_dict(type(self))}
        )


@attrs.frozen(getstate_setstate=False)
class Levels(PickledByFields):
    """The categories of one feature. Codes run from 0 to `count - 1`, and may have names.

    An unseen category counts as missing. With `has_spare` it takes the last code instead, which
    has no name. That imitates the writer of an imported model, whose splits send unseen ones left.
    """

    count: int
    names: tuple[Any, ...] | None = None
    has_spare: bool = False
    may_be_cut: bool = False  # XGBoost before 3.4 may have stored only pieces of the names.
    # Whether the codes are a pandas categorical's own, and not just this table's sorted values.
    are_declared: bool = attrs.field(default=False, eq=False)

    @functools.cached_property
    def known_names(self) -> KnownNames:
        """Finds the codes of names. Codes that have no names stand for themselves."""
        return KnownNames(range(self.count - self.has_spare) if self.names is None else self.names)


@attrs.frozen(kw_only=True, getstate_setstate=False)
class Schema(PickledByFields):
    """The columns of a data set, or those that a model was trained on."""

    num_features: int
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    levels: Mapping[int, Levels] = attrs.Factory(dict)  # Of each categorical feature
    # What each column held, where that is known: an array or an imported model does not tell.
    kinds: Mapping[int, Kind] = attrs.field(factory=dict, eq=False)
    # How a file's text was read, such as its decimal mark, for later files to be read alike.
    file_options: Mapping[str, Any] = attrs.field(factory=dict, eq=False)
    # The columns that came as float32, whose large numbers may be categories' names, rounded.
    float32_columns: Sequence[int] = attrs.field(default=(), eq=False)

    def with_kinds_of(self, part: "Schema") -> "Schema":
        """Add the kinds found in `part`, another batch of the table. Raise if they disagree."""
        if not part.kinds:
            return self
        kinds = dict(self.kinds)
        for feature, place in enumerate(self.locate_in(part) or range(self.num_features)):
            if (kind := part.kinds.get(place)) and kinds.setdefault(feature, kind) != kind:
                raise DataError(
                    f"The data type doesn't match: earlier rows have {kinds[feature]} in "
                    f"{self.describe(feature)}, but these have {kind}."
                )
        return attrs.evolve(self, kinds=kinds)

    def reading_notes(self) -> dict[str, Any]:
        """Return `kinds` and `file_options` as JSON, for a model file or a Dataset file."""
        kinds: dict[str, list[int]] = {}
        for feature, kind in sorted(self.kinds.items()):
            kinds.setdefault(kind.name.lower(), []).append(feature)
        notes = {"kinds": kinds, "file_options": dict(self.file_options)}
        return {key: noted for key, noted in notes.items() if noted}

    def with_reading_notes(self, notes: Mapping[str, Any]) -> "Schema":
        """Restore the `notes` that `reading_notes` returned. Older and imported files have none."""
        try:
            kinds = {
                range(self.num_features)[feature]: Kind[name.upper()]
                for name, features in notes.get("kinds", {}).items()
                for feature in features
            }
            options = {**notes.get("file_options", {})}
        except (LookupError, TypeError, AttributeError) as error:
            raise DataError(f"Its notes on the columns are malformed: {error!r}") from None
        return attrs.evolve(self, kinds=kinds, file_options=options)

    def takes_numbers_as_names(self, feature: int) -> bool:
        """Whether an array's numbers name the categories of a `feature`, and are not codes.

        They do if the categories are numbers themselves. A model that does not know its kinds,
        such as an imported one, always takes codes.
        """
        known = self.levels[feature]
        has_names = known.names is not None and not known.may_be_cut
        return has_names and feature in self.kinds and known.known_names.are_all_numbers

    def describe(self, feature: int) -> str:
        """Name a `feature` for a message."""
        return f"column {self.names[feature]!r}" if self.names else f"column {feature}"

    def index_of(self, feature: Any, parameter: str) -> int:
        """Find a `feature` that the named `parameter` gives by name or by index."""
        names, name = self.names or (), str(feature)  # A frame's column 1 has the name "1".
        if isinstance(feature, numbers.Integral) and 0 <= int(feature) < self.num_features:
            if name in names and names[int(feature)] != name:
                raise ParameterError(
                    f"In {parameter!r}, {name} may be a column's name or its place. Write {name!r} "
                    f"for the column of that name, or {names[int(feature)]!r} for the one there."
                )
            return int(feature)
        if name in names:
            return names.index(name)
        hint = suggest(name, names)
        raise ParameterError(
            f"{parameter!r} names the feature {feature!r}, which the data lacks.{hint}"
        )

    def renamed(self, names: Sequence[str] | None) -> "Schema":
        """Return a schema with other feature `names`."""
        checked = self._one_string_each(names, "feature_names")
        repeated = [name for name, count in collections.Counter(checked or ()).items() if count > 1]
        if repeated:
            raise DataError(f"Feature names must differ, but {repeated[0]!r} is repeated.")
        return attrs.evolve(self, names=checked)

    def retyped(self, types: Sequence[str] | None) -> "Schema":
        """Return a schema with other feature `types`."""
        checked = self.checked_types(types)
        if {at for at, kind in enumerate(checked or ()) if kind == CATEGORICAL} != set(self.levels):
            raise DataError("feature_types must have 'c' for just the categorical features.")
        return attrs.evolve(self, types=checked)

    def checked_types(self, types: Sequence[str] | None) -> tuple[str, ...] | None:
        """Return `types` with a known type for each feature, or raise."""
        checked = self._one_string_each(types, "feature_types")
        for kind in checked or ():
            if kind not in _TYPES:
                raise DataError(f"A feature type must be one of {_TYPES}; got {kind!r}.")
        return checked

    def locate_in(self, data: "Schema") -> list[int] | None:
        """Return each of these features' column index in `data`, or None if the order is equal."""
        if self.names and data.names and self.names != data.names:
            places = {name: place for place, name in enumerate(data.names)}
            absent = [name for name in self.names if name not in places]
            unknown = sorted(set(data.names) - set(self.names))
            if absent or unknown:
                raise ColumnsError(
                    "The data's columns are not the model's features. "
                    f"Absent: {absent[:10]}. Unknown to the model: {unknown[:10]}."
                )
            return [places[name] for name in self.names]
        if data.num_features != self.num_features:
            raise ColumnsError(
                f"The data has {data.num_features} columns, "
                f"but the model has {self.num_features} features."
            )
        return None

    def _one_string_each(self, values: Any, argument: str) -> tuple[str, ...] | None:
        if values is None:
            return None
        if isinstance(values, str) or not all(isinstance(value, str) for value in values):
            raise DataError(f"{argument} must be a list of strings.")
        if len(values) != self.num_features:
            raise DataError(
                f"{argument} has {len(values)} items, but there are {self.num_features} columns."
            )
        return tuple(map(str, values))
