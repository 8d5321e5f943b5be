"""Refuse to write one format under the name of another, perhaps over such a file."""

from pathlib import Path

from densa.errors import DensaError

MODEL, GRAPH, PAGE, DRAWING = "a densa model", "an ONNX graph", "an HTML page", "an SVG drawing"

# The first extension of each is the usual one.
_EXTENSIONS = {
    MODEL: (".densa",),
    GRAPH: (".onnx",),
    PAGE: (".html", ".htm"),
    DRAWING: (".svg",),
    "a table": (".csv", ".tsv", ".tab", ".arff", ".parquet", ".pq"),
    "a workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "a text file": (".txt", ".md", ".json"),
    "a document": (".pdf", ".docx", ".doc", ".pptx"),
    "an image": (".png", ".jpg", ".jpeg", ".gif", ".webp"),
    "a compressed file": (".gz", ".zip"),
}


def check_extension(path: str | Path, content: str) -> None:
    """A name with no extension, or an unknown one, suits any `content`."""
    extension = Path(path).suffix.lower()
    for named, extensions in _EXTENSIONS.items():
        if extension in extensions and named != content:
            raise DensaError(
                f"{path} is the name of {named}, but {content} would be written there. "
                f"End it in {_EXTENSIONS[content][0]}."
            )
