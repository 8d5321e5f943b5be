"""Each script in examples/ runs, and bears out its page of the docs."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Gives what a script printed, and its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])

    def run_script(name):
        names = runpy.run_path(ROOT / "examples" / f"{name}.py")
        return capsys.readouterr().out, names

    return run_script


def blocks(name, language):
    page = (ROOT / "docs" / "learning" / f"{name.replace('_', '-')}.md").read_text(encoding="utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL))


def percentages(text):
    """The first on each line, by the words before it."""
    found = re.findall(r"^([^\d\n]+?|\(.*\) +[\d,]+) +(\d+\.\d+)%", text, re.MULTILINE)
    return {words: float(figure) for words, figure in found}


@pytest.mark.parametrize("name", ["by_hand", "numpy_network", "xor"])
def test_a_page_shows_its_script_and_what_that_prints(run, name):
    assert blocks(name, "py") == (ROOT / "examples" / f"{name}.py").read_text(encoding="utf-8")
    assert blocks(name, "text") == run(name)[0]


def test_the_findings_of_the_wdbc_study_hold(run):
    printed, names = run("wdbc_study")
    accuracy = percentages(printed)
    assert accuracy == pytest.approx(percentages(blocks("wdbc_study", "text")), abs=0.3)
    assert (
        accuracy["densa, chosen on validation"] < accuracy["densa, chosen on test (a leak)"] - 0.5
    )
    assert min(map(float, re.findall(r"p = (\S+)", printed))) > 0.05
    epochs = names["means"][:, :, 0]
    assert epochs.mean(axis=0).std() > 5 * epochs.mean(axis=1).std()


def test_the_findings_of_the_churn_study_hold(run):
    printed, _ = run("churn_study")
    accuracy = percentages(printed)
    assert accuracy == pytest.approx(percentages(blocks("churn_study", "text")), abs=2)
    assert accuracy["scaled, stopped by accuracy"] < accuracy['always guessing "no":']
    assert accuracy["decision tree"] < accuracy["densa"]
    assert "Logistic regression is as good" in printed


def test_the_plotted_slopes_are_those_of_the_plotted_values(run):
    for axes in run("activations")[1]["figure"].axes:
        (sums, values), (_, slopes) = (line.get_data() for line in axes.lines)
        assert sum(slopes) * (sums[1] - sums[0]) == pytest.approx(values[-1] - values[0], abs=0.03)
    assert Path("activations.png").exists()
