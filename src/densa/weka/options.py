"""Weka's command line: how to train, what to test on, and what to print."""

import difflib
import math
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from densa.errors import DensaError
from densa.findings import warn

MAX_DECIMALS = 340

T = TypeVar("T", int, float, str)

# -A and the long flags change nothing in Weka's results either.
_NETWORK_VALUED = ("-L", "-M", "-N", "-V", "-S", "-E", "-H", "-batch-size", "-num-decimal-places")
_NETWORK_SWITCHES = (
    *("-B", "-C", "-I", "-R", "-D"),
    *("-A", "-output-debug-info", "-do-not-check-capabilities"),
)
_VALUED = ("-t", "-T", "-c", "-x", "-s", "-split-percentage", "-d", "-l", "-p", "-classifications")
_NO_CLASS_TABLE = "-do-not-output-per-class-statistics"
_SWITCHES = ("-preserve-order", "-no-cv", "-distribution", "-o", "-v", "-i", _NO_CLASS_TABLE)
_WITHOUT_EFFECT = ("-force-batch-training",)
_UNSUPPORTED = (
    *("-k", "-m", "-r", "-xml", "-toggle", "-threshold-file", "-threshold-label"),
    *("-no-predictions", "-output-models-for-training-splits"),
    *("-resume", "-continue-iterating", "-clean-up"),
)
_REFUSED = {
    "-G": "densa has no network editor. Leave it out, and give the layers with -H.",
    **dict.fromkeys(_UNSUPPORTED, "only Weka itself has it. Leave it out."),
}
_WIDTH = re.compile(r"\s*(?:[aiot]|\+?0*[1-9][0-9]*(?:\.0*)?)\s*")
_WIDTH_OR_OTHER_NUMBER = re.compile(r"\s*(?:[aiot]|[-+]?[0-9.]{1,20})\s*")
_STYLE = re.compile(r"(?:weka\.classifiers\.evaluation\.output\.prediction)?\.?(PlainText|CSV)")


