"""Instructions that are not arithmetic: the denormal mode, shared counters, and calls to C."""

import ctypes
import sys
from functools import cache
from typing import Any

from llvmlite import ir

from densa.engine.host import ARM, X86
from densa.engine.values import BYTE_POINTER, I32, I64, Pointer, Value, call

# Arithmetic on denormals is many times slower, and Adam's moments drift into them.
FLUSH_DENORMALS = 0x8040 if X86 else 1 << 24


def float_mode(like: Pointer) -> Value:
    builder = like.builder
    if not X86:
        return Value(builder, call(builder, "llvm.aarch64.get.fpcr", I64) if ARM else I64(0))
    slot = builder.alloca(I32)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, BYTE_POINTER))
    return Value(builder, builder.zext(builder.load(slot), I64))


def set_float_mode(mode: Value) -> None:
    builder = mode.builder
    if X86:
        slot = builder.alloca(I32)
        builder.store(mode.cast(I32).ir, slot)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, BYTE_POINTER))
    elif ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode.ir)


def count_up(address: Value) -> Value:
    """Add one to a shared integer, and return what it was."""
    return address.of(address.builder.atomic_rmw("add", _to(address, I64), I64(1), "acq_rel"))


def read_shared(address: Value) -> Value:
    return address.of(address.builder.load_atomic(_to(address, I64), "acquire", 8))


def call_address(address: Value, *arguments: Value) -> Value:
    """Call a C function that takes pointers and returns 32 bits, which are read as unsigned."""
    builder, kind = address.builder, ir.FunctionType(I32, [BYTE_POINTER] * len(arguments))
    pointers = [builder.inttoptr(argument.ir, BYTE_POINTER) for argument in arguments]
    return address.of(builder.zext(builder.call(_to(address, kind), pointers), I64))


def _to(address: Value, kind: Any) -> Any:
    return address.builder.inttoptr(address.ir, kind.as_pointer())


@cache
def give_way_address() -> int:
    """The system call by which a waiting thread offers its core to another."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
