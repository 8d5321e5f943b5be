import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densa.errors import DensaError, DensaWarning
from densa.io import checkpoints
from densa.io.checkpoints import open_checkpoint
from densa.wording import worded_for


@pytest.fixture
def open_run(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")

    def open_run(resume=False, data="data.csv", **settings):
        return open_checkpoint(tmp_path / "model", [data, None], {"seed": 0} | settings, resume)

    return open_run


def test_a_part_comes_back_as_it_was_kept(open_run):
    weights = np.arange(6, dtype=np.float32).reshape(2, 3).T
    open_run().keep("one", {"layers": [(weights, 2**100)], "loss": np.float64("inf")})
    resumed = open_run(resume=True)
    [[found, large]] = resumed.read("one")["layers"]
    assert_array_equal(found, weights, strict=True)
    assert (large, resumed.read("one")["loss"], resumed.read("two")) == (2**100, np.inf, None)


def test_a_short_run_writes_nothing_and_a_long_one_catches_up(open_run, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 1e9)
    checkpoint = open_run()
    checkpoint.keep("early", 1)
    assert not checkpoint.folder.exists()
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    checkpoint.keep("late", 2)
    assert open_run(resume=True).read("early") == 1


def test_other_settings_or_data_are_refused_but_moved_data_is_not(open_run, tmp_path):
    open_run().keep("one", 1)
    with pytest.raises(DensaError, match=r"--test-size was not given and is 0\.5"):
        open_run(resume=True, test_size=0.5)
    (tmp_path / "data.csv").rename("moved.csv")
    assert open_run(resume=True, data="moved.csv").resumed
    (tmp_path / "data.csv").write_text("a,b\n1,3\n")
    with pytest.raises(DensaError, match="the data has changed"):
        open_run(resume=True)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_fresh_run_neither_reads_nor_destroys_the_old_one(open_run, seed):
    open_run().keep("one", "old")
    with worded_for("command"), pytest.warns(DensaWarning, match="--resume"):
        fresh = open_run(seed=seed)
    assert fresh.read("one") is None
    fresh.keep("one", "new")
    fresh.remove()
    resumed = open_run(resume=True)
    assert resumed.read("one") == "old"
    resumed.remove()
    assert not resumed.folder.exists()


def test_of_two_starts_the_one_that_got_further_is_resumed(open_run, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(checkpoints, "time", clock)
    long = open_run()
    clock.monotonic = lambda: 3600
    short = open_run()
    long.keep("one", "long")
    short.keep("one", "short")
    assert open_run(resume=True).read("one") == "long"


def test_runs_that_share_an_output_each_resume_from_their_own_parts(open_run):
    first, second = open_run(), open_run(seed=1)
    first.keep("one", "first")
    second.keep("two", "second")
    first, second = open_run(resume=True), open_run(resume=True, seed=1)
    assert (first.read("one"), first.read("two")) == ("first", None)
    assert (second.read("one"), second.read("two")) == (None, "second")


def test_a_run_checkpoints_again_after_the_folder_was_deleted(open_run):
    first = open_run()
    first.keep("one", 1)
    shutil.rmtree(first.folder)
    first.keep("one", 2)
    assert open_run(resume=True).read("one") == 2


@pytest.mark.parametrize("ending", [b"", bytes(8)])
def test_a_damaged_part_is_refused(open_run, ending):
    checkpoint = open_run()
    checkpoint.keep("one", np.ones(100))
    [path] = checkpoint.folder.iterdir()
    path.write_bytes(path.read_bytes()[:-8] + ending)
    with pytest.raises(DensaError, match="damaged"):
        open_run(resume=True)


def test_a_folder_of_the_users_own_is_never_removed(open_run, tmp_path):
    (tmp_path / "model.checkpoint").mkdir()
    (tmp_path / "model.checkpoint" / "notes.txt").touch()
    with pytest.raises(DensaError, match="in the way"):
        open_run()


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run(open_run):
    checkpoint = open_run()
    checkpoint.folder.touch()
    with pytest.warns(DensaWarning, match="cannot checkpoint"):
        checkpoint.keep("one", 1)


def test_a_pipe_has_no_checkpoint(open_run):
    assert open_run(data="-") is None
    with pytest.raises(DensaError, match="pipe"):
        open_run(resume=True, data="-")
