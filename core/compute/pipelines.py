"""The steps by which numba compiles our functions, less those that they have no use for."""

import copy
import gc
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from numba.core.compiler import Compiler
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.types import Type
from numba.core.untyped_passes import InlineClosureLikes

from graftboost.core.compute.indexing import with_short_indexing
from graftboost.core.compute.linking import KernelLibrary, SubroutineLibrary

# One fuses array expressions, which allocate, and one marks where references are to be dropped.
_NEEDLESS_PASSES = (NopythonRewrites, IRLegalization)
# At the usual 700, a tenth of the time goes on looking for cycles in what is still being built.
_OBJECTS_PER_COLLECTION = 200_000

_resolved: dict[Any, Any] = {}


def _with_memory(context: Any) -> Any:
    """Return a copy of a typing context that resolves each kind of call once."""
    own = copy.copy(context)

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        find = partial(type(context).resolve_function_type, context, function, arguments, keywords)
        # A constant index comes as itself, and before Python 3.12 a slice has no hash.
        if keywords or not all(isinstance(argument, Type) for argument in arguments):
            return find()
        key = (function, *arguments)
        if _resolved.get(key) is None:
            _resolved[key] = find()
        return _resolved[key]

    own.resolve_function_type = resolve
    return own


class _Compiler(Compiler):  # type: ignore[misc]
    new_library: Callable[[Any, str], Any]

    def compile_extra(self, function: Any) -> Any:
        library = self.new_library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        self.state.targetctx = with_short_indexing(self.state.targetctx)
        self.state.typingctx = _with_memory(self.state.typingctx)
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_PER_COLLECTION))
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)

    def define_pipelines(self) -> list[Any]:
        constants = self.state.func_id.code.co_consts
        has_closures = any(isinstance(constant, CodeType) for constant in constants)
        needless = _NEEDLESS_PASSES if has_closures else (*_NEEDLESS_PASSES, InlineClosureLikes)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in needless]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(_Compiler):
    """A `pipeline_class` for functions that Python calls."""

    new_library = KernelLibrary


def subroutine_compiler(*attributes: str) -> type:
    """Return a `pipeline_class` for functions that it never does, with those LLVM attributes."""

    class SubroutineCompiler(_Compiler):
        new_library = partial(SubroutineLibrary, attributes=attributes)

    return SubroutineCompiler
