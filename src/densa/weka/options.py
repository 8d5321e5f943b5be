"""Weka's command line: how to train, what to test on, and what to print."""

import difflib
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from densa.errors import DensaError
from densa.findings import warn

MAX_DECIMALS = 340

T = TypeVar("T", int, float, str)

_WIDTH = re.compile(r"\s*(?:[aiot]|\+?0*[1-9][0-9]*(?:\.0*)?)\s*")
_WIDTH_OR_OTHER_NUMBER = re.compile(r"\s*(?:[aiot]|[-+]?[0-9.]{1,20})\s*")


def _describes_layers(hidden: str) -> bool:
    names = [name for name in hidden.split(",") if name]
    if not all(map(_WIDTH_OR_OTHER_NUMBER.fullmatch, names)):
        raise DensaError(f'-H takes widths such as 8,4 or the letters a, i, o, t, not "{hidden}".')
    return hidden.strip() == "0" or (bool(names) and all(map(_WIDTH.fullmatch, names)))


# Each flag's field in `NetworkOptions`, and the values that it takes, in words and as a test.
_SETTINGS: dict[str, tuple[str, str, Callable[[Any], bool]]] = {
    "-L": ("rate", "above 0 and at most 1", lambda x: 0 < x <= 1),
    "-M": ("momentum", "from 0 to 1", lambda x: 0 <= x <= 1),
    "-N": ("epochs", "1 or more", lambda x: x > 0),
    "-V": ("validation_percent", "from 0 to 99", lambda x: 0 <= x < 100),
    "-S": ("seed", "0 or more", lambda x: x >= 0),
    "-E": ("patience", "1 or more", lambda x: x > 0),
    "-H": (
        "hidden",
        "0, or a list of whole numbers above 0 and the letters a, i, o and t",
        _describes_layers,
    ),
}
# Each of these turns its field's default over.
_TOGGLES = {
    "-B": "one_hot",
    "-C": "scale_target",
    "-I": "scale_inputs",
    "-R": "restart",
    "-D": "decay",
}
# The others change nothing in Weka's results either.
_NETWORK_VALUED = (*_SETTINGS, "-batch-size", "-num-decimal-places")
_NETWORK_SWITCHES = (*_TOGGLES, "-A", "-output-debug-info", "-do-not-check-capabilities")
_VALUED = ("-t", "-T", "-c", "-x", "-s", "-split-percentage", "-d", "-l", "-p", "-classifications")
_NO_CLASS_TABLE = "-do-not-output-per-class-statistics"
_SWITCHES = ("-preserve-order", "-no-cv", "-distribution", "-o", "-v", "-i", _NO_CLASS_TABLE)
_WITHOUT_EFFECT = ("-force-batch-training",)
_UNSUPPORTED = (
    *("-k", "-m", "-r", "-xml", "-toggle", "-threshold-file", "-threshold-label"),
    *("-no-predictions", "-output-models-for-training-splits"),
    *("-resume", "-continue-iterating", "-clean-up"),
)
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

    def sizes(self, inputs: int, outputs: int) -> list[int]:
        """Of every layer, from the inputs on."""
        both = inputs + outputs
        letters = {"i": inputs, "o": outputs, "t": both, "a": both // 2}
        names = [name.strip() for name in self.hidden.split(",") if name and name.strip() != "0"]
        return [inputs, *(letters.get(x) or int(x.partition(".")[0]) for x in names), outputs]


class FlagValues:
    """`given` maps each flag, in the order typed, to its value; a switch has None."""

    def __init__(
        self, arguments: Sequence[str], valued: Collection[str], switches: Collection[str]
    ) -> None:
        self.given: dict[str, str | None] = {}
        rest = iter(arguments)
        for flag in rest:
            if flag in self.given:
                raise DensaError(f"{flag} is given twice. Keep one.")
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

    def value(self, flag: str, default: T) -> T:
        """Of the default's type."""
        try:
            return type(default)(self.text(flag) or default)
        except ValueError:
            kind = "a whole number" if isinstance(default, int) else "a number"
            raise DensaError(f'{flag} takes {kind}, not "{self.given[flag]}".') from None


def _unknown_flag(word: str, flags: list[str]) -> DensaError:
    if word == "-G":
        return DensaError(
            "-G is not supported: densa has no network editor. Leave it out, and give the layers "
            "with -H."
        )
    if word in _UNSUPPORTED:
        return DensaError(f"{word} is not supported: only Weka itself has it. Leave it out.")
    if not word.startswith("-"):
        return DensaError(f'"{word}" belongs to no flag. The training file follows -t.')
    similar = [flag for flag in flags if flag.lower() == "-" + word.lstrip("-").lower()]
    similar += difflib.get_close_matches(word, flags, n=1, cutoff=0.75)
    hint = f"Did you mean {similar[0]}?" if similar else "densa weka -h lists the flags."
    return DensaError(f"unknown flag {word}. {hint}")


class PredictionListing:
    """How predictions are listed: as CSV if there is a separator, otherwise as plain text."""

    def __init__(self, flags: FlagValues, is_csv: bool = False) -> None:
        self.attributes, self.distribution = flags.text("-p"), "-distribution" in flags
        self.separator = ("\t" if "-use-tab" in flags else ",") if is_csv else None
        self.file, self.suppress = flags.text("-file"), "-suppress" in flags and "-file" in flags
        self.decimals = flags.value("-decimals", 3)
        if not 0 <= self.decimals <= MAX_DECIMALS:
            raise DensaError(f"-decimals must be from 0 to {MAX_DECIMALS}, not {self.decimals}.")


class Command:
    """`folds` is None unless the test is a cross-validation, and `split` unless it is a split."""

    def __init__(self, arguments: Sequence[str]) -> None:
        switches = _SWITCHES + _WITHOUT_EFFECT + _NETWORK_SWITCHES
        flags = FlagValues(arguments, _VALUED + _NETWORK_VALUED, switches)
        self.train, self.test, self.target = map(flags.text, ("-t", "-T", "-c"))
        self.save, self.load = flags.text("-d"), flags.text("-l")
        if self.load and not self.test:
            raise DensaError("-l needs a file to test the model on. Give one with -T.")
        if not (self.load or self.train):
            raise DensaError("give a file to train on with -t, or a saved model with -l.")
        for flag in ("-d", "-l"):
            if (flags.text(flag) or "").endswith(".xml"):
                raise DensaError(
                    f"{flag} with an .xml name means Weka's XML options, which densa does not "
                    "support. Use a name such as model.densa."
                )
        self.split = _read_split(flags)
        self.folds = None if self.split or self.test or "-no-cv" in flags else flags.value("-x", 10)
        if self.folds is not None and self.folds < 2:
            raise DensaError("-x must be 2 or more. To skip cross-validation, use -no-cv.")
        # None keeps the file's order.
        self.seed = None if "-preserve-order" in flags else flags.value("-s", 1)
        self.options, self.listing = _read_network_options(flags), _read_listing(flags)
        self.typed_options = [
            word
            for flag, value in flags.given.items()
            if flag in _NETWORK_VALUED + _NETWORK_SWITCHES
            for word in ((flag,) if value is None else (flag, value))
        ]
        self.show_model, self.show_training = "-o" not in flags, "-v" not in flags
        self.show_classes = _NO_CLASS_TABLE not in flags


def _read_split(flags: FlagValues) -> float | None:
    if "-split-percentage" not in flags:
        if "-preserve-order" in flags:
            raise DensaError("-preserve-order needs -split-percentage.")
        return None
    if not 0 < (percent := flags.value("-split-percentage", 0.0)) < 100:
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
    return percent


def _shell_split(text: str) -> list[str]:
    """As a shell would, but a backslash escapes only a space or a quote: Windows paths keep it."""
    masked = re.sub(r"""\\(?![ "'])""", "\0", text)  # No argument can hold a NUL.
    return [word.replace("\0", "\\") for word in shlex.split(masked)]


def _read_listing(flags: FlagValues) -> PredictionListing | None:
    if "-distribution" in flags and ("-p" not in flags or "-classifications" in flags):
        raise DensaError("-distribution needs -p, such as -p 0, or a place in -classifications.")
    if "-classifications" not in flags:
        return PredictionListing(flags) if "-p" in flags else None
    try:
        name, *arguments = _shell_split(flags.text("-classifications") or "") or [""]
    except ValueError:
        raise DensaError("-classifications has a quote that is not closed.") from None
    if not (style := _STYLE.fullmatch(name)):
        raise DensaError(f'-classifications takes PlainText or CSV, not "{name}".')
    is_csv = style[1] == "CSV"
    switches = ["-distribution", "-suppress"] + ["-use-tab"] * is_csv
    return PredictionListing(FlagValues(arguments, ("-p", "-decimals", "-file"), switches), is_csv)


def _read_network_options(flags: FlagValues) -> NetworkOptions:
    options = asdict(NetworkOptions())
    for flag, (name, rule, is_valid) in _SETTINGS.items():
        if is_valid(value := flags.value(flag, options[name])):
            options[name] = value
        else:
            replaced = f"not {flags.text(flag)}; using {flag} {options[name]} instead"
            warn("option_replaced", f"{flag} must be {rule}, {replaced}.")
    for flag, name in _TOGGLES.items():
        options[name] ^= flag in flags
    return NetworkOptions(**options)
