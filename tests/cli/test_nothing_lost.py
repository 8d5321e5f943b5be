"""Real processes are stopped, run out of disk and lose their readers."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest

from densa import read_table

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# `stop(signal, n)` sends the signal at the nth call of a function of densa's.
LAUNCHER = """
import _thread, atexit, ctypes, itertools, os, resource, signal, sys, threading
from densa.cli.app import main
from densa.io import checkpoints
checkpoints.INTERVAL, calls = 0, itertools.count()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, signal.SIG_DFL)

def stop(number, nth):
    def count(frame, *_):
        is_ours = str(frame.f_globals.get("__name__")).startswith("densa.")
        if is_ours and next(calls) == nth:
            os.kill(os.getpid(), number)
    sys.settrace(count)
    threading.settrace(count)

def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

exec(sys.argv.pop(1))
main()
"""
FIT = "../t.csv --target y --hidden 4 --learning-rate 0.1 --epochs 6 --members 2 --jobs 1"
COMMANDS = {
    "train": f"train {FIT} --resume --out m.densa",
    "search": f"search {FIT} --hidden 3 --resume --out m.densa",
    **{end: f"predict ../m.densa ../t.csv --out p.{end}" for end in ("csv", "parquet", "xlsx")},
}
OLD = b"an earlier result"


def launch(folder, words, setup="", environment=(), **streams):
    command = [sys.executable, "-B", "-c", LAUNCHER, setup, *words.split()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    environment = os.environ | dict(environment)
    return subprocess.run(command, cwd=folder, env=environment, timeout=300, **streams)


def content(path):
    """A workbook holds the time at which it was written."""
    if path.suffix == ".xlsx":
        return read_table(path).rows()
    return path.read_bytes()


class Job:
    """A command, and the result of an unbroken run of it."""

    def __init__(self, root, words):
        self.words, self.folder = words, root / "run"
        self.out = self.folder / words.split()[-1]
        whole = self.run("stop(0, -1); atexit.register(lambda: print(next(calls)))")
        assert whole.returncode == 0, whole.stderr
        self.calls, self.size = int(whole.stdout.split()[-1]), self.out.stat().st_size
        self.result = content(self.out)

    def run(self, setup="", **more):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.out.write_bytes(OLD)
        return launch(self.folder, self.words, setup, **more)

    def stop(self, number, share):
        done = self.run(f"stop({number}, {int(share * self.calls)})")
        assert done.returncode in (-number, 128 + number), done.stderr
        assert [line for line in done.stderr.splitlines() if not line.startswith(b"note:")] == []
        if number != signal.SIGKILL:
            assert not list(self.folder.rglob("*.part"))
        is_best_so_far = number == signal.SIGINT and b"Interrupted" in done.stdout
        assert is_best_so_far or self.out.read_bytes() == OLD or content(self.out) == self.result
        if list(self.folder.glob("*.checkpoint")):
            assert launch(self.folder, self.words).returncode == 0
            assert content(self.out) == self.result

    def fill_disk(self, share):
        done = self.run(f"limit_files({int(share * self.size)})")
        *warnings, error = done.stderr.decode().splitlines()
        assert all("cannot checkpoint" in line for line in warnings), done.stderr
        assert done.returncode == 2
        assert error.startswith("error: cannot write")
        assert "File too large" in error
        assert self.out.read_bytes() == OLD
        assert not list(self.folder.rglob("*.part"))

    def close_pipes(self, names, unbuffered):
        with ExitStack() as stack:
            streams = {name: stack.enter_context(closed_pipe()) for name in names}
            done = self.run(environment={"PYTHONUNBUFFERED": unbuffered}, **streams)
        assert (done.returncode, done.stderr or b"") == (0, b"")
        assert content(self.out) == self.result


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "wb")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("lost")
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = np.where(x[:, 0] + x[:, 1] > x[:, 2] / 3, "łódź", "kraków")
    pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}).write_csv(root / "t.csv")
    assert launch(root, "train t.csv --target y --hidden 4 --out m.densa").returncode == 0
    return root


def test_training_survives_a_kill_a_full_disk_and_a_closed_pipe(root):
    job = Job(root, COMMANDS["train"])
    job.stop(signal.SIGKILL, 0.8)
    job.fill_disk(0.5)
    job.close_pipes(["stdout", "stderr"], unbuffered="1")


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_any_failure_leaves_the_right_result_or_a_clear_error(root, name):
    job, random = Job(root, COMMANDS[name]), np.random.default_rng(list(name.encode()))
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        for share in random.uniform([0.3, 0.9], [0.9, 0.99]):
            job.stop(number, share)
    for share in random.uniform(0.01, 0.95, 2):
        job.fill_disk(share)
    job.close_pipes(["stdout"], unbuffered="")
    job.close_pipes(["stdout", "stderr"], unbuffered="1")


def test_redirected_output_is_utf_8_whatever_the_locale(root):
    done = launch(root, "predict m.densa t.csv", environment={"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.startswith("prediction,probability_kraków,probability_łódź".encode())


def test_output_cut_short_by_a_full_disk_is_an_error(root):
    with (root / "p.csv").open("wb") as file:
        environment = {"PYTHONUNBUFFERED": "1"}
        done = launch(root, "predict m.densa t.csv", "limit_files(99)", environment, stdout=file)
    assert done.returncode == 2
    assert done.stderr == b"error: cannot write to standard output: File too large.\n"


def test_predictions_that_nobody_reads_end_quietly(root):
    with closed_pipe() as pipe:
        done = launch(root, "predict m.densa t.csv", stdout=pipe)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_during_a_callback_from_c_is_a_quiet_exit(tmp_path, name):
    setup = f"""
from densa.weka import run
def compiling(_):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.{name}))()
    while True:
        pass
run.run = compiling
"""
    done = launch(tmp_path, "weka -t sample:wdbc", setup)
    assert (done.returncode, done.stderr) == (128 + signal.Signals[name], b"")


def test_weka_stops_on_a_ctrl_c_that_wakes_no_waiting_thread(root):
    """As on Windows, and with `interrupt_main`."""
    setup = """
from densa.weka import multilayer_perceptron as fits
def is_waiting(frame):
    caller = frame.f_back.f_back
    return frame.f_code.co_name == "wait" and caller.f_globals["__name__"] != "threading"
def training(data, settings, should_stop):
    while not is_waiting(sys._current_frames()[threading.main_thread().ident]):
        pass
    _thread.interrupt_main()
    while not should_stop():
        pass
fits.train_perceptron, fits.compile_for = training, id
"""
    assert launch(root, "weka -t t.csv -no-cv", setup).returncode == 130
