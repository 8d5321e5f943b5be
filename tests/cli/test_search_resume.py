import random
from pathlib import Path

import pytest

from densa.analysis import search
from densa.io import checkpoints

SEARCH = (
    "search customers.csv --target spend --optimizer sgd --hidden 2 --hidden 8,4 --hidden 0 "
    "--learning-rate 1e4 --learning-rate 0.001 --learning-rate 0.01 --score-all --json"
)
SHORT = f"{SEARCH} --epochs 5 --jobs 1"
FOLDER = Path("best.densa.checkpoint")


def without_times(result):
    return [trial | {"seconds": None} for trial in result["trials"]], result["test"]


@pytest.fixture
def interrupted(densa, customers, monkeypatch):
    """A search that Ctrl-C ended in its fifth trial. Gives the list of every trial begun."""
    run_trial, begun = search._run_trial, []

    def counting(*arguments):
        begun.append(arguments)
        if len(begun) == 5:
            raise KeyboardInterrupt
        return run_trial(*arguments)

    monkeypatch.setattr(search, "_run_trial", counting)
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    run = densa(f"{SHORT} --out best.densa")
    assert run.status == 130 and "--resume" in run.err and not Path("best.densa").exists()
    return begun


def test_only_unfinished_trials_run_again(densa, interrupted):
    resumed = densa(f"{SHORT} --out best.densa --resume --jobs 2").json
    assert len(interrupted) == 5 + 5 and not FOLDER.exists()
    assert without_times(resumed) == without_times(densa(f"{SHORT} --out unbroken.densa").json)
    assert Path("best.densa").read_bytes() == Path("unbroken.densa").read_bytes()


@pytest.mark.parametrize("change", ["--seed 1", "--hidden 3", "--trials 8", "--drop plan"])
def test_changed_settings_are_refused_and_the_trials_kept(densa, interrupted, change):
    assert change.split()[0] in densa(f"{SHORT} --out best.densa --resume {change}").error
    assert len(list(FOLDER.iterdir())) == 4


def test_changed_data_is_refused(densa, interrupted, customers):
    customers.with_columns(customers["age"].scatter(7, 33.3)).write_csv("customers.csv")
    assert "data has changed" in densa(f"{SHORT} --out best.densa --resume").error


def test_resume_needs_an_output(densa, customers):
    assert "--out" in densa(f"{SHORT} --resume").error


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_search_killed_again_and_again_ends_as_an_unbroken_one(
    densa, customers, checkpointing, seed
):
    words = f"{SEARCH} --epochs 1000 --patience 1000 --jobs 2"
    generator, finished = random.Random(seed), {}
    # The last kill falls while the winner is trained.
    for wanted in [generator.randint(1, 3), generator.randint(4, 7), 9]:
        process = checkpointing(f"{words} --out best.densa --resume")
        while len(list(FOLDER.glob("*.safetensors"))) < wanted:
            process.until_written(1)
            process.go_on()
        process.kill()
        process.wait()
        parts = {path: path.read_bytes() for path in FOLDER.glob("*.safetensors")}
        # A trial run twice would differ in its seconds.
        assert len(parts) >= wanted and parts.items() >= finished.items()
        finished = parts

    resumed = densa(f"{words} --out best.densa --resume").json
    assert without_times(resumed) == without_times(densa(f"{words} --out unbroken.densa").json)
    assert Path("best.densa").read_bytes() == Path("unbroken.densa").read_bytes()
    assert not FOLDER.exists()
