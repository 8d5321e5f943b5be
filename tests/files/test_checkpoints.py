import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densa.errors import DensaError, DensaWarning
from densa.files import checkpoints
from densa.files.checkpoints import open_checkpoint


@pytest.fixture
def begin(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("a,b\n1,2\n")

    def begin(resume=False, data="data.csv", **settings):
        return open_checkpoint(tmp_path / "model", [data, None], {"seed": 0} | settings, resume)

    return begin


def test_a_part_comes_back_as_it_was_kept(begin):
    weights = np.arange(6, dtype=np.float32).reshape(2, 3).T
    begin().keep("one", {"layers": [(weights, 2**100)], "loss": np.float64("inf")})
    resumed = begin(resume=True)
    [[found, large]] = resumed.read("one")["layers"]
    assert_array_equal(found, weights, strict=True)
    assert (large, resumed.read("one")["loss"], resumed.read("two")) == (2**100, np.inf, None)


def test_a_short_run_writes_nothing_and_a_long_one_catches_up(begin, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 1e9)
    checkpoint = begin()
    checkpoint.keep("early", 1)
    assert not checkpoint.folder.exists()
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    checkpoint.keep("late", 2)
    assert begin(resume=True).read("early") == 1


def test_other_settings_or_data_are_refused_but_moved_data_is_not(begin, tmp_path):
    begin().keep("one", 1)
    with pytest.raises(DensaError, match=r"--test-size was not given and is 0\.5"):
        begin(resume=True, test_size=0.5)
    (tmp_path / "data.csv").rename("moved.csv")
    assert begin(resume=True, data="moved.csv").resumed
    (tmp_path / "data.csv").write_text("a,b\n1,3\n")
    with pytest.raises(DensaError, match="the data has changed"):
        begin(resume=True)


def test_a_fresh_run_warns_and_never_mixes_with_the_old_one(begin):
    begin().keep("old", 1)
    with pytest.warns(DensaWarning, match="--resume"):
        fresh = begin(seed=1)
    assert fresh.read("old") is None
    fresh.keep("new", 2)
    assert begin(resume=True, seed=1).read("old") is None


def test_runs_that_share_an_output_each_resume_from_their_own_parts(begin):
    first, second = begin(), begin(seed=1)
    first.keep("one", "first")
    second.keep("two", "second")
    first.keep("one", "first")
    first, second = begin(resume=True), begin(resume=True, seed=1)
    assert (first.read("one"), first.read("two")) == ("first", None)
    assert (second.read("one"), second.read("two")) == (None, "second")


def test_a_run_checkpoints_again_after_another_removed_the_folder(begin):
    first, second = begin(), begin(seed=1)
    first.keep("one", 1)
    second.remove()
    first.keep("one", 2)
    assert begin(resume=True).read("one") == 2


@pytest.mark.parametrize("ending", [b"", bytes(8)])
def test_a_damaged_part_is_refused(begin, ending):
    checkpoint = begin()
    checkpoint.keep("one", np.ones(100))
    [path] = checkpoint.folder.iterdir()
    path.write_bytes(path.read_bytes()[:-8] + ending)
    with pytest.raises(DensaError, match="damaged"):
        begin(resume=True)


def test_a_folder_of_the_users_own_is_never_removed(begin, tmp_path):
    (tmp_path / "model.checkpoint").mkdir()
    (tmp_path / "model.checkpoint" / "notes.txt").touch()
    with pytest.raises(DensaError, match="in the way"):
        begin()


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run(begin):
    checkpoint = begin()
    checkpoint.folder.touch()
    with pytest.warns(DensaWarning, match="cannot checkpoint"):
        checkpoint.keep("one", 1)


def test_a_pipe_has_no_checkpoint(begin):
    assert begin(data="-") is None
    with pytest.raises(DensaError, match="pipe"):
        begin(resume=True, data="-")
