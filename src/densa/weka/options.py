"""Weka's command line: how to train, what to test on, and what to print."""

import difflib
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from densa.errors import DensaError
from densa.findings import warn

MAX_DECIMALS = 340

T = TypeVar("T", int, float, str)

_WIDTH = re.compile(r"\s*(?:[aiot]|\+?0*[1-9][0-9]*(?:\.0*)?)\s*")
_WIDTH_OR_OTHER_NUMBER = re.compile(r"\s*(?:[aiot]|[-+]?[0-9.]{1,20})\s*")
_LAYERS_RULE = "0, or a list of whole numbers above 0 and the letters a, i, o and t"
# These change nothing in Weka's results either.
_IDLE_VALUED = ("-batch-size", "-num-decimal-places")
_IDLE_SWITCHES = ("-A", "-output-debug-info", "-do-not-check-capabilities")
_NETWORK_VALUED = ("-L", "-M", "-N", "-V", "-S", "-E", "-H", *_IDLE_VALUED)
_NETWORK_SWITCHES = ("-B", "-C", "-I", "-R", "-D", *_IDLE_SWITCHES)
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


class FlagValues(dict[str, str | None]):
    """Each flag, in the order typed, with its value. A switch has None."""

    def __init__(
        self, arguments: Sequence[str], valued: Collection[str], switches: Collection[str]
    ) -> None:
        rest = iter(arguments)
        for flag in rest:
            if flag in self:
                raise DensaError(f"{flag} is given twice. Keep one.")
            if flag in valued:
                value = self[flag] = next(rest, None)
                if value is None or value in valued or value in switches:
                    raise DensaError(f"{flag} needs a value after it.")
            elif flag in switches:
                self[flag] = None
            elif flag:
                raise _unknown_flag(flag, [*valued, *switches])

    def text(self, flag: str) -> str | None:
        return self.get(flag) or None

    def value(self, flag: str, default: T) -> T:
        """Of the default's type."""
        try:
            return type(default)(self.get(flag) or default)
        except ValueError:
            kind = "a whole number" if isinstance(default, int) else "a number"
            raise DensaError(f'{flag} takes {kind}, not "{self[flag]}".') from None

    def valid(self, flag: str, default: T, rule: str, is_valid: Callable[[T], bool]) -> T:
        """As in Weka, the default replaces a value that breaks the rule."""
        if is_valid(value := self.value(flag, default)):
            return value
        replaced = f"not {self[flag]}; using {flag} {default} instead"
        warn("option_replaced", f"{flag} must be {rule}, {replaced}.")
        return default


class NetworkOptions:
    """How a network is built and trained. `patience` is Weka's validation threshold."""

    def __init__(self, flags: FlagValues) -> None:
        self.rate = flags.valid("-L", 0.3, "above 0 and at most 1", lambda x: 0 < x <= 1)
        self.momentum = flags.valid("-M", 0.2, "from 0 to 1", lambda x: 0 <= x <= 1)
        self.epochs = flags.valid("-N", 500, "1 or more", lambda x: x > 0)
        self.validation_percent = flags.valid("-V", 0, "from 0 to 99", lambda x: 0 <= x < 100)
        self.seed = flags.valid("-S", 0, "0 or more", lambda x: x >= 0)
        self.patience = flags.valid("-E", 20, "1 or more", lambda x: x > 0)
        self.hidden = flags.valid("-H", "a", _LAYERS_RULE, _describes_layers)
        self.one_hot, self.restart, self.decay = "-B" not in flags, "-R" not in flags, "-D" in flags
        self.scale_target, self.scale_inputs = "-C" not in flags, "-I" not in flags

    def sizes(self, inputs: int, outputs: int) -> list[int]:
        """Of every layer, from the inputs on."""
        both = inputs + outputs
        letters = {"i": inputs, "o": outputs, "t": both, "a": both // 2}
        names = [name.strip() for name in self.hidden.split(",") if name and name.strip() != "0"]
        return [inputs, *(letters.get(x) or int(x.partition(".")[0]) for x in names), outputs]


def _describes_layers(hidden: str) -> bool:
    names = [name for name in hidden.split(",") if name]
    if not all(map(_WIDTH_OR_OTHER_NUMBER.fullmatch, names)):
        raise DensaError(f'-H takes widths such as 8,4 or the letters a, i, o, t, not "{hidden}".')
    return hidden.strip() == "0" or (bool(names) and all(map(_WIDTH.fullmatch, names)))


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
        self.options, self.listing = NetworkOptions(flags), _read_listing(flags)
        of_network = (flag for flag in flags if flag in _NETWORK_VALUED + _NETWORK_SWITCHES)
        self.typed_options = [word for flag in of_network for word in (flag, flags[flag]) if word]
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


def _read_listing(flags: FlagValues) -> PredictionListing | None:
    if "-distribution" in flags and ("-p" not in flags or "-classifications" in flags):
        raise DensaError("-distribution needs -p, such as -p 0, or a place in -classifications.")
    if "-classifications" not in flags:
        return PredictionListing(flags) if "-p" in flags else None
    # Split as by a shell, but a backslash escapes only a space or a quote: Windows paths keep it.
    masked = re.sub(r"""\\(?![ "'])""", "\0", flags["-classifications"] or "")
    try:
        name, *arguments = [word.replace("\0", "\\") for word in shlex.split(masked)] or [""]
    except ValueError:
        raise DensaError("-classifications has a quote that is not closed.") from None
    if not (style := _STYLE.fullmatch(name)):
        raise DensaError(f'-classifications takes PlainText or CSV, not "{name}".')
    is_csv = style[1] == "CSV"
    switches = ["-distribution", "-suppress"] + ["-use-tab"] * is_csv
    return PredictionListing(FlagValues(arguments, ("-p", "-decimals", "-file"), switches), is_csv)
