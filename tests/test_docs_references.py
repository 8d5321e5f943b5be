"""The headings, source files and functions that the docs name exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = [ROOT / "src" / "densa", ROOT]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def source_of(path):
    return next((folder / path for folder in FOLDERS if (folder / path).exists()), None)


@each_page
def test_links_lead_to_headings(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", prose(page)):
        assert anchor in anchors(page.parent / path if path else page), f"{path}#{anchor}"


@each_page
def test_paths_lead_to_source(page):
    paths = re.findall(r"`((?:[\w.-]+/)+(?:\w+\.py)?)`", prose(page))
    assert [path for path in paths if source_of(path) is None] == []


@each_page
def test_names_after_a_path_are_defined_in_that_file(page):
    for path, names in re.findall(r"`([\w/]+\.py)`: ((?:`[\w.]+`(?:, )?)+)", prose(page)):
        source = source_of(path).read_text("utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def |class |^){name}\b", source, re.MULTILINE), f"{path}: {name}"
