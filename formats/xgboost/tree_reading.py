"""Turning the trees of XGBoost's files into ours.

All trees' nodes are concatenated, so that each check is one pass and not one for each tree.
"""

from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError, PluginError
from graftboost.extend import LEAF, Array, LinearLeaves, Topology, Tree
from graftboost.formats.xgboost import category_sets, fields, notes, rearranging


@attrs.frozen(eq=False)
class FileTrees:
    """The trees' arrays as the file has them, and each tree's number of outputs."""

    sections: list[dict[str, Any]]
    bounds: Array
    widths: list[int]
    columns: dict[str, Array]
    values: list[Array]  # The base_weights of each tree

    @classmethod
    def of(cls, sections: list[dict[str, Any]], outputs: int) -> "FileTrees":
        sizes, widths, values = [0], [], []
        for index, section in enumerate(sections):
            try:
                header = fields.field(section, "tree_param", dict)
                size = fields.count(header, "num_nodes")
                width = max(1, fields.count(header, "size_leaf_vector", 1))
                if size == 0 or width not in (1, outputs):
                    raise ModelFileError(f"It has {size} nodes with {width} values each.")
                weights = fields.reals(section, "base_weights")
                values.append(fields.sized(weights, "base_weights", size * width))
            except ModelFileError as error:
                raise ModelFileError(f"In tree {index}: {error}") from None
            sizes.append(size)
            widths.append(width)
        columns = {
            key: _column(sections, sizes[1:], key, dtype, is_optional)
            for key, dtype, is_optional in (
                ("left_children", np.int32, False),
                ("right_children", np.int32, False),
                ("split_indices", np.int32, False),
                ("split_conditions", np.float32, False),
                ("default_left", np.bool_, False),
                ("split_type", np.bool_, True),
                ("loss_changes", np.float64, True),
                ("sum_hessian", np.float64, True),
            )
        }
        return cls(sections, np.cumsum(sizes), widths, columns, values)

    @property
    def fingerprint_arrays(self) -> list[Array]:
        """The arrays that change if XGBoost adds, slices, prunes or refreshes trees."""
        return [self.columns["split_conditions"], self.columns["sum_hessian"]]


@attrs.frozen(eq=False)
class ReadTrees:
    """`largest_codes` has the highest category that any split lists, by feature."""

    trees: list[Tree]
    largest_codes: dict[int, int]
    numeric_features: Array


