"""How kernels are compiled, and how the result is kept on disk."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from densa.engine.simd import Function
from densa.errors import DensaWarning

# Without the runtime, allocating in a kernel is a compile error.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _LinkOnlyLibrary(JITCodeLibrary):
    """Numba would optimise a kernel and make machine code of it, and then again in each of its
    callers. Only an entry point's is ever run, so the work is left to that."""

    def add_ir_module(self, module: Any) -> None:
        # Left to itself, LLVM inlines everything into one function, and runs out of registers.
        for function in module.functions:
            if (
                function.blocks
                and "densa" in function.name
                and "alwaysinline" not in function.attributes
            ):
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _KernelCompiler(Compiler):
    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _LinkOnlyLibrary(codegen, self.state.func_id.func_qualname)
        return super().define_pipelines()


_KERNEL_OPTIONS = {**_OPTIONS, "pipeline_class": _KernelCompiler}


def kernel(function: Function) -> Function:
    """Compiled code that only other compiled code calls."""
    return register_jitable(forceinline=False, **_KERNEL_OPTIONS)(function)


def small_kernel(function: Function) -> Function:
    """A kernel that is always inlined."""
    return register_jitable(forceinline=True, **_KERNEL_OPTIONS)(function)


@cache
def source_stamp() -> int:
    """A hash of the whole engine. Numba notices a change only to an entry point's own file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return int.from_bytes(hashlib.sha256(sources).digest()[:7])


class _QuickCache(FunctionCache):
    """Before loading, Numba imports all that it could ever compile, SciPy's linear algebra
    included. Machine code needs none of it, and that is a third of a command's start-up."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def entry_point(function: Callable[..., Any], signature: Any, variant: str) -> Any:
    """Compile a function that Python calls, or load it from the cache.

    It must close over `source_stamp()`, which thereby becomes part of its cache key.
    """
    # Numba's cache has no lock, so each variant gets files of its own.
    function.__qualname__ = f"{function.__name__}_{variant}"
    compiled = njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:
        warnings.warn(
            "there is no folder to keep compiled code in, so every run compiles it again. "
            "Set NUMBA_CACHE_DIR to a writable folder.",
            DensaWarning,
            stacklevel=2,
        )
    compiled.compile(signature)
    compiled.disable_compile()
    return compiled


@contextmanager
def compile_notice(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once, if anything in this block has to be compiled rather than loaded."""

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
