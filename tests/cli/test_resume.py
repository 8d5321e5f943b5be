"""Checkpoints are taken at every chance, and the runs are stopped for real."""

import os
import shutil
import signal
import sys

import numpy as np
import polars as pl
import pytest

from densa.io import checkpoints

SMALL_LIMITS = """
from densa import limits
from densa.encoding import sampling
from densa.training import out_of_core
sampling.MOST_ROWS, out_of_core.BLOCK_BYTES = 1000, 20_000
limits.LARGE_BYTES, limits.LARGE_ROWS = 0, 5000
"""
TUNED = "--recipe tuned --hidden 16 --members 3 --jobs 2"


def write_table(path, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = x[:, 0] * x[:, 1] + rng.normal(size=rows) > 0
    pl.DataFrame(x, ["a", "b", "c"]).with_columns(y=y).write_parquet(path)


class Crash(BaseException):
    pass


@pytest.fixture
def stop_at(monkeypatch, tmp_path):
    """Have something happen just after a checkpoint's part is written for the nth time."""
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    write_table(tmp_path / "t.parquet", 600)
    write = checkpoints.write_atomically

    def arrange(nth, event):
        written = []

        def counting(path, content):
            write(path, content)
            written.append(path)
            if len(written) == nth:
                event()

        monkeypatch.setattr(checkpoints, "write_atomically", counting)
        return written

    return arrange


def crash():
    raise Crash


@pytest.mark.parametrize("flags", [f"{TUNED} --jobs 1", "--hidden 8 --optimizer momentum"])
def test_a_resumed_run_does_only_the_rest_and_ends_the_same(densa, stop_at, tmp_path, flags):
    command = f"train t.parquet --target y {flags} --epochs 8 --out"
    all_writes = stop_at(0, crash)
    assert "Starting afresh" in densa(f"{command} whole --resume").out
    done = 2 * len(all_writes) // 3
    stop_at(done, crash)
    with pytest.raises(Crash):
        densa(f"{command} m")
    assert "--seed was 0 and is 1" in densa(f"{command} m --resume --seed 1").error

    writes = stop_at(0, crash)
    assert "Resuming from m.checkpoint" in densa(f"{command} m --resume").out
    assert len(writes) == len(all_writes) - done
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"t.parquet", "whole", "m"}


def test_a_run_stopped_by_ctrl_c_can_be_resumed(densa, stop_at, tmp_path):
    command = f"train t.parquet --target y {TUNED} --jobs 1 --epochs 8 --out"
    densa(f"{command} whole")
    stop_at(12, lambda: signal.raise_signal(signal.SIGINT))
    run = densa(f"{command} m")
    assert (run.status, "--resume" in run.out) == (130, True)
    assert densa(f"{command} m --resume").status == 0
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def test_ctrl_c_and_a_fresh_start_leave_the_finished_files_and_the_checkpoint(
    densa, stop_at, tmp_path
):
    command = f"train t.parquet --target y {TUNED} --jobs 1 --epochs 8 --out m.densa"
    densa(command)
    (tmp_path / "m.html").write_text("the finished model's page")
    finished = {path: path.read_bytes() for path in tmp_path.glob("m.*")}
    for name in ("m-interrupted", "m-interrupted-2"):
        stop_at(6, lambda: signal.raise_signal(signal.SIGINT))
        run = densa(f"{command} --report m.html" if name == "m-interrupted" else command)
        assert run.status == 130 and f"saved in {name}.densa" in run.out
        assert densa(f"predict {name}.densa t.parquet").status == 0
    assert (tmp_path / "m-interrupted.html").exists()
    finished |= {path: path.read_bytes() for path in tmp_path.glob("m.densa.checkpoint/*")}
    assert densa(command).status == 0
    assert len(finished) > 3 and all(path.read_bytes() == finished[path] for path in finished)


def test_resume_needs_an_out_file(densa):
    assert "--resume needs the --out file" in densa("train sample:wdbc --resume").error


@pytest.fixture
def start(checkpointing, tmp_path):
    (tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    return lambda words, setup="": checkpointing(
        words, f"{SMALL_LIMITS}\n{setup}", cwd=tmp_path, env=environment
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (2000, f"{TUNED} --epochs 100"),
        (8000, f"{TUNED} --epochs 12"),
        (9000, "--recipe plain --epochs 30 --patience 30"),
    ],
    ids=["small", "large", "large and plain"],
)
def test_a_run_killed_at_random_ends_as_an_unbroken_one(start, tmp_path, rows, flags):
    write_table(tmp_path / "t.parquet", rows)
    command = f"train t.parquet --target y {flags} --resume --out"
    assert start(f"{command} whole").status() == 0
    for writes in np.random.default_rng(rows).integers(2, 25, 4):
        process = start(f"{command} m")
        process.until_written(writes)
        process.go_on()
        process.kill()
        assert process.wait() != 0
    # And once in the middle of a write, before its file is renamed.
    process = start(f"{command} m", "os.fsync = hold")
    process.until_written(1)
    process.kill()
    assert process.wait() != 0
    assert list((tmp_path / "m.checkpoint").glob("*.safetensors"))
    assert start(f"{command} m").status() == 0
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not (tmp_path / "m.checkpoint").exists()
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither signal to catch")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_run_told_to_stop_leaves_only_its_checkpoint(start, tmp_path, stop):
    write_table(tmp_path / "t.parquet", 8000)
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    process = start(f"train t.parquet --target y {TUNED} --epochs 10000 --out m")
    signal.signal(signal.SIGHUP, usual)
    process.until_written(10)
    process.send_signal(signal.Signals[stop])
    assert process.status() == 128 + signal.Signals[stop]
    left = {path.suffix for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {".parquet", ".safetensors"}


@pytest.mark.slow
def test_two_killed_runs_with_one_output_resume_as_unbroken_or_are_refused(densa, start, tmp_path):
    write_table(tmp_path / "t.parquet", 2000)
    commands = [f"train t.parquet --target y {TUNED} --epochs 300 --seed {n} --out" for n in (0, 1)]
    folder, left = tmp_path / "m.checkpoint", tmp_path / "left"
    processes = [start(f"{command} m") for command in commands]
    for _ in range(20):
        for process in processes:
            process.until_written(1)
            process.go_on()
    for process in processes:
        process.kill()
    assert all(process.wait() != 0 for process in processes)
    folder.rename(left)
    for seed, command in enumerate(commands):
        shutil.copytree(left, folder, dirs_exist_ok=True)
        run = densa(f"{command} m --resume")
        if seed not in seeds_in(left):
            assert "--seed was" in run.error
            continue
        assert "Resuming from" in run.out
        assert densa(f"{command} whole").status == 0
        assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def seeds_in(folder):
    """Of the runs that wrote a checkpoint's parts."""
    return {part.run["settings"]["seed"] for part in checkpoints._parts(folder)}
