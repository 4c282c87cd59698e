"""Keeping from a model what it must not learn: rare categories, and columns that number the rows.

The result is a schema. Later data is aligned to it as to any model's, so no column is derived.
"""

import itertools
import numbers
import re
from collections.abc import Collection
from typing import Any

import attrs
import numpy as np

from graftboost.auto.encoding import STATISTICS_FOLDS, aligned, with_columns
from graftboost.auto.statistics import (
    MANY_ROWS,
    PseudoResiduals,
    are_common,
    codes_in,
    is_significant,
    share_explained,
)
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.contracts.callback import Callback, Training
from graftboost.core.data.features import SparseFeatures
from graftboost.core.data.identity import DATES, Kind, number_of, value_of
from graftboost.core.data.schema import Levels
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.splitting import Splitter
from graftboost.core.model.tree import Forest, Member, unchecked_tree

FEW_CATEGORIES = 8

_ORDERED_BINS = 16
_GLANCED_ROWS = 256
_GOLDEN_RATIO = 0.6180339887498949
# A number with a currency, a percent sign, a decimal comma or commas between its thousands
_AMOUNT = re.compile(r"\s*-?[$€£¥₹]?\s?-?\d+([.,]\d{3})*([.,]\d+)?\s?[%$€£¥₹]?\s*")
_AMOUNTS_MARK = re.compile("[,%$€£¥₹]")


def cleaned(
    raw: Dataset, residuals: PseudoResiduals, splitter: Splitter, wanted: Collection[int]
) -> Dataset:
    """Return the rows to train on. The user has said that the `wanted` columns are features.

    Text that spells numbers or dates becomes those. Rare categories lose their names, and share a
    spare code with unseen ones. The column of groups, and any that numbers the rows, become
    constant.
    """
    schema, ignored = raw.schema, {splitter.group_column}
    if raw.num_features > len(numbering := row_numbers(raw) - {*wanted, splitter.time_column}):
        ignored |= numbering
    blank = [column for column in ignored if column is not None]
    if not (schema.levels or blank):
        return raw
    levels, kinds, common = {}, dict(schema.kinds), {}
    types = list(schema.types or ("float",) * schema.num_features)
    for column, given in schema.levels.items():
        codes = codes_in(raw, column)
        # Files' numbers and dates are read as such already.
        is_text = column not in ignored and not (given.are_declared or schema.file_options)
        kind = _kind_spelt_by(given) if is_text else None
        if kind and (column in wanted or _are_ordered(raw, column, kind, residuals, splitter)):
            kinds[column], types[column] = kind, "float"
            continue
        is_common = are_common(codes + 1, given.count + 1, splitter.groups)[1:]
        if is_text and is_common[codes[codes >= 0]].sum() < np.count_nonzero(codes >= 0) / 2:
            _refuse_amounts(given, schema.describe(column))
        common[column] = np.flatnonzero(is_common & (column not in ignored))
        levels[column] = _without_rare_names(given, common[column])
    schema = attrs.evolve(schema, levels=levels, kinds=kinds, types=schema.types and tuple(types))
    data = aligned(raw, schema)

    def cells_of(column: int) -> Array:
        if column in ignored:
            return np.zeros(1)
        codes = codes_in(data, column)
        is_rare = (codes >= 0) & ~np.isin(codes, common[column])
        # A handful of rows cannot tell how unseen categories behave, so they count as missing.
        spare = levels[column].count - 1 if is_rare.sum() >= MANY_ROWS else np.nan
        return np.where(is_rare, spare, np.where(codes < 0, np.nan, codes))

    features = with_columns(data.features, {*levels, *blank}, cells_of)
    return data.replace(features=features, schema=schema, mappers=None, source=None)


def _without_rare_names(given: Levels, common: Array) -> Levels:
    """Return levels with a spare code, in which only the `common` codes have their names.

    Codes keep their values, since an array of them may stand in for the frame later.
    """
    count = int(common.max(initial=-1)) + 1
    if given.names is None:
        return Levels(count + 1, has_spare=True)
    kept = {code: given.names[code] for code in common.tolist()}
    placeholders: Any = (f"(rare {number})" for number in itertools.count())
    if all(isinstance(name, numbers.Real) for name in kept.values()):
        placeholders = itertools.count(-(2**30))
    taken = set(kept.values())
    unused = (name for name in placeholders if name not in taken)
    names = tuple(kept[code] if code in kept else next(unused) for code in range(count))
    return Levels(count + 1, names, has_spare=True, are_declared=given.are_declared)


def _kind_spelt_by(levels: Levels) -> Kind | None:
    """Return whether a column's texts are all numbers or all dates, or None if they are neither."""
    names = levels.names or ()
    for kind in (Kind.NUMBERS, *DATES) if names else ():
        if all(isinstance(name, str) and value_of(name, kind) is not None for name in names):
            return kind
    return None


def _refuse_amounts(levels: Levels, subject: str) -> None:
    """Raise if rare categories, from which nothing would be learnt, are amounts like $1,500."""
    amounts = [name for name in map(str, levels.names or ()) if _AMOUNT.fullmatch(name)]
    marked = list(filter(_AMOUNTS_MARK.search, amounts))
    if marked and len(amounts) > max(FEW_CATEGORIES, 0.9 * levels.count):
        raise DataError(
            f"The {subject} holds amounts as text, such as {marked[0]!r}, whose marks can be read "
            "in several ways. Convert it to numbers, or to the dtype 'category' if it holds codes."
        )


