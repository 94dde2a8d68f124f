"""R's algebra of terms, which multiplies out the right side of a formula. Nothing here sees data.

From the loosest to the tightest, the operators are `+` and `-`, `*` and `/`, `%in%`, `:`, and `^`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

from ...errors import InputError
from ..columns.values import positions
from .text import Expression, closing, column, parse, split_formula, unreadable

MOST_PRODUCTS = 250_000  # This allows `.^2` with 500 columns, and takes under a second to reach.
MOST_PARENTHESES = 50  # Each takes up to five frames of Python's stack, and an expression inside needs the rest.

_TOKEN = re.compile(r"%in%|\*\*|`[^`]*`|[\w.]+|\S")
_SUFFIX = re.compile(r"[(\[]|\.\w+")
_TIGHTNESS = {"*": 1, "/": 1, "%in%": 2, ":": 3, "^": 4, "**": 4}

# A term is the numbers of its factors, in the order written, and the constant 1 has none. A sum has each term under
# the set of its factors, so that a:b and b:a are one.
Factors: TypeAlias = tuple[int, ...]
Sum: TypeAlias = dict[frozenset[int], Factors]


class ExpandedFormula(NamedTuple):
    """Each term is a product of the `factors` at some positions. `removed` has the names that no term kept."""

    intercept: bool
    factors: tuple[Expression, ...]
    terms: tuple[Factors, ...]
    offsets: tuple[Expression, ...]
    removed: tuple[str, ...]


def _tokens(text: str) -> Iterator[str]:
    """Operators, parentheses and operands. An operand takes in its calls, subscripts and methods."""
    end = 0
    while token := _TOKEN.search(text, end):
        end = closing(text, token.start()) if token[0] == "{" else token.end()
        if _is_operand(token[0]):
            while suffix := _SUFFIX.match(text, end):
                end = closing(text, end) if suffix[0] in "([" else suffix.end()
        yield text[token.start() : end]


def _is_operand(token: str) -> bool:
    return token[:1].isalnum() or token.startswith(("_", ".", "`", "{"))


def _sum_of(products: Iterable[Factors]) -> Sum:
    terms: Sum = {}
    for product in products:
        terms.setdefault(frozenset(product), product)
    return terms


def _joined(*sums: Sum) -> Sum:
    return _sum_of(product for terms in sums for product in terms.values())


class _TermParser:
    """Precedence climbing. As in R, the last 0 or 1 decides on the intercept, inside parentheses or not."""

    def __init__(self, formula: str, tokens: Sequence[str], dot: tuple[str, ...]) -> None:
        self.formula = formula
        self.dot = dot
        self.tokens = ["", *reversed(tokens)]  # The next one is the last.
        self.intercept = True
        self.factors: list[Expression] = []
        self._numbers: dict[tuple[str, bool], int] = {}
        self._is_removing = False
        self._open_parentheses = 0
        self._n_products = 0

    def sum(self, until: str) -> Sum:
        terms: Sum = {}
        while True:
            is_minus = False
            while self.tokens[-1] in ("+", "-"):
                is_minus ^= self.tokens.pop() == "-"
            self._is_removing ^= is_minus
            for key, product in self._product(0).items():
                if is_minus:
                    terms.pop(key, None)
                else:
                    terms.setdefault(key, product)
            self._is_removing ^= is_minus
            if self.tokens[-1] not in ("+", "-"):
                break
        if (token := self.tokens.pop()) != until:
            raise self._unexpected(token, f"an operator or {until!r}" if until else "an operator")
        return terms

    def _product(self, looser: int) -> Sum:
        """An operand, joined to those after it by every operator that is tighter than `looser`."""
        is_single = self.tokens[-1] not in ("(", ".")
        left = self._operand()
        if is_single and self.tokens[-1] in ("^", "**"):
            raise InputError(
                f"In {self.formula!r}, a power crosses one term with itself, to no effect. Write it as I(x^2)."
            )
        while (tightness := _TIGHTNESS.get(self.tokens[-1], 0)) > looser:
            operator = self.tokens.pop()
            if operator in ("^", "**"):
                left = self._power(left)
                continue
            right = self._product(tightness)
            if operator == ":":
                left = self._crossed(left, right)
            elif operator == "*":
                left = _joined(left, right, self._crossed(left, right))
            elif operator == "/":
                left = _joined(left, self._nested(right, left))
            else:
                left = self._nested(left, right)
        return left

    def _operand(self) -> Sum:
        token = self.tokens.pop()
        if token == "(":
            self._open_parentheses += 1
            if self._open_parentheses > MOST_PARENTHESES:
                raise InputError(f"The formula has parentheses more than {MOST_PARENTHESES} deep. Remove some.")
            terms = self.sum(")")
            self._open_parentheses -= 1
            return terms
        if token in ("0", "1"):
            self.intercept = (token == "1") != self._is_removing
            return _sum_of([()] if token == "1" else [])
        if not _is_operand(token):
            raise self._unexpected(token, "a term")
        factors = map(column, self.dot) if token == "." else [parse(token, self.formula)]
        return _sum_of((self._number(factor),) for factor in factors)

    def _number(self, factor: Expression) -> int:
        key = factor.name, _is_name(factor)  # A column may be called `log(x)`, and is then not the log of x.
        if key not in self._numbers:
            self._numbers[key] = len(self.factors)
            self.factors.append(factor)
        return self._numbers[key]

    def _crossed(self, left: Sum, right: Sum) -> Sum:
        self._n_products += len(left) * len(right)
        if self._n_products > MOST_PRODUCTS:
            raise InputError(
                f"Multiplying out {self.formula!r:.300} gives more than {MOST_PRODUCTS:,} terms, counting repeats. "
                "Keep to interactions of a low order, as in (a + b + c)^2."
            )
        return _sum_of(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())

    def _nested(self, inner: Sum, outer: Sum) -> Sum:
        """Each inner term within the product of all the outer factors."""
        if list(outer.values()) == [()]:
            raise InputError(f"In {self.formula!r}, a term is nested in 1. Write a reciprocal as I(1 / x).")
        return self._crossed(_sum_of([tuple(chain.from_iterable(outer.values()))]), inner)

    def _power(self, base: Sum) -> Sum:
        terms = base
        for _ in range(min(self._exponent(), len(base)) - 1):
            terms = self._crossed(terms, base)
        return terms

    def _exponent(self) -> int:
        token = self.tokens.pop()
        if token == "(" and self.tokens[-2:-1] == [")"]:
            token = self.tokens.pop()
            self.tokens.pop()
        if not re.fullmatch("[1-9][0-9]{0,8}", token):
            raise self._unexpected(token, "a positive whole number after the power")
        return int(token)

    def _unexpected(self, token: str, wanted: str) -> Exception:
        if token in ("~", "|"):
            return InputError(
                f"The formula {self.formula!r} has a second ~, or a | out of place. One | may follow the terms, "
                "and comes before the factors to absorb. A random effect is a term by itself, as in x + (1 | g)."
            )
        return SyntaxError(f"expected {wanted}, but found {repr(token) if token else 'the end'}")


def _is_name(expression: Expression) -> bool:
    """Whether it is a name, with or without dots in it."""
    syntax = expression.syntax
    while isinstance(syntax, ast.Attribute):
        syntax = syntax.value
    return isinstance(syntax, ast.Name)


def _first_bar(tokens: Sequence[str]) -> int | None:
    """The place of the first that is outside all parentheses."""
    depths = accumulate((token == "(") - (token == ")") for token in tokens)
    bars = (k for k, (token, depth) in enumerate(zip(tokens, depths, strict=True)) if token == "|" and not depth)
    return next(bars, None)


@lru_cache(maxsize=256)
def _parts(formula: str) -> tuple[list[str], list[str]]:
    """The tokens of the terms, and those after a bar outside all parentheses, with that bar."""
    try:
        tokens = list(_tokens(split_formula(formula).right))
    except SyntaxError as error:
        raise unreadable(formula, error) from error
    bar = _first_bar(tokens)
    return (tokens, []) if bar is None else (tokens[:bar], tokens[bar:])


@lru_cache(maxsize=256)
def _fixed_and_random(formula: str) -> tuple[list[str], list[list[str]]]:
    """The tokens of the ordinary terms, and those inside each pair of parentheses that has a bar."""
    fixed: list[str] = []
    groups = []
    opened = []
    tokens = _parts(formula)[0]
    for token, after in zip(tokens, [*tokens[1:], "+"], strict=False):
        fixed.append(token)
        if token == "(":
            opened.append(len(fixed) - 1)
        elif token == ")" and opened:
            start = opened.pop()
            is_added = fixed[start - 1 : start] in ([], ["+"]) and after in "+-"
            if _first_bar(fixed[start + 1 : -1]) is not None and is_added and not opened:
                groups.append(fixed[start + 1 : -1])
                del fixed[max(start - 1, 0) :]
    return fixed or ["1"] * bool(groups), groups


def random_groups(formula: str) -> list[list[str]]:
    return _fixed_and_random(formula)[1]


def expand_tokens(formula: str, tokens: Sequence[str]) -> ExpandedFormula:
    """A part of the formula, in the order written."""
    return _expand(formula, tokens, (), lambda _: 0)


def has_dot(formula: str) -> bool:
    return "." in _parts(formula)[0]


@lru_cache(maxsize=256)
def expand_terms(formula: str, dot: tuple[str, ...]) -> ExpandedFormula:
    """The right side, with `.` standing for the columns in `dot`. Terms of a lower order come first."""
    return _expand(formula, _fixed_and_random(formula)[0], dot, len)


@lru_cache(maxsize=256)
def expand_absorbed(formula: str) -> ExpandedFormula:
    """What follows the bar, if there is one, in the order written."""
    tokens = _parts(formula)[1][1:] if _parts(formula)[1] else ["1"]
    if "." in tokens or "^" in tokens or any(re.fullmatch(r"\w+\[[\w ,]+\]", token) for token in tokens):
        raise InputError(
            f"After the | of {formula!r}, name each factor, and write their combinations as a:b. "
            "A slope for each level is a term before the |, as in C(g):x."
        )
    absorbed = expand_tokens(formula, tokens)
    if absorbed.offsets:
        raise InputError(f"An offset in {formula!r} comes after the |. Put it among the terms before that.")
    return absorbed


def _expand(
    formula: str, tokens: Sequence[str], dot: tuple[str, ...], order: Callable[[Factors], int]
) -> ExpandedFormula:
    try:
        parser = _TermParser(formula, tokens, dot)
        products = sorted(filter(None, parser.sum("").values()), key=order)
    except SyntaxError as error:
        raise unreadable(formula, error) from error
    used = {number: parser.factors[number] for product in products for number in product}
    offsets = {number: factor for number, factor in used.items() if factor.calls("offset")}
    products = _without_offsets(products, offsets, formula)
    position = positions(tuple(dict.fromkeys(chain.from_iterable(products))))
    factors = tuple(used[number] for number in position)
    terms = tuple(tuple(position[number] for number in product) for product in products)
    removed = tuple(each.name for number, each in enumerate(parser.factors) if number not in used and _is_name(each))
    return ExpandedFormula(parser.intercept, factors, terms, tuple(offsets.values()), removed)


def _without_offsets(products: list[Factors], offsets: Container[int], formula: str) -> list[Factors]:
    if any(number in offsets for product in products if len(product) > 1 for number in product):
        raise InputError(f"An offset in {formula!r} is part of an interaction. Add it by itself: ... + offset(...).")
    return [product for product in products if product[0] not in offsets]
