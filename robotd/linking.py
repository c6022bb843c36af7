"""Has numba optimize a kernel once, with all that it calls.

Left alone, numba optimizes each function and makes machine code of it, and does both again in each of its
callers. Here a function that Python cannot call stays as it was written until a kernel takes it in.
"""

import gc
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    _linking_libraries: list[Any]

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module.link_in(module)

    def add_linking_library(self, library: Any) -> None:
        self._linking_libraries.append(library)

    def get_pointer_to_function(self, name: str) -> Any:
        defined = self._finalized or any(function.name == name for function in self.get_defined_functions())
        return super().get_pointer_to_function(name) if defined else 0

    def finalize(self) -> None:
        own = {function.name for function in self.get_defined_functions()}
        waiting, self._linking_libraries, seen = self._linking_libraries, [], set()
        while waiting:
            if (library := waiting.pop()) in seen:
                continue
            seen.add(library)
            if isinstance(library, _Library) and not library._finalized:
                self._final_module.link_in(library._final_module, preserve=True)
                waiting += library._linking_libraries
            else:
                self._linking_libraries.append(library)
        for function in self.get_defined_functions():
            if function.name not in own and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        super().finalize()


class _Codegen(JITCPUCodegen):  # type: ignore[misc]
    depth = 0  # of robotd's functions that are being compiled. Other code in the process is left alone.

    def create_library(self, name: str, **options: Any) -> Any:
        return (_Library if self.depth else JITCodeLibrary)(self, name, **options)

    def set_env(self, name: str, environment: Any) -> None:
        if self._engine.get_global_value_address(name):
            super().set_env(name, environment)


class LinkingCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        codegen.__class__ = _Codegen
        codegen.depth += 1
        collecting = gc.isenabled()
        gc.disable()  # numba makes millions of objects, and keeps most.
        try:
            return super().compile_extra(function)
        finally:
            codegen.depth -= 1
            if collecting:
                gc.enable()
