"""Compile entry points into one object file, keep it on disk, and load it.

An object file holds all the kernels that it calls, exports only its entry points, and is loaded
into an LLVM engine of its own, so no symbol can resolve to another file's code. Its name is a hash
of all that it depends on, and it starts with a checksum of that name and its contents.
"""

import ctypes
import hashlib
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

import llvmlite
from llvmlite import binding

from densa.engine.simd.compiler import translate
from densa.engine.simd.cpu import CPU_FEATURES, CPU_NAME, TRIPLE, X86
from densa.errors import DensaError
from densa.findings import warn

_TESTED_LLVMLITE = "0.50.0"
_CHECKSUM_BYTES = 32
_ENGINE = Path(__file__).parents[1]
# Held while process-wide state is in use: LLVM's, or a limit on BLAS's threads.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A fork waits for it: the child would inherit this lock, and LLVM's, held for good.
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
_listeners: list[Callable[[float], None]] = []

Entry = Callable[..., int]


def _hash_sources() -> bytes:
    # The kernels take constants and codes from the reference.
    sources = sorted([*_ENGINE.rglob("*.py"), *(_ENGINE.parent / "network").glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


# Taken on import: an upgrade may replace the files while this process holds the old modules.
_IMPORTED_SOURCES = _hash_sources()


class MachineCode:
    """A loaded object file. Its `functions` take and return integers, and release the GIL."""

    def __init__(self, object_file: bytes, entries: Sequence[Entry], constants: int) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        self._object_file = object_file  # LLVM does not copy it.
        self.functions: dict[str, Entry] = {}
        for entry in entries:
            integers = [ctypes.c_int64] * (entry.__code__.co_argcount - constants)
            address = self._engine.get_function_address(entry.__name__)
            self.functions[entry.__name__] = ctypes.CFUNCTYPE(ctypes.c_int64, *integers)(address)


def load_machine_code(
    entries: Sequence[Entry], constants: Sequence[Any], is_right: Callable[[MachineCode], bool]
) -> MachineCode:
    """Load entry points from the cache, or compile them if none there passes its checks."""
    name = _file_name(entries, constants)
    with LOCK, _explaining_failure():
        check_executable_memory()
        for object_file in _cached(name):
            if is_right(code := MachineCode(object_file, entries, len(constants))):
                return code
        if _hash_sources() != _IMPORTED_SOURCES:
            raise DensaError("densa's files have changed since it was imported. Restart Python.")
        object_file = _compile(entries, constants)
        if not is_right(code := MachineCode(object_file, entries, len(constants))):
            raise DensaError(
                f"the engine's code for {CPU_NAME} disagrees with NumPy. "
                f"Try DENSA_CPU_NAME=generic, or: pip install llvmlite=={_TESTED_LLVMLITE}"
            )
    _store(name, object_file)
    return code


@contextmanager
def compile_progress(listener: Callable[[float], None]) -> Iterator[None]:
    """Within this block, give `listener` the fraction done of any compilation, from 0 to 1."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _compile(entries: Sequence[Entry], constants: Sequence[Any]) -> bytes:
    def report(fraction: float) -> None:
        for listener in _listeners:
            listener(fraction)

    report(0.0)
    machine, source = _target_machine(), translate(entries, *constants)
    source.triple, source.data_layout = TRIPLE, str(machine.target_data)
    module = binding.parse_assembly(str(source))
    module.verify()
    report(0.3)
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    options.loop_unrolling = False  # It takes a third of the time to compile, and gains nothing.
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    report(0.65)
    object_file = machine.emit_object(module)
    report(1.0)
    return object_file


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    return binding.Target.from_triple(TRIPLE).create_target_machine(
        CPU_NAME, CPU_FEATURES, opt=3, reloc="static" if X86 else "default", jit=True
    )


def check_executable_memory() -> None:
    """Without this, the first call of compiled code would crash the process."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise DensaError(
            "this process may not make memory executable, which densa's compiled engine needs. "
            "Allow it (systemd: MemoryDenyWriteExecute=no; SELinux: execmem), "
            "or predict with a model that was exported to ONNX."
        ) from error


@contextmanager
def _explaining_failure() -> Iterator[None]:
    """Blame llvmlite only for an error that was raised in it, or for a name that it lacks."""
    try:
        yield
    except (AttributeError, RuntimeError, TypeError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        owner = getattr(error, "obj", None)
        modules = (
            frame.f_globals.get("__name__"),
            getattr(owner, "__name__", type(owner).__module__),
        )
        if not any(str(module).startswith("llvmlite") for module in modules):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise DensaError(
            f"the engine cannot be compiled for {CPU_NAME} with llvmlite {llvmlite.__version__} "
            f"({cause}). Try: pip install llvmlite=={_TESTED_LLVMLITE}"
        ) from error


def _file_name(entries: Sequence[Entry], constants: Sequence[Any]) -> str:
    digest = hashlib.sha256(_IMPORTED_SOURCES)
    digest.update(repr((TRIPLE, CPU_NAME, CPU_FEATURES, llvmlite.__version__)).encode())
    words = [*(entry.__name__ for entry in entries), *constants, digest.hexdigest()[:24]]
    return "-".join(map(str, words)) + ".code"


def _folders() -> list[Path]:
    if chosen := os.environ.get("DENSA_CACHE_DIR"):
        return [Path(chosen, "densa")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [_ENGINE / "__pycache__", Path(user_cache, "densa")]


def _checksum(name: str, object_file: bytes) -> bytes:
    return hashlib.sha256(name.encode() + object_file).digest()


def _cached(name: str) -> Iterator[bytes]:
    for folder in _folders():
        try:
            stored = (folder / name).read_bytes()
        except OSError:
            continue
        if stored[:_CHECKSUM_BYTES] == _checksum(name, stored[_CHECKSUM_BYTES:]):
            yield stored[_CHECKSUM_BYTES:]


def _store(name: str, object_file: bytes) -> None:
    """Processes that compile at once write the same bytes, and each renames a whole file."""
    for folder in _folders():
        draft = folder / f"{token_hex(8)}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(name, object_file) + object_file)
            draft.replace(folder / name)
            return
        except OSError as error:
            reason = f"{folder}: {error.strerror}"
        finally:
            with suppress(OSError):
                draft.unlink()
    warn(
        "no_cache",
        f"the compiled engine cannot be kept ({reason}), so every run compiles it again. "
        "Set DENSA_CACHE_DIR to a writable folder.",
        private=True,
    )
