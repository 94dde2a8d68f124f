"""The text of a formula as its two sides, and as the Python expressions between its operators."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...errors import InputError

DEEPEST = 200  # Operations within one another. Each takes a few of the 1,000 frames that Python's stack allows.

_QUOTED = r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]*)`"""
_WORD = re.compile(_QUOTED + r"|(?<![\w.])(?P<name>[^\W\d][\w.]*)|\^")
_MARK = re.compile(_QUOTED + r"|[][(){}~]")
_DISGUISED = re.compile(r"_hex_((?:[0-9a-f]{2})*)_")
_OPERATOR_WORDS = frozenset({"and", "or", "not", "in", "is", "if", "else", "True", "False", "None"})


class Expression(NamedTuple):
    """Something that gives a value for each row: its name in the model, and its syntax."""

    name: str
    syntax: ast.expr

    def calls(self, function: str) -> bool:
        return isinstance(self.syntax, ast.Call) and getattr(self.syntax.func, "id", "") == function


class Sides(NamedTuple):
    """The response, and the text of the terms."""

    response: Expression
    right: str


def _disguise(name: str) -> str:
    """A name that Python accepts and leaves alone. It would refuse `class`, and normalise Unicode."""
    words = name.split(".")
    is_safe = name.isascii() and all(word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return name if is_safe and not _DISGUISED.search(name) else _encoded(name)


def _encoded(name: str) -> str:
    return f"_hex_{name.encode().hex()}_"


def reveal(name: str) -> str:
    return _DISGUISED.sub(lambda match: bytes.fromhex(match[1]).decode(), name)


def _for_python(word: re.Match[str]) -> str:
    if word["string"] or word["name"] in _OPERATOR_WORDS:
        return word[0]
    if word["quoted"] is not None:
        return _encoded(word["quoted"])
    # ^ must be a power before anything is parsed: as Python's xor it binds loosely, and (a + b)^2 loses its brackets.
    return "**" if word[0] == "^" else _disguise(word["name"])


def _squeezed(text: str) -> str:
    return re.sub(r"""[\s()'"`]""", "", text)


def _marks(text: str, start: int) -> Iterator[tuple[re.Match[str], int]]:
    """Each bracket, tilde and quotation from `start` on, and how many brackets are open after it."""
    depth = 0
    for mark in _MARK.finditer(text, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        yield mark, depth


def closing(text: str, start: int) -> int:
    """The position after the bracket that closes the one at `start`."""
    for mark, depth in _marks(text, start):
        if not depth:
            return mark.end()
    raise SyntaxError(f"{text[start]!r} was never closed")


def _depth(syntax: ast.expr) -> int:
    """How deep the operations go, where `a and b and c` and `a < b < c` are each two deep."""
    deepest = 0
    pending: list[tuple[ast.AST, int]] = [(syntax, 0)]
    while pending:
        node, depth = pending.pop()
        deepest = max(deepest, depth)
        chain = node.values if isinstance(node, ast.BoolOp) else node.ops if isinstance(node, ast.Compare) else [node]
        pending += [(child, depth + len(chain)) for child in ast.iter_child_nodes(node)]
    return deepest


def column(name: str) -> Expression:
    return Expression(name, ast.Name(_disguise(name)))


def _as_quoted_in(formula: str, name: str) -> str:
    return f"`{name}`" if f"`{name}`" in formula else name


def parse(typed: str, formula: str, *, tidy: bool = True) -> Expression:
    """Python code, perhaps in braces, named with the backticks and carets that the formula used.

    A `tidy` name has Python's own spacing and quotation marks. Raises SyntaxError.
    """
    code = _WORD.sub(_for_python, typed[1:-1] if typed[:1] + typed[-1:] == "{}" else typed).strip()
    too_deep = SyntaxError(f"an expression is more than {DEEPEST} operations deep, so compute it beforehand")
    try:
        syntax = ast.parse(code, mode="eval").body
    except (RecursionError, MemoryError):  # These are how Python's parser gives up.
        raise too_deep from None
    if isinstance(syntax, ast.Name):
        return Expression(reveal(syntax.id), syntax)
    if _depth(syntax) > DEEPEST:
        raise too_deep
    code = ast.unparse(syntax) if tidy else code
    name = _DISGUISED.sub(lambda word: _as_quoted_in(formula, reveal(word[0])), code)
    with_carets = name.replace("**", "^")
    return Expression(with_carets if "^" in formula and _squeezed(with_carets) in _squeezed(formula) else name, syntax)


def read_expression(text: str) -> Expression:
    """An expression by itself, written as it would be inside I()."""
    try:
        return parse(text.replace("\n", " "), text)
    except SyntaxError as error:
        raise InputError(f"Cannot read {text!r}: {error.msg}. Write it in Python, as in 'age >= 18'.") from error


def unreadable(formula: str, error: SyntaxError) -> InputError:
    remedy = "Put a name with spaces or symbols between backticks, and comparisons and arithmetic inside I()."
    if "%in%" in (error.text or ""):
        remedy = "Inside a function, write `in` for R's %in%, as in I(g in ['a', 'b'])."
    return InputError(f"Cannot read the formula {formula!r:.300}: {reveal(error.msg).rstrip('.')}. {remedy}")


def find_tilde(text: str) -> int:
    """The place of the first that is outside all brackets and quotations, or -1."""
    return next((mark.start() for mark, depth in _marks(text, 0) if mark[0] == "~" and not depth), -1)


@lru_cache(maxsize=256)
def split_formula(formula: str) -> Sides:
    """As in R, the left side is arithmetic: `killed / exposed ~ dose` needs no I()."""
    text = formula.replace("\n", " ")
    if (tilde := find_tilde(text)) < 0:
        tilde = text.find("~")
    left = text[: max(tilde, 0)].strip()
    right = text[tilde + 1 :].strip()
    if not (left and right):
        raise InputError(f"The formula {formula!r} needs a response, a tilde and terms, as in 'y ~ x' or 'y ~ 1'.")
    try:
        return Sides(parse(left, formula, tidy=False), right)
    except SyntaxError as error:
        raise unreadable(formula, error) from error
