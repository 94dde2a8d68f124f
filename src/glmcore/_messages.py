"""The wording that errors and warnings share, and the checks of arguments that every layer makes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .errors import InputError


def listed(items: Iterable[object], most: int = 8) -> str:
    """The items, quoted and joined by commas, cut short after `most`."""
    every = list(items)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(repr(str(item)) for item in every[:most]) + rest


def nearest(word: object, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the known word closest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(str(word), list(map(str, known)), n=1, cutoff=0.5)
    return f" Did you mean {close[0]!r}?" if close else ""


def choose(argument: str, value: object, options: Collection[str]) -> str:
    """The option, in lower case, that `value` names in any letter case."""
    word = value.strip().lower() if isinstance(value, str) else value
    if isinstance(word, str) and word in options:
        return word
    raise InputError(f"Unknown {argument} {value!r}.{nearest(word, options)} Choose from {listed(options, 20)}.")


_row_names: ContextVar[Callable[[int], str]] = ContextVar("row_names", default="at row {} (counting from 0)".format)


def at_row(row: int) -> str:
    return _row_names.get()(row)


@contextmanager
def naming_rows(describe: Callable[[int], str]) -> Iterator[None]:
    """Let `describe` word `at_row`, while the rows at hand are only some of the caller's."""
    token = _row_names.set(describe)
    try:
        yield
    finally:
        _row_names.reset(token)


def first_index(*arguments: Any) -> Any:
    """The row labels of the first pandas object among these arguments, or among the columns of a dict, if any."""
    for argument in arguments:
        for value in argument.values() if type(argument) is dict else [argument]:
            if hasattr(type(value), "iloc"):
                return value.index
    return None


def check_indexes(arguments: Mapping[str, Any], fitted: Any = None) -> None:
    """Rows are matched by position, so pandas objects that label them differently are refused.

    `fitted` is the index of a fit's training rows, if the arguments are about those.
    """
    indexed = [] if fitted is None else [("the training rows", fitted)]
    indexed += [(name, value.index) for name, value in arguments.items() if hasattr(type(value), "iloc")]
    for name, index in indexed[1:]:
        owner, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            pairs = enumerate(zip(expected, index, strict=True))
            row, (a, b) = next((item for item in pairs if str(item[1][0]) != str(item[1][1])), (0, (expected, index)))
            raise InputError(
                f"The pandas indexes of {owner} and {name} disagree {at_row(row)}: {a!r:.60} against {b!r:.60}. "
                "Align them with .loc or .reindex, or use .to_numpy() to match rows by position."
            )


def labels_in(values: Any) -> list[tuple[str, ...]]:
    """The labels along each axis of a pandas object, as text. Anything else has none."""
    return [tuple(map(str, axis)) for axis in values.axes] if hasattr(type(values), "iloc") else []


def check_order(argument: str, axes: Iterable[Sequence[str]], names: Collection[Any]) -> None:
    """Values are matched to names by position, so labels that are those names in another order are refused."""
    for labels in axes:
        expected = list(map(str, names))
        if list(labels) != expected and sorted(labels) == sorted(expected):
            raise InputError(f"{argument} is labelled in another order than {listed(expected)}. Reorder it with .loc.")
