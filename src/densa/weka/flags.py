"""A whole command line: what to train on, how to test, and what to print."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from densa.errors import DensaError
from densa.weka import settings
from densa.weka.formats import MAX_DECIMALS
from densa.weka.settings import Settings, read_settings
from densa.weka.words import Words
from densa.wording import warn

_VALUED = ("-t", "-T", "-c", "-x", "-s", "-split-percentage", "-d", "-l", "-p", "-classifications")
_NO_CLASS_TABLE = "-do-not-output-per-class-statistics"
_SWITCHES = ("-preserve-order", "-no-cv", "-distribution", "-o", "-v", "-i", _NO_CLASS_TABLE)
_WITHOUT_EFFECT = ("-force-batch-training",)
_LEFT_TO_WEKA = (
    *("-k", "-m", "-r", "-xml", "-toggle", "-threshold-file", "-threshold-label"),
    *("-no-predictions", "-output-models-for-training-splits"),
    *("-resume", "-continue-iterating", "-clean-up"),
)
_REFUSED = {
    "-G": "densa has no network editor. Leave it out, and give the layers with -H.",
    **dict.fromkeys(_LEFT_TO_WEKA, "only Weka itself has it. Leave it out."),
}
_LISTING = re.compile(r"(?:weka\.classifiers\.evaluation\.output\.prediction)?\.?(PlainText|CSV)")


@dataclass(frozen=True)
class Listing:
    """How predictions are listed: as CSV if there is a separator, otherwise as plain text."""

    attributes: str | None
    distribution: bool
    separator: str | None = None
    decimals: int = 3
    file: str | None = None
    suppress: bool = False


@dataclass(frozen=True)
class Command:
    """`folds` is None unless the test is a cross-validation, and `split` unless it is a split."""

    settings: Settings
    typed_settings: tuple[str, ...]
    train: str | None
    test: str | None
    target: str | None
    folds: int | None
    split: float | None
    seed: int | None  # None keeps the file's order
    save: str | None
    load: str | None
    listing: Listing | None
    show_model: bool
    show_training: bool
    show_classes: bool


def read_command(arguments: Sequence[str]) -> Command:
    valued, switches = _VALUED + settings.VALUED, _SWITCHES + _WITHOUT_EFFECT + settings.SWITCHES
    words = Words(arguments, valued, switches, _REFUSED)
    _check_files(words)
    _check_test(words)
    is_split = "-split-percentage" in words
    has_folds = not (is_split or "-no-cv" in words or words.text("-T"))
    return Command(
        settings=read_settings(words),
        typed_settings=tuple(
            word
            for flag, value in words.given.items()
            if flag in settings.VALUED + settings.SWITCHES
            for word in ((flag,) if value is None else (flag, value))
        ),
        train=words.text("-t"),
        test=words.text("-T"),
        target=words.text("-c"),
        folds=words.whole("-x", 10) if has_folds else None,
        split=words.number("-split-percentage") if is_split else None,
        seed=None if "-preserve-order" in words else words.whole("-s", 1),
        save=words.text("-d"),
        load=words.text("-l"),
        listing=_read_listing(words),
        show_model="-o" not in words,
        show_training="-v" not in words,
        show_classes=_NO_CLASS_TABLE not in words,
    )


def _check_files(words: Words) -> None:
    if words.text("-l") and not words.text("-T"):
        raise DensaError("-l needs a file to test the model on. Give one with -T.")
    if not words.text("-l") and not words.text("-t"):
        raise DensaError("give a file to train on with -t, or a saved model with -l.")
    for flag in ("-d", "-l"):
        if (words.text(flag) or "").endswith(".xml"):
            raise DensaError(
                f"{flag} with an .xml name means Weka's XML options, which densa does not "
                "support. Use a name such as model.densa."
            )


def _check_test(words: Words) -> None:
    if "-split-percentage" in words:
        if not 0 < (percent := words.number("-split-percentage")) < 100:
            raise DensaError("-split-percentage must be above 0 and below 100.")
        for other in ("-x", "-T"):
            if other in words:
                raise DensaError(f"-split-percentage and {other} are two ways to test. Keep one.")
        if percent < 1:
            warn(
                f"-split-percentage {percent:g} trains on {percent:g} percent of the rows. "
                f"For {100 * percent:g} percent, give {100 * percent:g}."
            )
    elif "-preserve-order" in words:
        raise DensaError("-preserve-order needs -split-percentage.")
    if words.whole("-x", 10) < 2 and "-no-cv" not in words and "-T" not in words:
        raise DensaError("-x must be 2 or more. To skip cross-validation, use -no-cv.")


def _split(text: str) -> list[str]:
    """As a shell would, but a backslash escapes only a space or a quote: Windows paths keep it."""
    masked = re.sub(r"""\\(?![ "'])""", "\0", text)  # No argument can hold a NUL.
    return [word.replace("\0", "\\") for word in shlex.split(masked)]


def _read_listing(words: Words) -> Listing | None:
    if "-distribution" in words and ("-p" not in words or "-classifications" in words):
        raise DensaError("-distribution needs -p, such as -p 0, or a place in -classifications.")
    if "-classifications" not in words:
        return Listing(words.text("-p"), "-distribution" in words) if "-p" in words else None
    try:
        name, *options = _split(words.text("-classifications") or "") or [""]
    except ValueError:
        raise DensaError("-classifications has a quote that is not closed.") from None
    if not (style := _LISTING.fullmatch(name)):
        raise DensaError(f'-classifications takes PlainText or CSV, not "{name}".')
    is_csv = style[1] == "CSV"
    switches = ["-distribution", "-suppress"] + ["-use-tab"] * is_csv
    inner = Words(options, ("-p", "-decimals", "-file"), switches, {})
    if not 0 <= (decimals := inner.whole("-decimals", 3)) <= MAX_DECIMALS:
        raise DensaError(f"-decimals must be from 0 to {MAX_DECIMALS}, not {decimals}.")
    return Listing(
        inner.text("-p"),
        "-distribution" in inner,
        ("\t" if "-use-tab" in inner else ",") if is_csv else None,
        decimals,
        inner.text("-file"),
        "-suppress" in inner and "-file" in inner,
    )
