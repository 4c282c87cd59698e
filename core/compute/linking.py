"""Compiling each line of a kernel once.

numba optimises each function three times and makes machine code of it, then links its LLVM module
into every caller and does it all again. Code five calls deep is built six times, though only the
last build ever runs. Here a subroutine stays a plain module, and a kernel links in all that it
reaches and optimises the whole once.
"""

import copy
import gc
from collections.abc import Callable
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.types import Type
from numba.core.untyped_passes import InlineClosureLikes

from graftboost.core.compute.indexing import with_short_indexing

# One fuses array expressions, which allocate, and one marks where references are to be dropped.
_NEEDLESS_PASSES = (NopythonRewrites, IRLegalization)
# At the usual 700, a tenth of the time goes on looking for cycles in what is still being built.
_OBJECTS_PER_COLLECTION = 200_000
_MAY_BE_DROPPED = (llvm.Linkage.external, llvm.Linkage.linkonce_odr)

_resolved: dict[Any, Any] = {}


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _link_callees(self, module: Any) -> None:
        reached = list(dict.fromkeys(self._linking_libraries))
        for library in reached:  # It grows by what the subroutines call.
            if isinstance(library, _SubroutineLibrary):
                reached += [
                    it for it in dict.fromkeys(library._linking_libraries) if it not in reached
                ]
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)


class _SubroutineLibrary(_Library):
    def __init__(self, codegen: Any, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(codegen, name)
        self._attributes = attributes

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and not function.linkage:
                for attribute in self._attributes:
                    function.attributes.add(attribute)
        super().add_ir_module(module)

    @property
    def codegen(self) -> Any:
        # There is no machine code in which to store the function's Python environment.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Only a function that numba compiles in its usual way asks, and it needs all callees."""
        module = super()._get_module_for_linking().clone()
        self._link_callees(module)
        return module


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        defined = (it for it in self._final_module.functions if not it.is_declaration)
        self._own = {function.name for function in defined}
        self._link_callees(self._final_module)
        self._linking_libraries: list[Any] = []
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_linked = not function.is_declaration and function.name not in self._own
            if is_linked and function.linkage in _MAY_BE_DROPPED:
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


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
    new_library: Callable[[Any, str], _Library]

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

    new_library = _KernelLibrary


def subroutine_compiler(*attributes: str) -> type:
    """Return a `pipeline_class` for functions that it never does, with those LLVM attributes."""

    class SubroutineCompiler(_Compiler):
        new_library = partial(_SubroutineLibrary, attributes=attributes)

    return SubroutineCompiler
