"""Constant folding and dead code elimination, while the LLVM IR is being built.

LLVM would do both later, but until then every instruction must be built, printed, parsed and
linked. Over half of numba's instructions only pack values into structs and unpack them again.
"""

import operator
from typing import Any

from llvmlite import ir

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_ARITHMETIC = ("add", "bitcast", "icmp", "mul", "select", "sub", "xor")
_WITHOUT_EFFECT = frozenset((*_ARITHMETIC, "extractvalue", "getelementptr", "insertvalue", "load"))


def _number(value: Any) -> int | None:
    """Return the value of an integer constant, read as signed."""
    if not isinstance(value, ir.Constant) or not isinstance(value.type, ir.IntType):
        return None
    half = 1 << value.type.width - 1
    return (value.constant + half) % (2 * half) - half if isinstance(value.constant, int) else None


class FoldingBuilder(ir.IRBuilder):  # type: ignore[misc]
    """An IR builder that returns an existing value, where it can, instead of a new instruction."""

    def __init__(self, block: Any) -> None:
        super().__init__(block)
        self._extracted: dict[tuple[int, int, int], Any] = {}

    def extract_value(self, agg: Any, idx: Any, name: str = "") -> Any:
        if not isinstance(idx, int):
            for index in idx:
                agg = self.extract_value(agg, index)
            return agg
        while isinstance(agg, ir.InsertValue) and len(agg.indices) == 1:
            if agg.indices[0] == idx:
                return agg.value
            agg = agg.aggregate
        if isinstance(agg, ir.Constant) and agg.constant is None:  # All zero
            return agg.type.elements[idx](None)
        if self._anchor < len(self.block.instructions):  # A saved value may lie further down.
            return super().extract_value(agg, idx)
        key = (id(self.block), id(agg), idx)
        if key not in self._extracted:
            self._extracted[key] = super().extract_value(agg, idx)
        return self._extracted[key]

    def icmp_signed(self, cmpop: str, lhs: Any, rhs: Any, name: str = "") -> Any:
        left, right = _number(lhs), _number(rhs)
        if left is None or right is None:
            return super().icmp_signed(cmpop, lhs, rhs, name)
        return ir.IntType(1)(int(_COMPARISONS[cmpop](left, right)))

    def select(self, cond: Any, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        if _number(cond) is None:
            return super().select(cond, lhs, rhs, name, flags)
        return lhs if _number(cond) else rhs

    def add(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return _other_than(0, lhs, rhs) or super().add(lhs, rhs, name, flags)

    def mul(self, lhs: Any, rhs: Any, name: str = "", flags: Any = ()) -> Any:
        return _other_than(1, lhs, rhs) or super().mul(lhs, rhs, name, flags)


def _other_than(identity: int, lhs: Any, rhs: Any) -> Any:
    return rhs if _number(lhs) == identity else lhs if _number(rhs) == identity else None


def drop_unused(function: Any) -> None:
    """Remove the instructions that have no effect, and whose values nothing needs."""
    everything = [it for block in function.blocks for it in block.instructions]
    needed = [it for it in everything if it.opname not in _WITHOUT_EFFECT]
    kept = set(map(id, needed))
    for instruction in needed:  # A worklist, to which their operands are appended.
        incoming = [value for value, _ in getattr(instruction, "incomings", ())]
        for value in (*instruction.operands, *incoming):
            if isinstance(value, ir.Instruction) and id(value) not in kept:
                kept.add(id(value))
                needed.append(value)
    for block in function.blocks:
        block.instructions[:] = [it for it in block.instructions if id(it) in kept]
