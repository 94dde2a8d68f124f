"""Text that would make a factor nobody meant: misread numbers and dates, identifiers, and stray spellings.

A column typed as categorical, or wrapped in a plain C(), is taken as it is.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from ..._messages import at_row
from ...errors import InputError
from .values import Factor, first

_AS_IT_IS = "To use it as a factor just as it is, type it as categorical or wrap it in a C() of its own."
_NUMBER = re.compile(
    r"""[\s'"=(]* [-+\u2212]? \s*(?:[$€£¥]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR)?\s* [-+\u2212]?
    (?: [.,]?\d [\d.,'_\u2019\s]* (?:e[-+]?\d+)? | inf(?:inity)? )
    [$€£¥%]? [\s")-]*""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTH = r"(?:\d{1,2}|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.?)"
_DATE = re.compile(
    rf"\s*(?:\d{{1,4}}[-/. ]{_MONTH}[-/. ]|{_MONTH}[-/ ]\d{{1,2}},?[-/ ])\d{{1,4}}(?:[T ]\d.*)?\s*", re.IGNORECASE
)
_UNSEEN = re.compile(r"[\s\x00-\x1f\u200b-\u200f\ufeff]+")
_QUANTITY = re.compile(r"\s*[-+]?\d[\d.,]*\s*(?P<unit>[^\d\s.,-]\D{0,11}[23]?)")
# What pandas reads as missing and the other libraries as text, less "None", which is often a real level; a few other
# spellings of those; and the errors of spreadsheets.
_MISSING_MARKS = frozenset(
    {"", ".", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null"}
    | {"na", "n.a.", "N.A.", "NAN", "NaT", "\\N"}
    | {"#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
_NEARLY_ALL = 0.9  # This share leaves room for a few stray labels, or repeated rows.
_FEWEST_IDENTIFIERS = 10  # A smaller table may well have one row for each group.
_FEWEST_QUANTITIES = 20  # Fewer labels such as "10 mg" may well be the arms of a trial.


def _shown(label: Any, factor: Factor) -> str:
    rows = factor.codes == factor.levels.index(label)
    return f"{label!r} {at_row(first(rows if factor.missing is None else rows & ~factor.missing))}"


def _visible(label: str) -> str:
    if label.isascii() and label.isprintable() and " " not in label:
        return label
    return _UNSEEN.sub(" ", unicodedata.normalize("NFKC", label)).strip()


def _likeness(visible: str) -> str:
    """What the spellings of one label share. In short codes, such as the genotypes AA, Aa and aa, case has meaning."""
    return visible.casefold().removesuffix(".") if len(visible) > 2 else visible


def _missing_mark(label: str, factor: Factor, name: str, remedy: str) -> InputError:
    return InputError(
        f"{name} holds the text {_shown(label, factor)}, which looks like a missing value. "
        f"Tell the reader that it is one (na_values, null_values). {remedy}"
    )


def check_spelling(levels: Sequence[Any], factor: Factor, name: str, remedy: str = _AS_IT_IS) -> None:
    """Refuse marks for missing values, and labels that differ only in spaces, Unicode form, case or a full stop."""
    seen: dict[str, str] = {}
    for label in (level for level in levels if isinstance(level, str)):
        if (visible := _visible(label)) in _MISSING_MARKS:
            raise _missing_mark(label, factor, name, remedy)
        if (other := seen.setdefault(_likeness(visible), label)) is not label:
            is_form = unicodedata.normalize("NFC", other) == unicodedata.normalize("NFC", label)
            how = f" They differ in Unicode form: {other!a} and {label!a}." * is_form
            raise InputError(
                f"{name} holds both {_shown(other, factor)} and {_shown(label, factor)}, which look like one label."
                f"{how} Spell them alike. {remedy}"
            )


def stray_labels(levels: Sequence[Any], named: Collection[str]) -> dict[str, str | None]:
    """The levels that would count as unequal only by accident, each with the `named` label that it looks like, or with
    None if it is a mark for a missing value. A formula that names such a level itself has dealt with it.
    """
    exact = set(named)
    alike = {_likeness(_visible(label)): label for label in named}
    strays: dict[str, str | None] = {}
    for label in (level for level in levels if isinstance(level, str) and level not in exact):
        visible = _visible(label)
        likeness = _likeness(visible)
        if visible in _MISSING_MARKS:
            strays[label] = None
        elif likeness in alike:
            strays[label] = alike[likeness]
    return strays


def check_compared(levels: Sequence[Any], factor: Factor, name: str, named: Collection[str]) -> None:
    """Refuse the first of the `stray_labels`."""
    remedy = "To compare it just as it is, fit with the column typed as categorical."
    for label, meant in stray_labels(levels, named).items():
        if meant is None:
            raise _missing_mark(label, factor, name, remedy)
        raise InputError(
            f"{name} holds {_shown(label, factor)}, which looks like the {meant!r} that it is compared with, "
            f"but is not equal to it. Spell them alike. {remedy}"
        )


def _are_quantities(levels: Sequence[str]) -> bool:
    """Whether nearly all the labels are numbers with one unit, such as "72 kg"."""
    units = Counter(match["unit"].strip() for match in map(_QUANTITY.fullmatch, levels) if match)
    return max(units.values(), default=0) >= _NEARLY_ALL * len(levels)


def check_text(levels: Sequence[str], factor: Factor, name: str, n: int) -> None:
    """Refuse text, with these levels in n rows, that is unlikely to be meant as a factor."""
    dates = [label for label in levels if _DATE.fullmatch(label)]
    if 2 * len(dates) > len(levels):
        raise InputError(
            f"{name} is text that looks like dates: see {_shown(dates[0], factor)}. "
            f"For a trend, convert it to a number, such as days since a start. {_AS_IT_IS}"
        )
    words = [label for label in levels if not _NUMBER.fullmatch(label)]
    n_numbers = len(levels) - len(words)
    if n_numbers > sum(any(map(str.isalnum, word)) and word.strip() not in _MISSING_MARKS for word in words):
        raise InputError(
            f"{name} is text that looks like numbers: see {least_numeric(words or levels, factor)}. Convert it to "
            f"numbers, minding decimal commas, thousands separators and marks for missing values. {_AS_IT_IS}"
        )
    if len(levels) >= _FEWEST_QUANTITIES and _are_quantities(levels):
        raise InputError(
            f"{name} is text that looks like numbers with a unit: see {_shown(levels[0], factor)}. "
            f"Strip the unit and convert it to numbers. {_AS_IT_IS}"
        )
    if len(levels) >= _FEWEST_IDENTIFIERS and len(levels) >= _NEARLY_ALL * n:
        raise InputError(
            f"{name} is text with {len(levels):,} distinct values in {n:,} rows, so it looks like a row identifier, "
            f"and would get a coefficient for each. Leave it out, or convert it to numbers. {_AS_IT_IS}"
        )
    check_spelling(levels, factor, name)


def misread_numbers(levels: Sequence[Any], factor: Factor, name: str) -> str:
    """A sentence that points to the cell at fault, if the column is text and some of it is numbers; or nothing."""
    if not any(isinstance(label, str) and _NUMBER.fullmatch(label) for label in levels):
        return ""
    return f" {name} is text, and not numbers: see {least_numeric(levels, factor)}."


def least_numeric(levels: Sequence[Any], factor: Factor) -> str:
    """The label, and its row, most likely to have stopped a reader from seeing numbers."""
    return _shown(next((label for label in levels if not _is_float(label)), levels[0]), factor)


def _is_float(label: Any) -> bool:
    try:
        float(label)
    except ValueError:
        return False
    return True
