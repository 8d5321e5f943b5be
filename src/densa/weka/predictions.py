"""The list of predictions that -p and -classifications ask for."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from densa.errors import DensaError
from densa.weka.flags import Listing
from densa.weka.formats import aligned, quoted, short
from densa.weka.instances import Attribute, Header
from densa.weka.statistics import Tested


def listed_attributes(listing: Listing, header: Header) -> list[int]:
    """The places that a range such as "1,3-last" names, in order and without the target."""
    if listing.attributes in (None, "0"):
        return []
    count, places = len(header.attributes), set[int]()
    for part in str(listing.attributes).split(","):
        ends = [end.strip().lower() for end in part.split("-", 1)]
        ends = [{"first": "1", "last": str(count)}.get(end, end) for end in ends]
        if not all(end.isdecimal() and int(end) > 0 for end in ends):
            raise DensaError(
                f'-p takes 0, or a range such as 1,3-5 or first-last, not "{listing.attributes}".'
            )
        numbers = list(map(int, ends))
        if max(numbers) > count:
            raise DensaError(f"-p names attribute {max(numbers)}, but there are only {count}.")
        places.update(range(min(numbers) - 1, max(numbers)))
    return sorted(places - {header.target_at})


def prediction_lines(parts: Sequence[Tested], listing: Listing) -> str:
    """Each fold numbers its rows from 1."""
    header = parts[0].data.header
    places = listed_attributes(listing, header)
    lines = [_heading(header, [header.attributes[at].name for at in places], listing)]
    for part in parts:
        lines += _rows(part, places, listing)
    return "\n".join(lines) + "\n"


def _heading(header: Header, names: list[str], listing: Listing) -> str:
    chances = ["distribution" if listing.distribution else "prediction"] if header.classes else []
    if listing.separator:
        chances += [""] * (len(header.classes) - 1) * listing.distribution
        return listing.separator.join(["inst#", "actual", "predicted", "error", *chances, *names])
    error = f"error {chances[0]}" if chances else "     error"
    return f"    inst#     actual  predicted {error} {_bracketed(names)}".rstrip()


def _rows(part: Tested, places: list[int], listing: Listing) -> Iterator[str]:
    header = part.data.header
    for number, (values, answer) in enumerate(zip(part.data.values, part.answers, strict=True), 1):
        actual = float(values[header.target_at])
        if header.classes:
            cells = _class_cells(actual, answer, header.classes, listing)
        else:
            cells = _number_cells(actual, float(answer[0]), listing)
        extras = [_spelled(float(values[at]), header.attributes[at]) for at in places]
        if listing.separator:
            yield listing.separator.join([str(number), *cells, *extras])
        else:
            yield " ".join([f"{number:9}", *cells, _bracketed(extras)])


def _class_cells(
    actual: float, chances: np.ndarray, classes: Sequence[str], listing: Listing
) -> list[str]:
    """Only the actual label is quoted, and an unknown one is numbered 1."""
    best, is_known = int(chances.argmax()), not math.isnan(actual)
    labels = [
        f"{int(actual) + 1}:{quoted(classes[int(actual)])}" if is_known else "1:?",
        f"{best + 1}:{classes[best]}",
    ]
    error = "+" if is_known and best != actual else ""
    shown = [short(chances[best], listing.decimals)]
    if listing.distribution:
        shown = ["*" * (k == best) + short(x, listing.decimals) for k, x in enumerate(chances)]
    if listing.separator:
        return [*labels, error, *shown]
    return [*(x.rjust(7 + listing.decimals) for x in labels), error.center(5), ",".join(shown)]


def _number_cells(actual: float, predicted: float, listing: Listing) -> list[str]:
    width = 0 if listing.separator else 7 + listing.decimals
    return [
        "?".rjust(width) if math.isnan(value) else aligned(value, width, listing.decimals)
        for value in (actual, predicted, predicted - actual)
    ]


def _spelled(value: float, attribute: Attribute) -> str:
    if math.isnan(value):
        return "?"
    if attribute.labels is not None:
        return quoted(attribute.labels[int(value)])
    if attribute.is_date:
        return str(np.datetime_as_string(np.datetime64(int(value), "ms"), unit="auto"))
    return short(value, 6)


def _bracketed(cells: list[str]) -> str:
    return f"({','.join(cells)})" if cells else ""
