"""Lowers numba's typed IR to LLVM IR, with fewer instructions than numba would emit."""

import collections
from typing import Any

from numba.core import analysis, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from graftboost.core.compute.numba_patches.folding import FoldingBuilder, drop_unused


class _Lower(Lower):  # type: ignore[misc]
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = FoldingBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def lower_normal_function(self, description: Any) -> None:
        super().lower_normal_function(description)
        drop_unused(self.function)

    def _find_singly_assigned_variable(self) -> None:
        """Give no stack slot to a variable whose only assignment dominates all its uses.

        numba does so only for variables used within one block. Blocks are lowered in label order,
        so the assignment must also have the lower label.
        """
        assigned = collections.defaultdict(list)
        for label, block in self.blocks.items():
            for assignment in block.find_insts(ir.Assign):
                assigned[assignment.target.name].append(label)
        homes = {name: labels[0] for name, labels in assigned.items() if len(labels) == 1}
        dominators = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        for label, names in analysis.compute_use_defs(self.blocks).usemap.items():
            for name in names & homes.keys():
                if homes[name] >= label or homes[name] not in dominators.get(label, ()):
                    del homes[name]
        self._singly_assigned_vars = set(homes)
        self._blk_local_varmap: dict[str, Any] = {}


@register_pass(mutates_CFG=True, analysis_only=False)
class ShortLowering(NativeLowering):  # type: ignore[misc]
    """The lowering pass. Generators, `try` and debug info need stack slots, and cannot use it."""

    _name = "graftboost_lowering"
    lowering_class = _Lower
