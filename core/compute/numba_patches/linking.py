"""Optimises each subroutine once, as part of the kernel that calls it.

numba optimises each function three times and makes machine code of it, then links its LLVM module
into every caller and does it all again. Code five calls deep is built six times, though only the
last build ever runs. Here a subroutine stays an unoptimised module. A kernel links in every
subroutine that it reaches, and optimises the whole once.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary

_MAY_BE_DROPPED = (llvm.Linkage.external, llvm.Linkage.linkonce_odr)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _link_callees(self, module: Any) -> None:
        reached = list(dict.fromkeys(self._linking_libraries))
        for library in reached:  # A worklist, to which the subroutines' callees are appended.
            if isinstance(library, SubroutineLibrary):
                reached += [
                    it for it in dict.fromkeys(library._linking_libraries) if it not in reached
                ]
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)


class SubroutineLibrary(_Library):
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
        """Include all callees. This is called for a caller that is compiled without the patches."""
        module = super()._get_module_for_linking().clone()
        self._link_callees(module)
        return module


class KernelLibrary(_Library):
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
