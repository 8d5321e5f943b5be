"""What densa notices in a job, as plain data that each face shows in its own way.

A stage calls `warn` or `note`. The finding goes to every collection that is open in this thread,
from which results and models take theirs. If none of those shows it, it is a Python warning.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, astuple, dataclass, replace
from functools import wraps
from typing import Any, Literal, ParamSpec, Protocol, Self, TypeVar

from densa.errors import DensaWarning
from densa.wording import advice, listed


@dataclass(frozen=True)
class Remedy:
    """The setting that would mend a finding, named as its flag is. `purpose` follows "To"."""

    setting: str
    value: str | None
    purpose: str


@dataclass(frozen=True)
class Finding:
    """`code` is stable. `message` names no face's settings; if `private`, it quotes cells."""

    code: str
    level: Literal["note", "warning"]
    message: str
    columns: tuple[str, ...] = ()
    remedy: Remedy | None = None
    private: bool = False
    rows: tuple[int, ...] = ()  # of a prediction, as its message counts them

    def __str__(self) -> str:
        """The message and its remedy, in the words of the face in use."""
        return f"{self.message} {advice(*astuple(self.remedy)) if self.remedy else ''}".rstrip()

    def to_dict(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "level": self.level,
            "message": str(self),
            "columns": list(self.columns),
            "remedy": self.remedy and asdict(self.remedy),
        } | ({"rows": list(self.rows)} if self.rows else {})


def warn(
    code: str, message: str, *columns: str, remedy: Remedy | None = None, private: bool = False
) -> None:
    """The result may be wrong, or worse than it looks."""
    tell(Finding(code, "warning", message, columns, remedy, private))


def note(
    code: str, message: str, *columns: str, remedy: Remedy | None = None, private: bool = False
) -> None:
    """densa made a choice that the user may want to check."""
    tell(Finding(code, "note", message, columns, remedy, private))


Show = Callable[[Finding], object]
# The collections that hear of a finding, the innermost first. Only the last may have a `show`.
_OPEN: ContextVar[tuple[tuple[list[Finding], Show | None], ...]] = ContextVar("open", default=())


def tell(finding: Finding) -> None:
    """A collection takes each finding once."""
    for findings, show in _OPEN.get():
        if finding in findings:
            return
        findings.append(finding)
        if show is not None:
            show(finding)
            return
    warnings.warn(str(finding), DensaWarning, stacklevel=_callers_level())


@contextmanager
def collected(show: Show | None = None) -> Iterator[list[Finding]]:
    """The findings made inside. With `show`, they go to that function and no further."""
    findings: list[Finding] = []
    token = _OPEN.set(((findings, show), *(_OPEN.get() if show is None else ())))
    try:
        yield findings
    finally:
        _OPEN.reset(token)


def muted() -> AbstractContextManager[list[Finding]]:
    """The findings made inside, which nobody else hears of: for trials and made-up rows."""
    return collected(lambda _: None)


@contextmanager
def about(name: str) -> Iterator[None]:
    """The notes made inside start with this name, where a job reads several files."""
    with muted() as findings:
        yield
    for own in findings:
        tell(replace(own, message=f"{name}: {own.message}") if own.level == "note" else own)


def so_far() -> tuple[Finding, ...]:
    """Those of the whole job in hand, from the reading of its table on."""
    return tuple(collections[-1][0]) if (collections := _OPEN.get()) else ()


class Carrier(Protocol):
    def with_findings(self, findings: tuple[Finding, ...]) -> Self: ...


P = ParamSpec("P")
C = TypeVar("C", bound=Carrier)


def carries_findings(job: Callable[P, C]) -> Callable[P, C]:
    """Gives a job's result the findings `so_far`."""

    @wraps(job)
    def run(*arguments: P.args, **keywords: P.kwargs) -> C:
        with collected():
            return job(*arguments, **keywords).with_findings(so_far())

    return run


def without_cells(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """As a model keeps them, since it is passed to people who may not see the table."""
    kept = (own for own in findings if own.code != "checkpoint")  # It says nothing of the model.
    return tuple(dict.fromkeys(_redacted(own) if own.private else own for own in kept))


def _redacted(finding: Finding) -> Finding:
    where = f" in {listed(finding.columns)}" if finding.columns else ""
    what = finding.code.replace("_", " ")
    message = f"{what}{where}: the details quote the table, so the model does not keep them."
    return replace(finding, message=message, private=False)


def _callers_level() -> int:
    """The `stacklevel` at which `tell` names the first line outside densa."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("densa", "contextlib")):
        level, frame = level + 1, frame.f_back
    return level
