import subprocess
import sys
from pathlib import Path

import pytest
import typer

from densa.cli.app import app


def packages_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("words", ["-m densa --help", "-m densa train --help"])
def test_help_loads_nothing_heavy(words):
    loaded = packages_loaded_by(*words.split())
    assert "typer" in loaded
    assert not loaded & {"llvmlite", "numpy", "polars", "sklearn"}


def test_importing_the_package_loads_nothing_heavy():
    assert not packages_loaded_by("-c", "import densa") & {"llvmlite", "numpy", "polars", "sklearn"}


@pytest.mark.parametrize(
    "words",
    ["inspect sample:wdbc", "predict churn.densa customers.csv", "train sample:wdbc --hidden 2"],
)
def test_the_commands_never_load_scikit_learn(churn_model, words):
    loaded = packages_loaded_by("-m", "densa", *words.split())
    assert "polars" in loaded
    assert "sklearn" not in loaded


def test_no_arguments_give_the_help(densa):
    assert "densa train sample:wdbc" in densa("").out


def test_a_misspelt_command_gets_a_suggestion(densa):
    assert "'train'" in densa("trian").error


def test_every_flag_is_in_the_manual():
    pages = [
        Path(__file__).parents[2] / "docs" / "reference" / name
        for name in ("command-line.md", "reading.md")
    ]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for own in command.params for flag in own.opts}
    assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []
