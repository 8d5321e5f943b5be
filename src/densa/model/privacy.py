"""What a model keeps of its table when it leaves the process: as a file, a pickle or a graph."""

import re
from collections.abc import Callable
from dataclasses import replace

from densa.encoding.categories import FEW_LEVELS, CodeInput
from densa.encoding.columns import Column, name_words
from densa.encoding.encoder import Encoder
from densa.encoding.learned import Learned, LevelModel
from densa.encoding.text import words_per_cell

_EMAIL = re.compile(r"\S@\S")
_LONG_CODE = re.compile(r"(?:\D*\d){7}")  # a telephone or account number, an IP address, a UUID
_PERSON = re.compile(
    r"\b(?:customer|cust|client|user|patient|passenger|employee|emp|student|member|person|contact"
    r"|owner|buyer|author|subject|account|first|last|full|given|family|sur|nick)"
    r" ?(?:name|id|no|nr|num|number|code|key|ref)\b"
    r"|\b(?:customer|client|user|patient|employee|student|member|person|contact|owner|buyer|author"
    r"|mail|email|phone|telephone|mobile|address|login|ssn|iban|passport|applicant|borrower|guest"
    r"|tenant|donor|driver|doctor|physician|nurse|teacher|manager|agent|rep|representative"
    r"|salesperson|seller|assignee|assigned to|\w+ed by)$|^name$"
)
_STREET = re.compile(
    r"^\d+\w?,? .*\b(?:road|rd|street|st|avenue|ave?|lane|ln|drive|dr|way|court|ct|place|boulevard"
    r"|blvd|rue)\b|(?:stra(?:ß|ss)e|str\.|straat|weg|gatan?|^(?:calle|via|rua) .*),? \d",
    re.IGNORECASE,
)
_CODE = re.compile(r"(?:^|\b)(?:id|uuid|guid|uid|identifier|no|nr|number|key|serial|ref)$|^id\b")
_THING = re.compile(r"\b(?:store|shop|branch|product|item|sku|brand|model|type|category)")
_PLACE_OR_JOB = re.compile(
    r"\b(?:city|town|county|country|state|region|district|neighbou?rhood|station|school|team"
    r"|department|division|job|title|occupation|position)(?: name)?$"
)
# A "customer" of a few levels is "new" or "returning". From so many words, a level is a sentence.
_KINDS_OF_PEOPLE, _SENTENCE = 8, 3.5


def shareable(encoder: Encoder, hashes_levels: bool) -> Encoder:
    """Without examples, and with only hashes of identifiers and of rare levels."""
    encoder = replace(encoder, columns=tuple(map(_without_cells, encoder.columns)))
    if not hashes_levels:
        return encoder
    codes = tuple(
        own.hashed_from(0 if _identifies(own) else len(own.levels)) if own.part == "level" else own
        for own in encoder.code_inputs
    )
    categories = {own.column: own.every_level for own in codes}

    def with_hashes(model: Learned) -> Learned:
        if not isinstance(model, LevelModel):
            return model
        groups = (categories[x.column] if isinstance(x, CodeInput) else x for x in model.groups)
        return replace(model, groups=tuple(groups))

    return replace(encoder, code_inputs=codes, learned=tuple(map(with_hashes, encoder.learned)))


def _without_cells(column: Column) -> Column:
    """A column that is not used keeps what finds it in a table, and says why it is left out."""
    if column.left_out is None:
        return replace(column, examples=())
    kept = ("left_out", "is_target", "named", "names_rows", "missing_codes")
    return Column(column.name, column.kind, **{name: getattr(column, name) for name in kept})


def _identifies(group: CodeInput) -> bool:
    """Whether even its common levels name people or records, or are sentences."""
    name, sample = " ".join(name_words(group.column)), group.levels[:100]

    def mostly(has_form: Callable[[str], object]) -> bool:
        return sum(bool(has_form(x)) for x in sample) > len(sample) / 2

    are_several, are_streets = group.level_count > _KINDS_OF_PEOPLE, mostly(_STREET.search)
    if any(map(_EMAIL.search, sample)) or (are_streets and are_several):
        return True
    are_names = mostly(_is_like_a_name) and not _PLACE_OR_JOB.search(name)
    has_form = are_names or are_streets or mostly(_LONG_CODE.match)
    if group.level_count <= FEW_LEVELS:
        return (has_form or are_several) and bool(_PERSON.search(name))
    is_record = bool(has_form or _CODE.search(name)) and not _THING.search(name)
    return is_record or bool(_PERSON.search(name)) or words_per_cell(sample) > _SENTENCE


def _is_like_a_name(level: str) -> bool:
    """As "Ann Lee", "LEE, ANN" or "Dr. A. van Lee"."""
    first, *others = level.split() or [""]
    return bool(others) and first[0].isupper() and others[-1][0].isupper()
