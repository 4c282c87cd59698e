"""Compiling subroutines only as far as their callers need.

numba optimises each function and makes machine code of it, then links its LLVM module into every
caller and does both again. Code five calls deep is built six times, though only the last build
ever runs. With this pipeline a subroutine stays a plain module until a kernel links it in.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        # There is no machine code in which to store the function's Python environment.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    """A `pipeline_class` for functions that Python never calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