@dataclass(frozen=True)
class NetworkOptions:
    """How a network is built and trained. `patience` is Weka's validation threshold, -E."""

    rate: float = 0.3
    momentum: float = 0.2
    epochs: int = 500
    validation_percent: int = 0
    seed: int = 0
    patience: int = 20
    hidden: str = "a"
    one_hot: bool = True
    scale_target: bool = True
    scale_inputs: bool = True
    restart: bool = True
    decay: bool = False

    def widths(self, inputs: int, outputs: int) -> list[int]:
        if self.hidden.strip() == "0":
            return []
        both = inputs + outputs
        letters = {"i": inputs, "o": outputs, "t": both, "a": both // 2}
        names = [name.strip() for name in _layer_names(self.hidden)]
        return [letters.get(name) or int(name.partition(".")[0]) for name in names]


@dataclass(frozen=True)
class PredictionListing:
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

    options: NetworkOptions
    typed_options: tuple[str, ...]
    train: str | None
    test: str | None
    target: str | None
    folds: int | None
    split: float | None
    seed: int | None  # None keeps the file's order
    save: str | None
    load: str | None
    listing: PredictionListing | None
    show_model: bool
    show_training: bool
    show_classes: bool


class FlagValues:
    """`given` maps each flag, in the order typed, to its value; a switch has None."""

    def __init__(
        self,
        arguments: Sequence[str],
        valued: Collection[str],
        switches: Collection[str],
        refused: dict[str, str],
    ) -> None:
        self.given: dict[str, str | None] = {}
        rest = iter(arguments)
        for flag in rest:
            if flag in self.given:
                raise DensaError(f"{flag} is given twice. Keep one.")
            if flag in refused:
                raise DensaError(f"{flag} is not supported: {refused[flag]}")
            if flag in valued:
                value = self.given[flag] = next(rest, None)
                if value is None or value in valued or value in switches:
                    raise DensaError(f"{flag} needs a value after it.")
            elif flag in switches:
                self.given[flag] = None
            elif flag:
                raise _unknown_flag(flag, [*valued, *switches])

    def __contains__(self, flag: str) -> bool:
        return flag in self.given

    def text(self, flag: str) -> str | None:
        return self.given.get(flag) or None

    def integer(self, flag: str, default: int) -> int:
        try:
            return int(self.text(flag) or default)
        except ValueError:
            raise DensaError(f'{flag} takes a whole number, not "{self.given[flag]}".') from None

    def number(self, flag: str, default: float = math.nan) -> float:
        try:
            return float(self.text(flag) or default)
        except ValueError:
            raise DensaError(f'{flag} takes a number, not "{self.given[flag]}".') from None


def _unknown_flag(word: str, flags: list[str]) -> DensaError:
    if not word.startswith("-"):
        return DensaError(f'"{word}" belongs to no flag. The training file follows -t.')
    similar = [flag for flag in flags if flag.lower() == "-" + word.lstrip("-").lower()]
    similar += difflib.get_close_matches(word, flags, n=1, cutoff=0.75)
    hint = f"Did you mean {similar[0]}?" if similar else "densa weka -h lists the flags."
    return DensaError(f"unknown flag {word}. {hint}")


def read_command(arguments: Sequence[str]) -> Command:
    valued, switches = _VALUED + _NETWORK_VALUED, _SWITCHES + _WITHOUT_EFFECT + _NETWORK_SWITCHES
    flags = FlagValues(arguments, valued, switches, _REFUSED)
    _check_files(flags)
    _check_test(flags)
    is_split = "-split-percentage" in flags
    has_folds = not (is_split or "-no-cv" in flags or flags.text("-T"))
    return Command(
        options=_read_network_options(flags),
        typed_options=tuple(
            word
            for flag, value in flags.given.items()
            if flag in _NETWORK_VALUED + _NETWORK_SWITCHES
            for word in ((flag,) if value is None else (flag, value))
        ),
        train=flags.text("-t"),
        test=flags.text("-T"),
        target=flags.text("-c"),
        folds=flags.integer("-x", 10) if has_folds else None,
        split=flags.number("-split-percentage") if is_split else None,
        seed=None if "-preserve-order" in flags else flags.integer("-s", 1),
        save=flags.text("-d"),
        load=flags.text("-l"),
        listing=_read_listing(flags),
        show_model="-o" not in flags,
        show_training="-v" not in flags,
        show_classes=_NO_CLASS_TABLE not in flags,
    )


def _check_files(flags: FlagValues) -> None:
    if flags.text("-l") and not flags.text("-T"):
        raise DensaError("-l needs a file to test the model on. Give one with -T.")
    if not flags.text("-l") and not flags.text("-t"):
        raise DensaError("give a file to train on with -t, or a saved model with -l.")
    for flag in ("-d", "-l"):
        if (flags.text(flag) or "").endswith(".xml"):
            raise DensaError(
                f"{flag} with an .xml name means Weka's XML options, which densa does not "
                "support. Use a name such as model.densa."
            )


def _check_test(flags: FlagValues) -> None:
    if "-split-percentage" in flags:
        if not 0 < (percent := flags.number("-split-percentage")) < 100:
            raise DensaError("-split-percentage must be above 0 and below 100.")
        for other in ("-x", "-T"):
            if other in flags:
                raise DensaError(f"-split-percentage and {other} are two ways to test. Keep one.")
        if percent < 1:
            warn(
                "small_split",
                f"-split-percentage {percent:g} trains on {percent:g} percent of the rows. "
                f"For {100 * percent:g} percent, give {100 * percent:g}.",
            )
    elif "-preserve-order" in flags:
        raise DensaError("-preserve-order needs -split-percentage.")
    if flags.integer("-x", 10) < 2 and "-no-cv" not in flags and "-T" not in flags:
        raise DensaError("-x must be 2 or more. To skip cross-validation, use -no-cv.")


def _shell_split(text: str) -> list[str]:
    """As a shell would, but a backslash escapes only a space or a quote: Windows paths keep it."""
    masked = re.sub(r"""\\(?![ "'])""", "\0", text)  # No argument can hold a NUL.
    return [word.replace("\0", "\\") for word in shlex.split(masked)]


def _read_listing(flags: FlagValues) -> PredictionListing | None:
    if "-distribution" in flags and ("-p" not in flags or "-classifications" in flags):
        raise DensaError("-distribution needs -p, such as -p 0, or a place in -classifications.")
    if "-classifications" not in flags:
        return (
            PredictionListing(flags.text("-p"), "-distribution" in flags) if "-p" in flags else None
        )
    try:
        name, *arguments = _shell_split(flags.text("-classifications") or "") or [""]
    except ValueError:
        raise DensaError("-classifications has a quote that is not closed.") from None
    if not (style := _STYLE.fullmatch(name)):
        raise DensaError(f'-classifications takes PlainText or CSV, not "{name}".')
    is_csv = style[1] == "CSV"
    switches = ["-distribution", "-suppress"] + ["-use-tab"] * is_csv
    inner = FlagValues(arguments, ("-p", "-decimals", "-file"), switches, {})
    if not 0 <= (decimals := inner.integer("-decimals", 3)) <= MAX_DECIMALS:
        raise DensaError(f"-decimals must be from 0 to {MAX_DECIMALS}, not {decimals}.")
    return PredictionListing(
        inner.text("-p"),
        "-distribution" in inner,
        ("\t" if "-use-tab" in inner else ",") if is_csv else None,
        decimals,
        inner.text("-file"),
        "-suppress" in inner and "-file" in inner,
    )


def _read_network_options(flags: FlagValues) -> NetworkOptions:
    def in_range(
        flag: str, read: Callable[[str, T], T], default: T, rule: str, is_valid: Callable[[T], bool]
    ) -> T:
        if is_valid(value := read(flag, default)):
            return value
        warn(
            "option_replaced",
            f"{flag} must be {rule}, not {flags.text(flag)}; using {flag} {default} instead.",
        )
        return default

    number, integer, defaults = flags.number, flags.integer, NetworkOptions()
    return NetworkOptions(
        in_range("-L", number, defaults.rate, "above 0 and at most 1", lambda x: 0 < x <= 1),
        in_range("-M", number, defaults.momentum, "from 0 to 1", lambda x: 0 <= x <= 1),
        in_range("-N", integer, defaults.epochs, "1 or more", lambda x: x > 0),
        in_range(
            "-V", integer, defaults.validation_percent, "from 0 to 99", lambda x: 0 <= x < 100
        ),
        in_range("-S", integer, defaults.seed, "0 or more", lambda x: x >= 0),
        in_range("-E", integer, defaults.patience, "1 or more", lambda x: x > 0),
        in_range(
            "-H",
            lambda flag, default: flags.text(flag) or default,
            defaults.hidden,
            "0, or a list of whole numbers above 0 and the letters a, i, o and t",
            _describes_layers,
        ),
        one_hot="-B" not in flags,
        scale_target="-C" not in flags,
        scale_inputs="-I" not in flags,
        restart="-R" not in flags,
        decay="-D" in flags,
    )


def _layer_names(hidden: str) -> list[str]:
    return [name for name in hidden.split(",") if name]


def _describes_layers(hidden: str) -> bool:
    names = _layer_names(hidden)
    if not all(map(_WIDTH_OR_OTHER_NUMBER.fullmatch, names)):
        raise DensaError(f'-H takes widths such as 8,4 or the letters a, i, o, t, not "{hidden}".')
    return hidden.strip() == "0" or (bool(names) and all(map(_WIDTH.fullmatch, names)))
