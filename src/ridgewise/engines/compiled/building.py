"""How routines are compiled: each as one unit with its steps, so that the first run waits little.

Left alone, Numba optimises every function that a routine calls and turns it into machine code, and
then does both again for each caller.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba import njit, types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from ridgewise.engines.compiled.cache_key import cache_key
from ridgewise.engines.compiled.disk_cache import DiskCache

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The pass over the whole routine does all that this would."""


class _StepLibrary(_Library):
    """Code that is only ever linked into routines."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _RoutineLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # Private steps leave no copy once they are inlined, and no routine can run another's version.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # The loops are vectorised and blocked by hand, so more effort would only take longer.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self.codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _RoutineCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _RoutineLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile an entry point when it is first called, and cache it on disk where some folder is writable."""
    key = cache_key()
    # The cache's files are named after this, so no other version's machine code is ever opened.
    function.__qualname__ += f"_{key}"
    compiled: Any = njit(nogil=True, pipeline_class=_RoutineCompiler, **_OPTIONS)(function)
    if key:
        with suppress(RuntimeError, OSError):
            compiled._cache = DiskCache(function)
    return compiled


def built_in(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *accepted: Any) -> None:
    """Let routines call `function`, where `typer(*argument types)` gives a signature, as `emit`'s code.

    Each of `accepted` lists the classes of its arguments. Unlike an overload, this compiles nothing.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, _: Any) -> Any:
            return typer(*map(types.unliteral, arguments))

    infer_global(function, types.Function(Template))
    for classes in accepted:
        lower_builtin(function, *classes)(emit)


def step(function: Callable[..., Any]) -> Any:
    """Make a function callable from routines. It must allocate nothing, since it counts no references."""

    @cache
    def lowered(*arguments: Any) -> Any:
        flags = compiler.Flags()
        for name, value in (_OPTIONS | {"no_compile": True, "no_cpython_wrapper": True}).items():
            setattr(flags, name, value)
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _StepLibrary(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = lowered(*signature.args)
        context.add_linking_libs([callee.library])
        # No step raises, so there is no status to check.
        return context.call_internal_no_propagate(builder, callee.fndesc, signature, arguments)[1]

    built_in(function, lambda *arguments: lowered(*arguments).signature, call, [types.VarArg(types.Any)])
    return function
