"""The CPU: its vector width and registers, and intrinsics for denormals, atomics and C calls."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

from llvmlite import binding, ir

from densa.engine.simd.values import BYTE_POINTER, I32, I64, Pointer, Value, call

# The process's architecture, which under emulation is not the hardware's.
TRIPLE = binding.get_process_triple()
X86, ARM = TRIPLE.startswith("x86_64"), TRIPLE.startswith(("aarch64", "arm64"))


def _name_and_features() -> tuple[str, str]:
    """The host's, unless the environment names others."""
    name, features = os.environ.get("DENSA_CPU_NAME"), os.environ.get("DENSA_CPU_FEATURES")
    if features is None and name != "generic" and X86:
        # LLVM can list features on x86 everywhere; elsewhere the CPU's name implies them.
        features = binding.get_host_cpu_features().flatten()
    if features is None and ARM:
        # A name may imply SVE where the system has disabled it, and the kernels need only NEON.
        features = "-sve"
    return name or binding.get_host_cpu_name(), features or ""


CPU_NAME, CPU_FEATURES = _name_and_features()
_OFFERED = CPU_FEATURES.split(",")
VECTOR_BYTES = 64 if "+avx512f" in _OFFERED else 32 if "+avx" in _OFFERED else 16


def registers(like: Pointer) -> int:
    return 32 if ARM or like.lanes * like.bits == 512 else 16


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


def atomic_increment(address: Value) -> Value:
    """Add one to a shared integer, and return what it was."""
    return address.of(address.builder.atomic_rmw("add", _to(address, I64), I64(1), "acq_rel"))


def atomic_load(address: Value) -> Value:
    return address.of(address.builder.load_atomic(_to(address, I64), "acquire", 8))


def call_address(address: Value, *arguments: Value) -> Value:
    """Call a C function that takes pointers and returns 32 bits, which are read as unsigned."""
    builder, kind = address.builder, ir.FunctionType(I32, [BYTE_POINTER] * len(arguments))
    pointers = [builder.inttoptr(argument.ir, BYTE_POINTER) for argument in arguments]
    return address.of(builder.zext(builder.call(_to(address, kind), pointers), I64))


def _to(address: Value, kind: Any) -> Any:
    return address.builder.inttoptr(address.ir, kind.as_pointer())


@cache
def yield_address() -> int:
    """The system call by which a waiting thread offers its core to another."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
