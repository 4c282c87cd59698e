"""Reading LIBSVM files: lines of `label qid:id index:value index:value ... # comment`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.schema import MAX_COLUMNS
from graftboost.core.io.files.options import LibsvmOptions
from graftboost.core.io.files.text import blocks_of_lines

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:nan|inf|infinity))"
_QID = r"qid:\d{1,15}"  # As many digits as float64 keeps
_PAIR = rf"\d{{1,30}}:{_NUMBER}"
_LINE = rf"^(({_NUMBER}([ \t]+{_QID})?|{_QID}|{_PAIR})([ \t]+{_PAIR})*)$"
_QID_INDEX = -1

# Training takes memory for each column, so a mistyped index must not set their number.
_PLAUSIBLE_COLUMNS = 2**20 + 1
_PLAUSIBLE_COLUMNS_PER_VALUE = 10


class _Rows(NamedTuple):
    lines: Array  # (rows,) line numbers
    label: Array  # (rows,) NaN if absent
    qid: Array  # (rows,) NaN if absent
    sizes: Array  # (rows,) the number of index:value pairs
    indices: Array  # (pairs,)
    values: Array  # (pairs,)


def read_libsvm(path: Path, options: LibsvmOptions) -> dict[str, Any]:
    blocks, first_line = [], 1
    for lines in blocks_of_lines(path, options.encoding):
        blocks.append(_parse(lines, first_line, options))
        first_line += len(lines)
    if not sum(len(block.lines) for block in blocks):
        raise DataError(f"{path.name} has no rows.")
    rows = _Rows(*map(np.concatenate, zip(*blocks, strict=True)))
    del blocks

    width = options.num_features or int(rows.indices.max(initial=0)) + 1
    plausible = max(_PLAUSIBLE_COLUMNS, _PLAUSIBLE_COLUMNS_PER_VALUE * len(rows.values))
    if options.num_features is None and width > plausible:
        raise DataError(
            f"Line {_line_of(rows, rows.indices.argmax())} has the index "
            f"{width - 1 + options.first_index}, in a file of only {len(rows.values)} values. "
            "If there really are that many columns, pass num_features."
        )
    starts = np.append(0, np.cumsum(rows.sizes))
    matrix = scipy.sparse.csr_matrix((rows.values, rows.indices, starts), (len(rows.lines), width))
    matrix.sum_duplicates()  # The values of a repeated index add up, as in any sparse matrix.

    arguments = {"data": matrix}
    for name, values in (("label", rows.label), ("qid", rows.qid)):
        is_absent = np.isnan(values)
        if not is_absent.any():
            arguments[name] = values
        elif not is_absent.all():
            raise DataError(f"Line {rows.lines[is_absent][0]} has no {name}, but other lines do.")
    return arguments


def _parse(lines: list[str], first_line: int, options: LibsvmOptions) -> _Rows:
    text = pa.array([line.partition("#")[0].strip() for line in lines], pa.large_string())
    is_row = pc.not_equal(text, "")
    text, line_numbers = text.filter(is_row), first_line + np.flatnonzero(is_row)
    if (bad := pc.index(pc.match_substring_regex(text, _LINE), False).as_py()) >= 0:
        raise DataError(
            f"Line {line_numbers[bad]} is not of the form 'label [qid:id] index:value ...', "
            f"with whole indices from 0: {text[bad].as_py()[:100]!r}"
        )
    # Make each line a list of numbers, with qid:7 as the pair -1 7. An odd count has a label.
    text = pc.replace_substring(pc.replace_substring(text, "qid", str(_QID_INDEX)), ":", " ")
    words = pc.ascii_split_whitespace(text)
    numbers, offsets = words.flatten().cast(pa.float64()).to_numpy(), words.offsets.to_numpy()
    starts, counts = offsets[:-1], np.diff(offsets)

    has_label = counts % 2 == 1
    label = np.where(has_label, numbers[starts], np.nan)
    for line in line_numbers[has_label & np.isnan(label)][:1]:
        raise DataError(f"The label on line {line} is NaN.")
    indices, values = np.delete(numbers, starts[has_label]).reshape(-1, 2).T
    is_qid, sizes = indices == _QID_INDEX, counts // 2
    qid = np.full(len(sizes), np.nan)
    qid[np.searchsorted(np.cumsum(sizes), np.flatnonzero(is_qid), side="right")] = values[is_qid]
    indices = indices[~is_qid] - options.first_index
    rows = _Rows(line_numbers, label, qid, sizes - ~np.isnan(qid), indices, values[~is_qid])

    limit = options.num_features or MAX_COLUMNS
    for place in np.flatnonzero((indices < 0) | (indices >= limit))[:1]:
        first = options.first_index
        raise DataError(
            f"Line {_line_of(rows, place)} has the index {indices[place] + first:.0f}, but with "
            f"first_index={first} and num_features={options.num_features}, indices run from "
            f"{first} to {limit - 1 + first}."
        )
    return rows._replace(indices=indices.astype(np.int32))


def _line_of(rows: _Rows, pair: Any) -> int:
    return int(rows.lines[np.searchsorted(np.cumsum(rows.sizes), pair, side="right")])
