"""Compiling a kernel that another one calls, without making machine code for it.

numba optimises each function, generates its machine code and wraps it for Python. It then does the same
again for the copy that it links into each caller, and into the caller's caller. Here a callee stays
LLVM IR, which is optimised once, as part of the kernel that Python calls.

This is the only file that uses numba's private parts.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

_NEEDLESS = (InlineClosureLikes, NopythonRewrites)


class Entry(CPUDispatcher):
    """A kernel as Python calls it. Compiled code that calls it gets its `_Callee`."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options = {"nopython": True, "no_cfunc_wrapper": True, **options}
        self._callee = _Callee(function, {}, options | {"no_cpython_wrapper": True}, _CalleeCompiler)
        super().__init__(function, {}, options)

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self._callee)


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """One version serves all constant arguments of a type."""
        named = {name: types.unliteral(kind) for name, kind in kws.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), named)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[tuple(compiled.signature.args)] = compiled


class _CalleeCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        """Kernels have no closures or array expressions, and the search for them takes a while."""
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _Unoptimised(state.targetctx.codegen(), function.__qualname__)
        # Work on arrays outlasts a call, and each inlined copy would be optimised again.
        state.library.inlined = not any(type(kind) is types.Array for kind in state.args)
        compiled = super().compile_extra(function)._replace(entry_point=object())
        state.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        return compiled


class _Unoptimised(JITCodeLibrary):
    inlined = True

    def add_ir_module(self, module: Any) -> None:
        for function in () if self.inlined else module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """numba's own would set up a pass manager for every function that the module merely declares."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
