"""The text of a formula as a response, offsets and terms. Formulaic expands the operators; nothing here sees data."""

from __future__ import annotations

import ast
import keyword
import re
from functools import lru_cache
from typing import NamedTuple

from ...errors import InputError, import_extra

_STRING = r"""(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_TOKEN = re.compile(_STRING + r"|`(?P<quoted>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*)|\^")
_DISGUISED = re.compile(r"_hex_((?:[0-9a-f]{2})+)_")
_DOT = re.compile(r"(?<![\w.)])\.(?![\w.])")
_OPERATOR_WORDS = frozenset({"and", "or", "not", "in", "is", "if", "else", "True", "False", "None"})


class Expression(NamedTuple):
    """Something that gives a value for each row: its name in the model, and its syntax."""

    name: str
    syntax: ast.expr


class Sides(NamedTuple):
    """The response, and the right-hand side with its awkward names disguised."""

    response: Expression
    right: str
    has_dot: bool


class Terms(NamedTuple):
    """Each term is a product of the `factors` at some positions. `removed` has the names that no term kept."""

    intercept: bool
    factors: tuple[Expression, ...]
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[Expression, ...]
    removed: tuple[str, ...]


def _disguise(name: str) -> str:
    """A name that both parsers accept and leave alone. Python would refuse `class`, and normalise Unicode."""
    words = name.split(".")
    is_safe = name.isascii() and all(word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return name if is_safe and not _DISGUISED.search(name) else f"_hex_{name.encode().hex()}_"


def reveal(name: str) -> str:
    return _DISGUISED.sub(lambda match: bytes.fromhex(match[1]).decode(), name)


def _for_python(token: re.Match[str]) -> str:
    if token["string"] or token["name"] in _OPERATOR_WORDS:
        return token[0]
    name = token["quoted"] or token["name"]
    # ^ must be a power before anything is parsed: as Python's xor it binds loosely, and (a + b)^2 loses its brackets.
    return "**" if name is None else token[0] if _disguise(name) == name else _disguise(name)


def _squeezed(text: str) -> str:
    return re.sub(r"""[\s()'"`]""", "", text)


def _expression(code: str, formula: str) -> Expression:
    """Python code from a formula, named with the backticks and carets that the formula used."""
    syntax = ast.parse(_TOKEN.sub(lambda token: token["quoted"] or token[0], code).strip(), mode="eval").body
    if isinstance(syntax, ast.Name):
        return Expression(reveal(syntax.id), syntax)
    name = _DISGUISED.sub(lambda m: quoted if (quoted := f"`{reveal(m[0])}`") in formula else reveal(m[0]), code)
    with_carets = name.replace("**", "^")
    return Expression(with_carets if _squeezed(with_carets) in _squeezed(formula) else name, syntax)


def _unreadable(formula: str, error: Exception) -> InputError:
    reason = error.msg if isinstance(error, SyntaxError) else reveal(str(error).partition("\n")[0])
    remedy = "Put a name with spaces or symbols between backticks, and comparisons and arithmetic inside I()."
    if isinstance(error, SyntaxError) and "%in%" in formula:
        remedy = "Inside a function, write `in` for R's %in%, as in I(g in ['a', 'b'])."
    return InputError(f"Cannot read the formula {formula!r}: {reason.rstrip('.')}. {remedy}")


@lru_cache(maxsize=256)
def split_formula(formula: str) -> Sides:
    """As in R, the left side is arithmetic: `killed / exposed ~ dose` needs no I()."""
    code = _TOKEN.sub(_for_python, formula.replace("\n", " "))
    left, tilde, right = code.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise InputError(f"The formula {formula!r} needs a response, a tilde and terms, as in 'y ~ x' or 'y ~ 1'.")
    try:
        response = _expression(left.strip().removeprefix("{").removesuffix("}"), formula)
    except SyntaxError as error:
        raise _unreadable(formula, error) from error
    outline = _outline(right)
    if "~" in outline or "|" in outline:
        raise InputError(f"The formula {formula!r} has a second ~ or a |. A GLM has neither parts nor random effects.")
    if re.search(r"[\w`]\s*\*\*", outline):
        raise InputError(f"In {formula!r}, a power crosses one term with itself, to no effect. Write it as I(x^2).")
    return Sides(response, right, bool(_DOT.search(outline)))


def read_expression(text: str) -> Expression:
    """An expression by itself, written as it would be inside I()."""
    try:
        return _expression(_TOKEN.sub(_for_python, text.replace("\n", " ")), text)
    except SyntaxError as error:
        raise InputError(f"Cannot read {text!r}: {error.msg}. Write it in Python, as in 'age >= 18'.") from error


def _outline(code: str) -> str:
    """The formula's own operators and names, without the Python code inside calls and braces."""
    kept, is_call, previous = [], [False], " "
    for character in re.sub(_STRING, "", code):
        if character in "({[":
            is_call.append(is_call[-1] or character == "{" or previous.isalnum() or previous in "_)")
            kept.append("_" if is_call[-1] else character)
        elif character in ")}]" and len(is_call) > 1:
            kept.append("_" if is_call.pop() else character)
        elif not is_call[-1]:
            kept.append(character)
        previous = character
    return "".join(kept)


def _is_offset(expression: Expression) -> bool:
    return isinstance(expression.syntax, ast.Call) and getattr(expression.syntax.func, "id", "") == "offset"


@lru_cache(maxsize=256)
def expand_terms(formula: str, dot: tuple[str, ...]) -> Terms:
    """The right-hand side, with `.` standing for the columns in `dot`."""
    formulaic = import_extra("formulaic", "formula")
    available = {"__formulaic_variables_available__": [_disguise(name) for name in dot]}
    right = split_formula(formula).right
    try:
        parsed = formulaic.Formula(right, _context=available)
        products = [[factor.expr for factor in term.factors if factor.expr != "1"] for term in parsed]
        codes = dict.fromkeys(code for product in products for code in product)
        expressions = {code: _expression(code, formula) for code in codes}
        mentioned = formulaic.Formula(right.replace("-", "+"), _context=available) if "-" in right else ()
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, TypeError, StopIteration) as error:
        raise _unreadable(formula, error) from error
    offsets = [code for code in codes if _is_offset(expressions[code])]
    if any(code in offsets for product in products if len(product) > 1 for code in product):
        raise InputError(f"An offset in {formula!r} is part of an interaction. Add it by itself: ... + offset(...).")
    position = {code: i for i, code in enumerate(code for code in codes if code not in offsets)}
    terms = tuple(tuple(position[code] for code in product) for product in products if {*product} - {*offsets})
    factors = tuple(expressions[code] for code in position)
    names = (factor.expr for term in mentioned for factor in term.factors if factor.eval_method.value == "lookup")
    removed = tuple(reveal(name) for name in names if name not in codes)
    return Terms([] in products, factors, terms, tuple(expressions[code] for code in offsets), removed)
