"""A result as one self-contained page, or as a part of a notebook."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from densa.errors import DensaError
from densa.files.saving import check_writable, write_atomically
from densa.report.pages.comparison import comparison_page
from densa.report.pages.evaluation import evaluation_page
from densa.report.pages.explanation import explanation_page
from densa.report.pages.parts import Page
from densa.report.pages.search import search_page
from densa.report.pages.tracing import trace_page
from densa.report.pages.training import training_page
from densa.report.text import printable
from densa.study.comparison import Comparison
from densa.study.evaluation import Evaluation
from densa.study.explanation import Explanation
from densa.study.search import Search
from densa.study.tracing import Trace
from densa.study.training import Training


def write_report(result: object, path: str | Path) -> None:
    """Write the result of `evaluate`, `search`, `compare`, `explain` or `trace` as one HTML file.

    The page works offline. A failed write leaves an older file whole.
    """
    check_writable(path)
    write_atomically(path, _template("page.html").render(page=_page_of(result)).encode())


def fragment_of(result: object) -> str:
    return _template("fragment.html").render(page=_page_of(result))


def _page_of(result: object) -> Page:
    match result:
        case Training():
            return training_page(result)
        case Evaluation():
            return evaluation_page(result)
        case Search():
            return search_page(result)
        case Comparison():
            return comparison_page(result)
        case Explanation():
            return explanation_page(result)
        case Trace():
            return trace_page(result)
    raise DensaError(
        "write_report takes the result of evaluate, search, compare, explain or trace, "
        f"not a {type(result).__name__}."
    )


@cache
def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("densa.report.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    return environment.get_template(name)
