"""One self-contained page for a result."""

import json
from html import escape
from pathlib import Path
from typing import Any

from densa.files.saving import write_atomically


def fragment_of(result: Any) -> str:
    return f"<pre>{escape(json.dumps(result.to_dict(), indent=2, default=str))}</pre>"


def write_report(result: Any, path: str | Path) -> None:
    write_atomically(path, f"<!doctype html>{fragment_of(result)}".encode())