def read_trees(table: FileTrees, num_features: int, own: dict[str, Any] | None) -> ReadTrees:
    """Check the trees and build them from the table's own arrays, which uses it up.

    `own` is our notes on them, if the file is ours.
    """
    columns = table.columns
    in_file = Topology.of(
        table.bounds, columns["left_children"], columns["right_children"], ModelFileError
    )
    orphans = in_file.orphans()
    is_deleted = np.isin(columns["split_indices"][orphans], (fields.LARGEST_INDEX, -1))
    in_file.refuse(orphans[~is_deleted | (in_file.left[orphans] != LEAF)], "has no parent")
    splits, features = in_file.splits, columns["split_indices"][in_file.splits]
    in_file.refuse(
        splits[(features < 0) | (features >= num_features)],
        f"splits on a feature out of range: the model has {num_features}",
    )
    is_categorical = columns["split_type"][splits]
    is_split = in_file.left != LEAF
    is_numeric = is_split & ~columns["split_type"]
    values = _values(table, in_file, is_own=own is not None)
    # The columns are changed in place, since fresh memory costs more than the arithmetic.
    threshold = columns["split_conditions"]
    threshold.view(np.int32)[:] *= is_numeric
    columns["split_indices"] *= is_split
    in_file.refuse(np.flatnonzero(np.isnan(threshold)), "has a threshold of NaN")
    notes.add_lost_bits(columns["loss_changes"], own or {}, "gain", splits)
    notes.add_lost_bits(columns["sum_hessian"], own or {}, "cover", splits)
    nodes = {
        "feature": columns["split_indices"],
        "threshold": threshold,
        "default_left": columns["default_left"] & is_split,
        "gain": columns["loss_changes"],
        "cover": columns["sum_hessian"],
        "zero_is_missing": np.zeros(len(is_split), np.bool_),
    }
    if own and "zero_is_missing" in own:
        marks = fields.integers(own, "zero_is_missing")
        nodes["zero_is_missing"][:] = fields.sized(marks, "zero_is_missing", len(is_split))
    if own and "wide_thresholds" in own:
        wide = nodes["wide_threshold"] = np.full(len(is_split), np.nan)
        noted = fields.reals(own, "wide_thresholds")
        with np.errstate(invalid="ignore"):  # A damaged file may hold a signalling NaN.
            wide[splits] = fields.sized(noted, "wide_thresholds", len(splits))
        is_misplaced = ~np.isnan(wide) & ~is_numeric
        in_file.refuse(np.flatnonzero(is_misplaced), "has two thresholds that disagree")
    owners, codes = category_sets.listed_categories(table.sections, in_file, splits[is_categorical])
    word_counts = category_sets.count_words(
        len(is_split), splits[is_categorical], owners, codes, own
    )

    topology = in_file
    if len(misplaced := np.append(orphans, in_file.backward_splits())):
        topology, former = rearranging.renumbered(in_file, misplaced)
        nodes = {key: array[former] for key, array in nodes.items()}
        values, word_counts = values[former], word_counts[former]
        new_index = np.zeros(len(is_split), np.int64)
        new_index[former] = np.arange(len(former))
        owners = new_index[owners]
    if not np.isfinite(values).all():
        topology.refuse(
            np.flatnonzero(~np.isfinite(values).all(1)), "has a value that is not finite"
        )
    if own is None:
        _estimate_splits(topology, values, nodes["cover"])
    nodes["right"] = topology.right
    if max(table.widths, default=1) > 1 or own is None:  # XGBoost reuses a leaf's entry.
        nodes["right"] = np.where(topology.left == LEAF, LEAF, topology.right)

    largest = dict.fromkeys(np.unique(features[is_categorical]).tolist(), -1)
    order = np.argsort(codes)
    largest.update(
        zip(nodes["feature"][owners[order]].tolist(), codes[order].tolist(), strict=True)
    )
    nodes["value"] = values
    words = category_sets.category_words(word_counts, owners, codes)
    nodes["category_starts"], nodes["category_words"] = words
    trees = topology.trees(nodes, table.widths)
    linear = fields.field(own or {}, "linear", dict, {})
    for index, tree in enumerate(trees if linear else ()):
        if (section := fields.field(linear, str(index), dict, None)) is not None:
            leaves = _linear_leaves(section, tree.num_nodes, tree.num_outputs, num_features)
            trees[index] = attrs.evolve(tree, linear=leaves)
    if own and "mirrored" in own:
        trees = _unmirrored(trees, fields.integers(own, "mirrored"))
    return ReadTrees(trees, largest, features[~is_categorical])


