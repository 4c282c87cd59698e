"""Reading the `gradient_booster` section of a model."""

import math
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array, Forest, LinearModel, Member, NamedArrays
from graftboost.formats.xgboost import fields, json_text, notes, ubjson
from graftboost.formats.xgboost.tree_reading import FileTrees, ReadTrees, read_trees

# The booster's name in a file that XGBoost would misread. It refuses a name that it does not know.
NEEDS_GRAFTBOOST = "needs graftboost"
NAMED_ARRAYS = "named_arrays"


@attrs.frozen(eq=False)
class OwnSection:
    """A plugin's own model: UBJSON of its NamedArrays, which the fingerprint covers whole."""

    content: Array

    @classmethod
    def of(cls, booster: dict[str, Any], features: int, outputs: int) -> "OwnSection":
        text = fields.field(fields.field(booster, "model", dict), NAMED_ARRAYS, str)
        return cls(np.frombuffer(notes.from_base64(text, NAMED_ARRAYS), np.uint8))

    @property
    def fingerprint_arrays(self) -> list[Array]:
        return [self.content]

    def read(self) -> NamedArrays:
        parts = fields.field({NAMED_ARRAYS: ubjson.decode(bytes(self.content))}, NAMED_ARRAYS, dict)
        outline = json_text.decode(fields.field(parts, "outline", str))
        return NamedArrays(outline, notes.unpack_arrays(fields.field(parts, "arrays", dict)))


@attrs.frozen(eq=False)
class LinearSection:
    """A linear model's weights, (features + 1, outputs), and the section that they are from."""

    model: dict[str, Any]
    weights: Array

    @classmethod
    def of(cls, booster: dict[str, Any], features: int, outputs: int) -> "LinearSection":
        model = fields.field(booster, "model", dict)
        weights = fields.sized(fields.reals(model, "weights"), "weights", (features + 1) * outputs)
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(model, weights.astype(np.float32).reshape(-1, outputs))

    @property
    def fingerprint_arrays(self) -> list[Array]:
        return [self.weights]

    def read(self, own: dict[str, Any] | None) -> LinearModel:
        weights, last_change, is_wide = self.weights.copy(), math.inf, False
        if own is not None:
            weights[-1] = fields.sized(fields.reals(own, "bias"), "bias", weights.shape[1])
            last_change = float(fields.sized(fields.reals(own, "last_change"), "last_change", 1)[0])
            if is_wide := "wide" in own:
                wide = fields.sized(fields.reals(own, "wide"), "wide", weights.size)
                weights = wide.reshape(weights.shape)
        if not np.isfinite(weights).all():
            raise ModelFileError("Its weights are not all finite.")
        rounds = fields.count(self.model, "boosted_rounds", int(weights.any()))
        return LinearModel(weights, rounds, last_change, is_wide)


@attrs.frozen(eq=False)
class ForestSection:
    """The trees of a model, wherever its booster keeps them, and their weights if it has any."""

    model: dict[str, Any]
    table: FileTrees
    weights: Array | None
    features: int
    outputs: int

    @classmethod
    def of(cls, booster: dict[str, Any], features: int, outputs: int) -> "ForestSection":
        model = fields.field(fields.field(booster, "gbtree", dict, booster), "model", dict)
        sections = fields.items(model, "trees", dict)
        declared = fields.count(fields.field(model, "gbtree_model_param", dict), "num_trees")
        if declared != len(sections):
            raise ModelFileError(f"'num_trees' is {declared}, but it holds {len(sections)} trees.")
        ids = [fields.count(section, "id", index) for index, section in enumerate(sections)]
        if sorted(ids) != list(range(len(ids))):
            raise ModelFileError("Its trees' ids do not run from 0 without a gap.")
        holder, weights = model if "weight_drop" in model else booster, None
        if "weight_drop" in holder:
            weights = fields.sized(fields.reals(holder, "weight_drop"), "weight_drop", len(ids))
        table = FileTrees.of([sections[index] for index in np.argsort(ids)], outputs)
        return cls(model, table, weights, features, outputs)

    @property
    def fingerprint_arrays(self) -> list[Array]:
        return self.table.fingerprint_arrays

    def read(self, own: dict[str, Any] | None, parallel_trees: int) -> tuple[Forest, ReadTrees]:
        found = read_trees(self.table, self.features, own)
        size, weights = len(found.trees), np.ones(len(found.trees))
        if own is not None:
            weights = fields.sized(fields.reals(own, "weights"), "weights", size)
        elif self.weights is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                weights = self.weights.astype(np.float32)
        if not np.isfinite(weights).all():
            raise ModelFileError("The weights of its trees are not all finite.")
        groups = self._groups().tolist()
        for index, (group, width) in enumerate(zip(groups, self.table.widths, strict=True)):
            if not 0 <= group <= self.outputs - width:
                raise ModelFileError(f"Tree {index} adds to output {group}, out of {self.outputs}.")
        members = tuple(map(Member, found.trees, groups, weights.astype(np.float64).tolist()))
        rounds = tuple(
            members[start:stop] for start, stop in pairwise(self._bounds(parallel_trees))
        )
        return Forest(self.features, self.outputs, rounds), found

    def parallel_trees(self, attributes: dict[str, str], configured: Any) -> int:
        """Return the trees of a round for each output. Before 1.6 it must be inferred."""
        stated = fields.count(self.model["gbtree_model_param"], "num_parallel_tree", 0)
        # A 1 may be no more than the placeholder of an older file that was saved again.
        if stated > 1 or (stated and "iteration_indptr" in self.model):
            return stated
        groups = self._groups()
        if self.outputs > 1 and groups.any():
            return max(1, int((groups != 0).argmax()))
        limit, best = (attributes.get(key, "") for key in ("best_ntree_limit", "best_iteration"))
        if not stated and limit.isdecimal() and best.isdecimal() and len(limit + best) < 20:
            configured = configured or int(limit) // (int(best) + 1)
        is_sound = not stated and isinstance(configured, int) and configured > 0
        return configured if is_sound and len(groups) % configured == 0 else 1

    def _groups(self) -> Array:
        groups = fields.integers(self.model, "tree_info")
        return fields.sized(groups, "tree_info", len(self.table.widths)).astype(np.int64)

    def _bounds(self, parallel_trees: int) -> list[int]:
        size = len(self.table.widths)
        if "iteration_indptr" not in self.model:
            step = parallel_trees * (self.outputs // max(self.table.widths, default=1))
            return [*range(0, size, step), size]
        bounds: list[int] = fields.integers(self.model, "iteration_indptr").astype(int).tolist()
        if bounds[:1] != [0] or bounds[-1] != size or bounds != sorted(set(bounds)):
            raise ModelFileError(
                f"'iteration_indptr' does not divide its {size} trees into rounds."
            )
        return bounds
