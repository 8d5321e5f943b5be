"""Findings and errors as the page shows them: a message, and a button for each remedy."""

import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from densa.app.files import without_folders
from densa.findings import Finding, Remedy

# As `wording.setting` writes one for the app. A column's name may hold brackets too.
_SETTING = re.compile(r'the setting "([a-z ]+)"(?: \(((?:[^()]|\([^()]*\))+)\))?')


def for_page(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [_for_page(finding) for finding in findings]


def error_for_page(message: str) -> dict[str, Any]:
    return _for_page(Finding("error", "warning", message))


def _for_page(finding: Finding) -> dict[str, Any]:
    """Besides its own remedy, a message may name settings, such as both answers to a question."""
    remedies = [finding.remedy] if finding.remedy else []
    if remedies and remedies[0].setting == "drop" and remedies[0].value in finding.columns:
        remedies = [replace(remedies[0], value=name) for name in finding.columns]
    for name, value in dict.fromkeys(_SETTING.findall(finding.message)):
        remedies.append(Remedy(name.replace(" ", "_"), value or None, ""))
    message = without_folders(finding.message)
    return {"level": finding.level, "message": message, "remedies": [*map(asdict, remedies)]}
