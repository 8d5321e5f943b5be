"""The compile cache, tried with real processes and empty folders."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

import densa
from densa.engine import workspace
from densa.engine.simd import cpu as cpu_module
from densa.engine.simd import machine_code
from densa.engine.simd.cpu import VECTOR_BYTES
from densa.errors import DensaError

SAVED = Path(__file__).parents[1] / "model/saved/version-1"
PREDICT = ["-m", "densa", "predict", SAVED / "tuned-quantity.densa", SAVED / "customers.csv"]
FIT = [
    "-c",
    """
import numpy as np
from densa import TabularRegressor
X = np.random.default_rng(0).normal(size=(256, 3))
model = TabularRegressor(members=1, epochs=40, random_state=0).fit(X, X.sum(axis=1))
together = model.predict(X)
assert np.corrcoef(together, X.sum(axis=1))[0, 1] > 0.9
for count in (8, 7, 1):
    assert (model.predict(X[:count]) == together[:count]).all()
print(together.tolist())
""",
]
SIGMOID_OF_ZERO = """
import sys
import numpy as np
from densa.engine.simd.machine_code import compile_progress
from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.network.layers import Dense
layer = Dense(np.ones((1, 1)), np.zeros(1), "sigmoid")
with compile_progress(lambda done: done or print("compiling", flush=True)):
    print(outputs_of([layer], Rows(np.zeros((1, 1), sys.argv[1]))).item())
"""
FLOAT32, FLOAT64 = (["-c", SIGMOID_OF_ZERO, dtype] for dtype in "fd")
COMPILED, LOADED = "compiling\n0.5\n", "0.5\n"
PLAINEST_CPU = {"DENSA_CPU_NAME": "generic"}


def start(arguments, cache, **variables):
    environment = os.environ | {"DENSA_CACHE_DIR": str(cache)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **pipes)


def finish(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output


def run(arguments, cache, **variables):
    return finish(start(arguments, cache, **variables))


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert run(FLOAT32, cache) == COMPILED
    return cache


@pytest.fixture
def cached_file(warm_cache, tmp_path):
    shutil.copytree(warm_cache, tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.rglob("*.code")
    return path


@pytest.mark.parametrize(
    "cpu", [{}, pytest.param(PLAINEST_CPU, marks=pytest.mark.slow)], ids=["host", "16-byte vectors"]
)
def test_the_order_of_first_commands_changes_no_prediction(tmp_path, cpu):
    predict_first = [run(job, tmp_path / "a", **cpu) for job in (PREDICT, FIT, FIT)]
    fit_first = [run(job, tmp_path / "b", **cpu) for job in (FIT, PREDICT)]
    assert predict_first == [fit_first[1], fit_first[0], fit_first[0]]


def test_processes_cpus_and_float_types_share_a_folder(tmp_path):
    jobs = [(FLOAT32, {}), (FLOAT32, {}), (FLOAT64, {}), (FLOAT32, PLAINEST_CPU)]
    for process in [start(job, tmp_path, **cpu) for job, cpu in jobs]:
        assert finish(process) in (COMPILED, LOADED)
    assert [path.suffix for path in (tmp_path / "densa").iterdir()] == [".code"] * 3
    assert [run(job, tmp_path, **cpu) for job, cpu in jobs[1:]] == [LOADED] * 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored[:-1000] + bytes(1000),
        pytest.param(lambda stored: stored[: len(stored) // 2], marks=pytest.mark.slow),
        pytest.param(lambda stored: b"", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_file_is_compiled_again(cached_file, tmp_path, damage):
    intact = cached_file.read_bytes()
    cached_file.write_bytes(damage(intact))
    assert run(FLOAT32, tmp_path) == COMPILED
    assert cached_file.read_bytes() == intact


@pytest.mark.parametrize(
    "fault",
    [
        "from densa.engine.kernels import activations; activations.sigmoid = lambda x: x * 0",
        "from densa.engine.kernels import embedding; embedding._TURN = 1.0",
        pytest.param(
            "from densa.engine.kernels import optimisers; optimisers.sqrt = lambda x: x",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "from densa.engine.kernels import embedding; embedding.where_positive = lambda a, b: a",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["outputs", "gradient", "Adam", "searched bins"],
)
def test_code_that_disagrees_with_the_reference_is_compiled_again(tmp_path, fault):
    unchecked = "from densa.engine import workspace; workspace._agrees = lambda *_: True"
    run(["-c", f"{fault}\n{unchecked}\n{SIGMOID_OF_ZERO}", "f"], tmp_path)
    assert run(FLOAT32, tmp_path) == COMPILED
    assert run(FLOAT32, tmp_path) == LOADED


def test_code_that_stays_wrong_is_neither_used_nor_kept(tmp_path, monkeypatch):
    def entry(number):
        return number

    monkeypatch.setenv("DENSA_CACHE_DIR", str(tmp_path))
    with pytest.raises(DensaError, match="disagrees with NumPy"):
        machine_code.load_machine_code([entry], (), lambda code: code.functions["entry"](1) == 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_kill_while_compiling_leaves_nothing_behind(tmp_path, name):
    if not hasattr(signal, "SIGKILL"):
        pytest.skip("needs POSIX signals")
    process = start(PREDICT, tmp_path)
    assert (line := process.stderr.readline()).startswith("First run")
    process.send_signal(getattr(signal, name))
    # A signal that arrives inside the write leaves the line in the buffer, to be written again.
    assert process.communicate(timeout=60) in [("", ""), ("", line)]
    assert run(FLOAT32, tmp_path) == COMPILED


def test_a_full_disk_costs_one_warning(tmp_path):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    output, errors = start(["-c", limit + SIGMOID_OF_ZERO, "f"], tmp_path).communicate(timeout=300)
    assert output == COMPILED
    assert "Set DENSA_CACHE_DIR to a writable folder" in errors
    assert not list((tmp_path / "densa").iterdir())


@pytest.mark.slow
def test_the_cache_is_used_until_any_engine_file_changes(cached_file, tmp_path):
    shutil.copytree(Path(densa.__file__).parent, tmp_path / "copy/densa")
    assert run(FLOAT32, tmp_path, PYTHONPATH=str(tmp_path / "copy")) == LOADED
    (helper,) = (tmp_path / "copy/densa/engine").rglob("vectors.py")
    helper.write_text(helper.read_text() + "\n")
    assert run(FLOAT32, tmp_path, PYTHONPATH=str(tmp_path / "copy")) == COMPILED


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_forbidden_executable_memory_gets_one_line_that_names_it(warm_cache):
    script = f"""
