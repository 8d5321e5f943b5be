"""Instructions that are not arithmetic: the denormal mode, shared counters, and calls to C."""

import ctypes
import sys
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from densa.engine.host import ARM, X86
from densa.engine.values import I32, I64, call

# Arithmetic on denormals is many times slower, and Adam's moments drift into them.
FLUSH_DENORMALS = 0x8040 if X86 else 1 << 24


@intrinsic
def float_mode(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not X86:
            return call(builder, "llvm.aarch64.get.fpcr", I64) if ARM else I64(0)
        slot = cgutils.alloca_once(builder, I32)
        place = builder.bitcast(slot, cgutils.voidptr_t)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), place)
        return builder.zext(builder.load(slot), I64)

    return types.int64(), lower


@intrinsic
def set_float_mode(_: Any, mode: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if X86:
            slot = cgutils.alloca_once_value(builder, builder.trunc(values[0], I32))
            place = builder.bitcast(slot, cgutils.voidptr_t)
            call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), place)
        elif ARM:
            call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), values[0])
        return context.get_dummy_value()

    return types.none(types.int64), lower


@intrinsic
def count_up(_: Any, address: Any) -> Any:
    """Add one to a shared integer, and return what it was."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.inttoptr(values[0], I64.as_pointer())
        return builder.atomic_rmw("add", place, I64(1), "acq_rel")

    return types.int64(types.int64), lower


@intrinsic
def read_shared(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], I64.as_pointer()), "acquire", 8)

    return types.int64(types.int64), lower


@intrinsic
def call_address(_: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], ir.FunctionType(I32, []).as_pointer()), [])
        return context.get_dummy_value()

    return types.none(types.int64), lower


@intrinsic
def draw_32_bits(_: Any, address: Any, state: Any) -> Any:
    """Call a NumPy bit generator's `next_uint32`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        draw = builder.inttoptr(values[0], ir.FunctionType(I32, [cgutils.voidptr_t]).as_pointer())
        return builder.zext(
            builder.call(draw, [builder.inttoptr(values[1], cgutils.voidptr_t)]), I64
        )

    return types.int64(types.int64, types.int64), lower


@cache
def give_way_address() -> int:
    """The system call by which a waiting thread offers its core to another."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
