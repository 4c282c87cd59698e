"""Cutting a LightGBM text model into its sections, and reading their fields."""

import json
import re
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array

_END_OF_TREES = re.compile(r"^(end of trees|feature[ _]importances:)[ \t]*$", re.MULTILINE)
_TREE = re.compile(r"^Tree=(.*)$", re.MULTILINE)
_PARAMETER = re.compile(r"^\[(\w+): (.*)\][ \t]*$", re.MULTILINE)
_VERSIONS = ("v2", "v3", "v4")
_PANDAS = "\npandas_categorical:"


@attrs.frozen
class Section:
    """Fields by name. `title` says where they are, for messages."""

    title: str
    fields: dict[str, str]

    @classmethod
    def of_lines(cls, title: str, lines: Iterable[str]) -> "Section":
        """Read `name=value` lines. A flag is a name alone."""
        section = cls(title, {})
        for line in filter(str.strip, lines):
            name, _, value = line.partition("=")
            if name.strip() in section.fields:
                raise section.error(f"has two lines for {name[:40]!r}")
            section.fields[name.strip()] = value
        return section

    def error(self, fault: str) -> ModelFileError:
        return ModelFileError(f"The LightGBM model's {self.title} {fault}.")

    def words(self, name: str, count: int | None = None) -> list[str]:
        """Return a field's items. Only a space divides them: names may hold other blanks."""
        if name not in self.fields and count != 0:
            raise self.error(f"has no {name!r}")
        words = [word for word in self.fields.get(name, "").split(" ") if word]
        if count not in (None, len(words)):
            raise self.error(f"has {len(words)} values for {name!r}, where {count} are needed")
        return words

    def numbers(self, name: str, count: int) -> Array:
        """Return float64 values, none of them NaN."""
        values = self._parsed(name, count, np.float64)
        if np.isnan(values).any():
            raise self.error(f"has NaN in {name!r}")
        return values

    def integers(self, name: str, count: int, lowest: int, highest: int = 2**31 - 1) -> Array:
        """Return int64 values within bounds."""
        values = self._parsed(name, count, np.int64)
        if len(outside := values[(values < lowest) | (values > highest)]):
            raise self.error(f"has {outside[0]} in {name!r}, outside {lowest} to {highest}")
        return values

    def integer(
        self, name: str, lowest: int, highest: int = 2**31 - 1, default: int | None = None
    ) -> int:
        if default is not None and name not in self.fields:
            return default
        return int(self.integers(name, 1, lowest, highest)[0])

    def _parsed(self, name: str, count: int, dtype: type) -> Array:
        words = self.words(name, count)
        try:
            return np.array(words, dtype)
        except (ValueError, OverflowError) as error:
            raise self.error(f"has a bad number in {name!r} ({str(error)[:100]})") from None


@attrs.frozen(kw_only=True)
class ModelText:
    """A whole file. `category_names` has a list for each category column of a pandas frame."""

    header: Section
    version: str
    trees: list[Section]
    parameters: Section
    category_names: list[list[Any]]
    is_before_2_2: bool


def split_model(content: bytes) -> ModelText:
    """Divide a file, and make sure that it is whole."""
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise ModelFileError(f"The LightGBM model is not UTF-8 text: {error}.") from None
    end = _END_OF_TREES.search(text)
    if end is None:
        raise ModelFileError("The LightGBM model is truncated: it has no 'end of trees' line.")
    start, *numbered = _TREE.split(text[: end.start()])
    header, tail = Section.of_lines("header", start.split("\n")), text[end.start() :]
    if (version := header.fields.get("version", "v2").strip()) not in _VERSIONS:
        raise header.error(f"has the version {version[:20]!r}; only up to 'v4' can be read")
    trees: list[Section] = []
    for number, lines in zip(numbered[::2], numbered[1::2], strict=True):
        if number.strip() != str(len(trees)):
            raise ModelFileError(
                f"The LightGBM model has tree {number[:20]!r} where tree {len(trees)} should be."
            )
        trees.append(Section.of_lines(f"tree {len(trees)}", lines.split("\n")))
    # The sizes themselves are in bytes, and so are wrong once line endings have been converted.
    if "tree_sizes" in header.fields and len(sizes := header.words("tree_sizes")) != len(trees):
        raise header.error(f"lists {len(sizes)} trees, but the file holds {len(trees)}")

    is_before_2_2 = end[1] == "feature importances:"
    tail, has_names, names = tail.partition(_PANDAS)
    _, has_end, rest = tail.partition("\nend of parameters")
    # A file cut here still has its trees, but may have lost the names of its categories.
    if not has_names and (rest.strip() or not (has_end or is_before_2_2)):
        raise ModelFileError("The LightGBM model is truncated or damaged after its trees.")
    return ModelText(
        header=header,
        version=version,
        trees=trees,
        parameters=Section("parameter list", dict(_PARAMETER.findall(tail))),
        category_names=_category_names(names) if has_names else [],
        is_before_2_2=is_before_2_2,
    )


def _category_names(text: str) -> list[list[Any]]:
    subject = "The LightGBM model's 'pandas_categorical'"
    try:
        lists = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{subject} is truncated or damaged: {error}.") from None
    if lists is None:
        return []
    if not isinstance(lists, list) or not all(map(_are_names, lists)):
        raise ModelFileError(f"{subject} must hold lists of distinct strings or numbers.")
    return lists


def _are_names(names: Any) -> bool:
    return (
        isinstance(names, list)
        and all(isinstance(name, str | int | float) for name in names)
        and len(set(names)) == len(names)
    )
