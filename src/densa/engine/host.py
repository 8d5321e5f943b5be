"""What this CPU offers: how wide its vectors are, and how many registers hold them."""

import platform

from llvmlite import binding
from numba import config

_MACHINE = platform.machine().lower()
X86 = _MACHINE in ("x86_64", "amd64")
ARM = _MACHINE in ("aarch64", "arm64")


def _vector_bytes() -> int:
    if not X86:
        return 16
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    offered = features.split(",")
    return 64 if "+avx512f" in offered else 32 if "+avx" in offered else 16


VECTOR_BYTES = _vector_bytes()


def registers(vector_bytes: int) -> int:
    return 32 if ARM or vector_bytes == 64 else 16