import ctypes, sys
from densa.cli.app import main
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE
    sys.exit(77)
sys.argv = {["densa", *map(str, PREDICT[2:])]}
sys.exit(main())
"""
    process = start(["-c", script], warm_cache)
    _, errors = process.communicate(timeout=300)
    if process.returncode == 77:
        pytest.skip("this kernel cannot forbid executable memory")
    assert process.returncode > 0
    assert errors.count("\n") == 1 and "may not make memory executable" in errors


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_was_forked_during_a_compilation_can_compile(tmp_path):
    script = tmp_path / "fork.py"
    script.write_text("""
import os, signal, threading
from densa.engine.simd.machine_code import compile_progress, load_machine_code
def entry(number):
    return number
def load():
    code = load_machine_code([entry], (), lambda code: True)
    return code.functions["entry"](7)
compiling, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)
with compile_progress(lambda done: (compiling.set(), forking.wait())):
    threading.Thread(target=load).start()
    compiling.wait()
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(load())
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert run([script], tmp_path) == "7\n"


@pytest.mark.parametrize("name", ["neoverse-v1", "neoverse-n2", "cortex-a710"])
def test_code_for_arm_has_no_sve_which_a_system_may_disable(name, monkeypatch):
    for variable, value in {"X86": False, "ARM": True}.items():
        monkeypatch.setattr(cpu_module, variable, value)
    monkeypatch.setenv("DENSA_CPU_NAME", name)
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    target = llvmlite.binding.Target.from_triple("aarch64-linux-gnu")
    # NEON cannot multiply 64-bit integers, so LLVM takes SVE for that if it may.
    source = """define <2 x i64> @f(<2 x i64> %a, <2 x i64> %b) {
        %c = mul <2 x i64> %a, %b
        ret <2 x i64> %c
    }"""

    def uses_sve(*cpu):
        module = llvmlite.binding.parse_assembly(source)
        return "z0.d" in target.create_target_machine(*cpu).emit_assembly(module)

    assert uses_sve(name, "") and not uses_sve(*cpu_module._name_and_features())


def test_an_error_from_elsewhere_is_not_blamed_on_llvmlite(tmp_path, monkeypatch):
    def entry(number):
        return number

    monkeypatch.setenv("DENSA_CACHE_DIR", str(tmp_path))
    with pytest.raises(TypeError, match="has no len"):
        machine_code.load_machine_code([entry], (), len)


def test_an_llvmlite_that_moved_a_name_gets_one_line_with_a_version_that_works(monkeypatch):
    monkeypatch.delattr(llvmlite.binding, "create_mcjit_compiler")
    with pytest.raises(DensaError, match=r"^[^\n]*pip install llvmlite==[\d.]+$"):
        workspace.machine_code.__wrapped__(4, VECTOR_BYTES // 4)