def _unmirrored(trees: list[Tree], noted: Array) -> list[Tree]:
    """Turn back the splits that we mirrored. `noted` has a count for each categorical split."""
    marks = [tree.is_categorical for tree in trees]
    sizes = [int(is_categorical.sum()) for is_categorical in marks]
    parts = np.split(fields.sized(noted, "mirrored", sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
    restored = []
    for tree, is_categorical, part in zip(trees, marks, parts, strict=False):
        counts = np.zeros(tree.num_nodes, np.int64)
        counts[is_categorical] = part
        if (tree.right != tree.left + 1)[counts > 0].any():
            raise ModelFileError("The children of a mirrored split are not side by side.")
        restored.append(rearranging.mirrored(tree, counts.clip(0))[0])
    return restored


def _column(
    sections: list[dict[str, Any]], sizes: list[int], key: str, dtype: type, is_optional: bool
) -> Array:
    """Concatenate an array of all trees. Files hold float32, even what is returned as float64."""
    parts: list[Any] = [section.get(key) for section in sections]
    short = np.dtype(np.float32 if dtype is np.float64 else dtype)
    if set(map(type, parts)) == {np.ndarray} and list(map(len, parts)) == sizes:
        stored = {part.dtype for part in parts}
        if stored == {np.dtype(np.uint8 if dtype is np.bool_ else short).newbyteorder(">")}:
            with np.errstate(invalid="ignore"):  # A damaged file may hold a signalling NaN.
                return np.concatenate(parts, dtype=dtype, casting="unsafe")  # As UBJSON has them.
    read, parts = fields.reals if short.kind == "f" else fields.integers, []
    for section, size in zip(sections, sizes, strict=True):
        try:
            is_absent = is_optional and key not in section
            part = (
                np.zeros(size, dtype) if is_absent else fields.sized(read(section, key), key, size)
            )
        except ModelFileError as error:
            raise ModelFileError(f"In tree {len(parts)}: {error}") from None
        if dtype is np.int32 and part.itemsize > 4:  # The cast must not wrap into range.
            part = np.clip(part.astype(np.int64), -2, fields.LARGEST_INDEX)
        parts.append(part)
    with np.errstate(over="ignore", invalid="ignore"):
        joined = np.concatenate(parts or [np.empty(0)], dtype=short, casting="unsafe")
        return joined.astype(dtype, copy=False)


def _values(table: FileTrees, topology: Topology, is_own: bool) -> Array:
    """Return float32 (nodes, outputs of the widest tree). Only ours have values at splits."""
    widest = max(table.widths, default=1)
    if len(topology.left) * widest > 64 * sum(part.size for part in table.values) + 2**24:
        raise ModelFileError(f"Few of its trees have {widest} outputs, and most have one.")
    with np.errstate(over="ignore", invalid="ignore"):
        if is_own and set(table.widths) == {widest}:
            return np.concatenate(table.values, dtype=np.float32, casting="unsafe").reshape(
                -1, widest
            )
        values = np.zeros((len(topology.left), widest), np.float32)
        values[:, 0] = table.columns["split_conditions"]
        for index, (section, width) in enumerate(zip(table.sections, table.widths, strict=True)):
            if width == 1 and not is_own:
                continue
            rows = slice(*topology.bounds[index : index + 2])
            values[rows, :width] = table.values[index].reshape(-1, width)
            if "leaf_weights" in section and not is_own:
                leaves = rows.start + np.flatnonzero(topology.left[rows] == LEAF)
                weights, entries = fields.reals(section, "leaf_weights"), topology.right[leaves]
                is_bad = (entries < 0) | (entries >= len(weights) // width)
                topology.refuse(leaves[is_bad], "has no entry in 'leaf_weights'")
                values[leaves] = weights[entries[:, None] * np.int64(width) + np.arange(width)]
    if not is_own:
        values[topology.splits] = 0
    return values


def _estimate_splits(topology: Topology, values: Array, cover: Array) -> None:
    """Give each split the mean of its children, as the file's learning rate is unknown.

    In a tree that records no covers, each leaf gets a cover of 1.
    """
    topology.refuse(np.flatnonzero(~np.isfinite(cover)), "has a cover that is not finite")
    lacks_cover = np.repeat(cover[topology.bounds[:-1]] == 0, np.diff(topology.bounds))
    cover[lacks_cover] = 1
    for splits, children in reversed(topology.levels()):
        first, second = children.T
        total = cover[first] + cover[second]
        cover[splits] = np.where(lacks_cover[splits], total, cover[splits])
        share = np.divide(cover[first], total, np.full(len(total), 0.5), where=total > 0)
        share = np.clip(share, 0, 1)[:, None]
        values[splits] = share * values[first] + (1 - share) * values[second]


def _linear_leaves(section: dict[str, Any], nodes: int, width: int, features: int) -> LinearLeaves:
    names = attrs.fields_dict(LinearLeaves)
    parts = notes.unpack_arrays({name: fields.field(section, name, dict) for name in names})
    if any(part.dtype.kind not in "iuf" for part in parts.values()):
        raise ModelFileError("A tree's linear leaves must hold numbers.")
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            linear = LinearLeaves(**parts)
    except PluginError as error:
        raise ModelFileError(str(error)) from None
    if linear.intercepts.shape != (nodes, width):
        raise ModelFileError("A tree's linear leaves do not fit its nodes.")
    if ((linear.features < 0) | (linear.features >= features)).any():
        raise ModelFileError("A linear leaf uses a feature out of range.")
    return linear
