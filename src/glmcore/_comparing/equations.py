"""Linear equations in a model's coefficients, from text or a matrix. The text is parsed, never run.

Nothing here needs a fit, only the coefficients' names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .._design.formulas.spelling import respelt
from .._messages import check_indexes, listed, nearest
from .._sparse import check_sparse
from .._types import Floats
from ..errors import InputError

NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
OPERAND_ENDS = re.compile(r"[^\S\n]*($|[-+*/)=,;\n])")
WORD = re.compile(r"(\[[^\]]*\]|[^-+*/=,;\s])+")
BLANKS = re.compile(r"[^\S\n]*")
DEEPEST = 50  # Parentheses nested much deeper would exhaust Python's stack.


@dataclass(slots=True, eq=False)
class Equations:
    """matrix @ coef = values, with a label for each row."""

    labels: list[str]
    matrix: Floats
    values: Floats


def read_equations(hypotheses: Any, names: Sequence[str], value: Any = None) -> Equations:
    """From text, a list of texts, or a vector or matrix of weights whose right side is `value`."""
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
        equations = _from_texts(texts, names, value)
    else:
        equations = _from_matrix(hypotheses, names, value)
    if not equations.labels:
        raise InputError("There is no hypothesis to test. Write one such as 'a - b = 0'.")
    for label, row, right in zip(equations.labels, equations.matrix, equations.values, strict=True):
        if not (np.isfinite(row).all() and np.isfinite(right)):
            raise InputError(f"The hypothesis {label!r} has a number that is not finite. Correct it.")
        if not row.any():
            raise InputError(f"The hypothesis {label!r} involves no coefficient. Correct or remove it.")
    return equations


def _from_texts(texts: Sequence[str], names: Sequence[str], value: Any) -> Equations:
    if value is not None:
        raise InputError("value goes with a matrix. In text, write the value after '='.")
    parser = _Parser(names)
    parsed = [equation for text in texts for equation in parser.equations(respelt(text, names))]
    forms = np.array([form for _, form in parsed]).reshape(-1, len(names) + 1)
    return Equations([label for label, _ in parsed], forms[:, :-1], 0.0 - forms[:, -1])


def _from_matrix(weights: Any, names: Sequence[str], value: Any) -> Equations:
    check_sparse(weights, "hypotheses")
    if getattr(weights, "ndim", 0) == 2:
        check_indexes({"hypotheses": weights, "value": value})
    try:
        matrix = np.array(weights.toarray() if hasattr(weights, "toarray") else weights, dtype=float, ndmin=2)
        values = np.broadcast_to(np.array(0.0 if value is None else value, dtype=float), len(matrix))
    except (TypeError, ValueError) as error:
        raise InputError(f"Give hypotheses as text, or as a matrix with one value for each row: {error}") from error
    if matrix.shape[1:] != (len(names),):
        raise InputError(f"The matrix has shape {matrix.shape}, but needs a column for each of {listed(names)}.")
    headings = [str(heading) for heading in getattr(weights, "columns", getattr(weights, "keys", tuple)())]
    if sorted(headings) == sorted(names):  # a table that names the coefficients may have them in any order
        matrix = matrix[:, np.argsort(headings)[np.argsort(np.argsort(names))]]
    return Equations([_written(row, right, names) for row, right in zip(matrix, values, strict=True)], matrix, values)


def _written(row: Floats, value: float, names: Sequence[str]) -> str:
    words = [
        f"{'-' if row[j] < 0 else '+'} {'' if abs(row[j]) == 1 else f'{abs(row[j]):g}*'}{names[j]}"
        for j in np.flatnonzero(row).tolist()
    ]
    return f"{' '.join(words).removeprefix('+ ') or 0} = {value:g}"


class _Parser:
    """Recursive descent. A linear form is a vector: a weight for each coefficient, then a constant."""

    def __init__(self, names: Sequence[str]) -> None:
        self.position = {name: j for j, name in enumerate(names)}
        self.lengths = sorted({len(name) for name in names})
        self.size = len(names) + 1
        self.text = ""
        self.at = 0

    def equations(self, text: str) -> Iterator[tuple[str, Floats]]:
        """Each equation's label, and the form that it sets to zero. `a = b = c` is two, and a bare `a` is `a = 0`."""
        self.text = text
        self.at = 0
        while self.at < len(text):
            if self.take(",", ";", "\n") or self.at == len(text):
                continue
            sides = [self.side()]
            while self.take("==", "="):
                sides.append(self.side())
            if not self.take(",", ";", "\n") and self.at < len(text):
                self.fail("expected +, -, *, /, = or a comma")
            if len(sides) == 1:
                sides.append(("0", np.zeros(self.size)))
            # In `a = b = 0`, users mean to see each of a and b against 0.
            for label, form in sides[:-1]:
                yield f"{label} = {sides[-1][0]}", form - sides[-1][1]

    def fail(self, reason: str) -> NoReturn:
        raise InputError(f"Cannot read the hypothesis {self.text!r:.200} at character {self.at + 1}: {reason}.")

    def take(self, *symbols: str) -> str:
        """Pass blanks, and the first of the symbols that comes next, if any does."""
        self.at = blanks.end() if (blanks := BLANKS.match(self.text, self.at)) else self.at
        symbol = next((symbol for symbol in symbols if self.text.startswith(symbol, self.at)), "")
        self.at += len(symbol)
        return symbol

    def side(self) -> tuple[str, Floats]:
        start = self.at
        with np.errstate(all="ignore"):
            form = self.sum(0)
        return self.text[start : self.at].strip(), form

    def sum(self, depth: int) -> Floats:
        form = self.product(depth)
        while sign := self.take("+", "-"):
            form = form + self.product(depth) if sign == "+" else form - self.product(depth)
        return form

    def product(self, depth: int) -> Floats:
        form = self.operand(depth)
        while operator := self.take("*", "/"):
            other = self.operand(depth)
            if not other[:-1].any():
                form = form * other[-1] if operator == "*" else form / other[-1]
            elif operator == "*" and not form[:-1].any():
                form = other * form[-1]
            else:
                self.fail("it is not linear, since a coefficient may be multiplied or divided only by a number")
        return form

    def operand(self, depth: int) -> Floats:
        if depth > DEEPEST:
            self.fail("it is nested too deeply")
        self.take()
        if (form := self.name_or_number()) is not None:
            return form
        if sign := self.take("+", "-"):
            return self.operand(depth + 1) * (1 if sign == "+" else -1)
        if self.take("("):
            form = self.sum(depth + 1)
            return form if self.take(")") else self.fail("expected a closing parenthesis")
        self.refuse_operand()

    def refuse_operand(self) -> NoReturn:
        """Say why what comes next is no operand."""
        if number := NUMBER.match(self.text, self.at):
            self.at = number.end()
            self.fail("expected an operator after the number, as in 2*a")
        word = WORD.match(self.text, self.at)
        if word is None:
            self.fail("expected a coefficient or a number")
        name = word.group().strip("`")
        if name in self.position:
            self.at = word.end()
            self.fail("expected +, -, *, /, = or a comma")
        self.fail(f"no coefficient is called {name!r}.{nearest(name, self.position)} They are {listed(self.position)}")

    def readings(self) -> Iterator[tuple[int, int, float]]:
        """Each name or number that may begin here: where it ends, and its entry and weight in the form.

        Names may hold any character, so they are recognised by lookup and not by their shape.
        """
        for length in self.lengths:
            for quote in ("", "`"):
                start = self.at + len(quote)
                name = self.text[start : start + length]
                is_whole = len(name) == length and self.text.startswith(quote + name + quote, self.at)
                if is_whole and name in self.position:
                    yield start + length + len(quote), self.position[name], 1.0
        if number := NUMBER.match(self.text, self.at):
            yield number.end(), -1, float(number.group())

    def name_or_number(self) -> Floats | None:
        readings = [reading for reading in self.readings() if OPERAND_ENDS.match(self.text, reading[0])]
        if len(readings) > 1:
            self.fail(
                f"it could be read as any of {listed(self.text[self.at : end] for end, *_ in readings)}. "
                "Put a name between backticks, or write a number with a decimal point"
            )
        if not readings:
            return None
        self.at, entry, weight = readings[0]
        form = np.zeros(self.size)
        form[entry] = weight
        return form
