"""What a model remembers of its training data, so that later files are read the same way."""

import re
from collections.abc import Mapping
from typing import Any

import attrs
from attrs.validators import deep_iterable, deep_mapping, in_, instance_of, optional

from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.data.identity import Kind, number_of
from graftboost.core.data.schema import Schema

AS_IN_TRAINING = " To read it as a model's training data was read, pass the model as reference."

DEFAULT_NA_VALUES = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"),
    *("<NA>", "#N/A", "NaT", "\\N"),
)

_TEXT = instance_of(str)
_TEXTS = deep_iterable(_TEXT, instance_of(list))


@attrs.frozen(kw_only=True)
class Notation:
    """How a file wrote its values. This is what `Schema.file_options` holds."""

    delimiter: str | None = attrs.field(default=None, validator=optional(_TEXT))
    quote: str | None = attrs.field(default=None, validator=optional(_TEXT))
    # The decimal mark; None if no number had one.
    decimal: str | None = attrs.field(default=None, validator=in_((None, ".", ",")))
    # The strptime format of each column of dates that were not in ISO 8601.
    date_formats: dict[str, str] = attrs.field(
        factory=dict, validator=deep_mapping(_TEXT, _TEXT, instance_of(dict))
    )
    na_values: list[str] | None = attrs.field(default=None, validator=optional(_TEXTS))
    # The names of all columns, if the file had no header.
    columns: list[str] = attrs.field(factory=list, validator=_TEXTS)
    # None unless it was a LIBSVM file.
    first_index: int | None = attrs.field(default=None, validator=in_((None, 0, 1)))

    @classmethod
    def of(cls, schema: Schema) -> "Notation":
        try:
            return cls(**schema.file_options)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"The note of how the training file was read is damaged, or needs a newer "
                f"graftboost: {error.args[0]}"
            ) from None

    @property
    def gaps(self) -> list[str]:
        """The texts that mean a missing value in any column."""
        return ["", *(DEFAULT_NA_VALUES if self.na_values is None else self.na_values)]

    @property
    def numeric_gaps(self) -> list[float]:
        """The `na_values` that are numbers. They match by value, so -9 covers -9.0."""
        numbers = map(self.number_in, self.na_values or ())
        return [float(number) for number in numbers if number is not None]

    def number_in(self, text: str) -> float | None:
        """Return the number that a text spells with this decimal mark, if any."""
        thousands = "." if self.decimal == "," else ","
        text = re.sub(rf"[{thousands}](?=\d{{3}}\b)", "", text).replace(",", ".")
        return number_of(text) if re.search(r"\d", text) else None

    def as_json(self) -> dict[str, Any]:
        usual = attrs.asdict(Notation())
        return {name: value for name, value in attrs.asdict(self).items() if value != usual[name]}


@attrs.frozen(kw_only=True)
class Reference:
    """A model's columns, by name. Without a model it is empty, and the file alone decides."""

    num_features: int | None = None
    names: tuple[str, ...] = ()
    # By column name: the categories of each feature that has named ones,
    categories: Mapping[str, tuple[Any, ...]] = attrs.Factory(dict)
    # and the kind of each numeric feature; None if the model does not record kinds.
    kinds: Mapping[str, Kind | None] = attrs.Factory(dict)
    notation: Notation = attrs.Factory(Notation)

    @classmethod
    def of(cls, given: Any) -> "Reference":
        """Take a Learner, a Dataset, a Schema or None."""
        if given is None:
            return cls()
        holder = given.snapshot() if hasattr(given, "snapshot") else given
        if not isinstance(schema := getattr(holder, "schema", holder), Schema):
            raise ParameterError(
                f"reference must be a Learner or a Dataset; got {type(given).__name__}."
            )
        categories, kinds = {}, {}
        for feature, name in enumerate(schema.names or ()):
            if feature not in schema.levels:
                kinds[name] = schema.kinds.get(feature)
            elif (known := schema.levels[feature].names) is not None:
                categories[name] = known
        return cls(
            num_features=schema.num_features,
            names=schema.names or (),
            categories=categories,
            kinds=kinds,
            notation=Notation.of(schema),
        )

    @property
    def advice(self) -> str:
        """What to add to an error about an ambiguous cell: nothing, if there is a model."""
        return AS_IN_TRAINING if self.num_features is None else ""

    def renamed(self, model_names: Mapping[str, str]) -> "Reference":
        """Key this by a file's column names. `model_names` maps those to the model's."""

        def by_column(known: Mapping[str, Any]) -> dict[str, Any]:
            return {own: known[name] for own, name in model_names.items() if name in known}

        return attrs.evolve(
            self,
            categories=by_column(self.categories),
            kinds=by_column(self.kinds),
            notation=attrs.evolve(
                self.notation, date_formats=by_column(self.notation.date_formats)
            ),
        )
