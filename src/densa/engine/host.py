"""The CPU that this process runs on: how wide its vectors are, and how many registers hold them."""

import os

from llvmlite import binding

# The process's architecture, which under emulation is not the hardware's.
TRIPLE = binding.get_process_triple()
X86, ARM = TRIPLE.startswith("x86_64"), TRIPLE.startswith(("aarch64", "arm64"))


def _name_and_features() -> tuple[str, str]:
    """The host's, unless the variables that Numba reads for this name others."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None and name != "generic":
        # LLVM can list features on x86 everywhere; elsewhere the CPU's name implies them.
        features = binding.get_host_cpu_features().flatten() if X86 else ""
    return name or binding.get_host_cpu_name(), features or ""


CPU_NAME, CPU_FEATURES = _name_and_features()
_OFFERED = CPU_FEATURES.split(",")
VECTOR_BYTES = 64 if "+avx512f" in _OFFERED else 32 if "+avx" in _OFFERED else 16


def registers(vector_bytes: int) -> int:
    return 32 if ARM or vector_bytes == 64 else 16
