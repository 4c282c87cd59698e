"""numba's compiler pipeline, with needless passes dropped and the other patches plugged in."""

import gc
import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.ir_utils import build_definitions
from numba.core.ssa import reconstruct_ssa

from graftboost.core.compute.numba_patches.contexts import quick_target, quick_typing
from graftboost.core.compute.numba_patches.linking import KernelLibrary, SubroutineLibrary
from graftboost.core.compute.numba_patches.lowering import ShortLowering

# The garbage collector's threshold while compiling. At the usual 700 it takes a tenth of the time.
_OBJECTS_PER_COLLECTION = 200_000


@register_pass(mutates_CFG=True, analysis_only=False)
class _AssignOnce(untyped_passes.ReconstructSSA):  # type: ignore[misc]
    _name = "graftboost_ssa"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _StripPhis(typed_passes.PreLowerStripPhis):  # type: ignore[misc]
    _name = "graftboost_strip_phis"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = self._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


# Each pass maps to its replacement, or to None if it is dropped. The first of these fuses array
# expressions, which kernels lack. The second marks where to release references, and we count none.
_ALWAYS = {typed_passes.NopythonRewrites: None, typed_passes.IRLegalization: None}
# numba repeats its liveness analysis after these passes. Plain functions (`_is_plain`) need none.
_IF_PLAIN = {
    untyped_passes.IRProcessing: None,
    untyped_passes.InlineClosureLikes: None,
    untyped_passes.ReconstructSSA: _AssignOnce,
    typed_passes.PreLowerStripPhis: _StripPhis,
    typed_passes.NativeLowering: ShortLowering,
}


def _is_plain(code: CodeType) -> bool:
    """Whether a function has no closure, `try`, `with` or `yield`."""
    has_closures = any(isinstance(constant, CodeType) for constant in code.co_consts)
    return not (has_closures or code.co_exceptiontable or code.co_flags & inspect.CO_GENERATOR)


class _Compiler(Compiler):  # type: ignore[misc]
    new_library: Callable[[Any, str], Any]

    def compile_extra(self, function: Any) -> Any:
        library = self.new_library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        self.state.typingctx = quick_typing(self.state.typingctx)
        self.state.targetctx = quick_target(self.state.targetctx)
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_PER_COLLECTION))
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)

    def define_pipelines(self) -> list[Any]:
        is_plain = _is_plain(self.state.func_id.code) and not self.state.flags.debuginfo
        changes = _ALWAYS | _IF_PLAIN if is_plain else _ALWAYS
        (pipeline,) = super().define_pipelines()
        steps = [(changes.get(step, step), purpose) for step, purpose in pipeline.passes]
        pipeline.passes = [(step, purpose) for step, purpose in steps if step is not None]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    """The `pipeline_class` for kernels."""

    new_library = KernelLibrary


def subroutine_compiler(attributes: tuple[str, ...]) -> type:
    """Return a `pipeline_class` for subroutines, which get those LLVM function attributes."""

    class SubroutineCompiler(_Compiler):
        new_library = staticmethod(partial(SubroutineLibrary, attributes=attributes))

    return SubroutineCompiler