def _are_ordered(
    raw: Dataset, column: int, kind: Kind, residuals: PseudoResiduals, splitter: Splitter
) -> bool:
    """Whether a column of text holds quantities, and not codes that happen to be digits."""
    levels = raw.schema.levels[column]
    if len(names := levels.names or ()) <= FEW_CATEGORIES:
        return False
    if kind in DATES:
        return True
    values = np.array([np.nan if (it := number_of(name)) is None else it for name in names], float)
    if (values[np.isfinite(values)] % 1).any():
        return True
    # Whole numbers are quantities if their order tells about as much as they do one by one.
    codes, splits = codes_in(raw, column), splitter.cover(STATISTICS_FOLDS)
    cells = np.append(values, np.nan)[codes]
    bins = np.searchsorted(np.sort(cells), cells) * _ORDERED_BINS // len(cells)
    by_order, by_name = (
        share_explained(residuals.values, residuals.out_of_fold(places, count, splits)).max()
        for places, count in ((bins, _ORDERED_BINS), (codes + 1, levels.count + 1))
    )
    return bool(is_significant(by_order, raw.num_rows) and by_order > 0.9 * by_name)


def row_numbers(raw: Dataset) -> set[int]:
    """Return the columns of whole numbers that lie too close together to all differ by chance."""
    features, schema, rows = raw.features, raw.schema, raw.num_rows
    if isinstance(features, SparseFeatures):
        columns, stored = np.unique(features.matrix.indices, return_counts=True)
        columns = columns[stored >= rows - 1]
    else:
        columns = np.arange(raw.num_features)
    glance = np.sort(features.read_wide(slice(_GLANCED_ROWS), columns), axis=0)
    may_be = (np.abs(glance) < 2**53).all(axis=0)
    columns, glance = columns[may_be], glance[:, may_be]
    found = set()
    for column in columns[(glance % 1 == 0).all(axis=0) & np.diff(glance, axis=0).all(axis=0)]:
        if column in schema.levels or schema.kinds.get(column, Kind.NUMBERS) != Kind.NUMBERS:
            continue
        steps = np.diff(np.sort(features.read_wide(slice(None), np.array([column]))[:, 0]))
        if ((steps > 0) & (steps < 2**53)).all() and not (steps % 1).any():
            # As with birthdays, n draws from m values all differ with a chance of exp(-n² / 2m).
            values = steps.sum() / np.gcd.reduce(steps.astype(np.int64))
            if rows**2 > 20 * values and values < 20 * rows:
                found.add(int(column))
    return found


@attrs.frozen(eq=False)
class UnseenCategories(Callback):
    """Makes a forest score an unseen category as an average one.

    Each round sends it the way of one known category, and those take turns in proportion to their
    rows. If the spare code had rows of rare categories to learn from, it goes their way instead.
    """

    _shares: dict[int, Array]  # By column: the cumulative share of rows that each code stands for
    _unknown: dict[int, int]  # By column: a bit for each code that had no rows
    _complete: Collection[int]  # The columns without missing values, which then count as unseen

    @classmethod
    def of(cls, data: Dataset) -> "UnseenCategories":
        """Take the rows that `cleaned` returned."""
        shares, unknown, complete = {}, {}, set()
        for column, levels in data.schema.levels.items():
            counts = np.bincount(codes_in(data, column) + 1, minlength=levels.count + 1)
            if not counts[0]:
                complete.add(column)
            unknown[column] = int.from_bytes(
                np.packbits(counts[1:] == 0, bitorder="little"), "little"
            )
            if counts[-1]:
                counts[:-1] = 0
            shares[column] = counts[1:].cumsum() / max(1, int(counts[1:].sum()))
        return cls(shares, unknown, complete)

    def after_training(self, training: Training) -> None:
        self.make_average(training.learner)

    def make_average(self, learner: Learner) -> None:
        snapshot = learner.snapshot()
        if self._shares and isinstance(forest := snapshot.model, Forest):
            rounds = tuple(
                tuple(self._rerouted(member, index) for member in members)
                for index, members in enumerate(forest.rounds)
            )
            learner.restore(attrs.evolve(snapshot, model=attrs.evolve(forest, rounds=rounds)))

    def _rerouted(self, member: Member, round_index: int) -> Member:
        if not len((tree := member.tree).category_words):
            return member
        turn, default_left = (0.5 + round_index * _GOLDEN_RATIO) % 1, tree.default_left.copy()
        old, starts = tree.category_words.astype("<u4").tobytes(), tree.category_starts.tolist()
        sets: list[bytes] = [b""] * tree.num_nodes
        for node, (start, stop) in enumerate(itertools.pairwise(starts)):
            if start == stop:
                continue
            column = int(tree.feature[node])
            shares, unknown = self._shares[column], self._unknown[column]
            bits = int.from_bytes(old[4 * start : 4 * stop], "little") & ~unknown
            goes_right = bits >> int(shares.searchsorted(turn, "right")) & 1
            size = 4 * -(-len(shares) // 32)
            sets[node] = (bits | unknown * goes_right).to_bytes(size, "little")
            if column in self._complete:
                default_left[node] = not goes_right
        changed: dict[str, Array] = {
            "category_words": np.frombuffer(b"".join(sets), "<u4").astype(np.uint32),
            "category_starts": np.array([0, *map(len, sets)], np.int64).cumsum() // 4,
            "default_left": default_left,
        }
        return Member(unchecked_tree(changed, tree), member.first_output, member.weight)
