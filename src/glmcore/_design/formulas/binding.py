"""Python syntax as expression trees: each name becomes a column, a constant or a function, once, at the fit."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterable, Mapping, Sized
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._messages import choose, nearest
from ...errors import InputError
from ..columns.tables import NamedColumns
from ..expressions.functions import COMPARISONS, FUNCTIONS, METHODS, call_as
from ..expressions.sample import evaluating
from ..expressions.smooths import SMOOTHS
from ..expressions.summaries import SUMMARIES
from ..expressions.transforms import LEARNERS
from ..expressions.trees import Call, Constant, Lookup, Node, lookups
from ..terms.codings import CONTRASTS, MONOTONE, Coding, custom, treatment
from ..terms.parts import PartRequest
from .text import Expression, reveal

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.In: "isin",
    **dict.fromkeys((ast.BitAnd, ast.And), "logical_and"),
    **dict.fromkeys((ast.BitOr, ast.Or), "logical_or"),
    **dict.fromkeys((ast.Invert, ast.Not), "logical_not"),
}
# The functions that make a factor, each with the name of its second argument.
_FACTOR_MAKERS = {"C": "contrasts", "factor": "levels", "as.factor": "levels", "relevel": "ref"}
_OWN = frozenset({*FUNCTIONS, *SUMMARIES, *LEARNERS})
_OF_ONE_COLUMN = frozenset({*LEARNERS, "cut", "np.isin", "np.digitize"})  # The other arguments are options.
_VALUES: dict[str, Any] = {"np": np, "pi": np.pi, "inf": np.inf, "Inf": np.inf, "TRUE": True, "FALSE": False}
# A function from here with the name of one of ours means the same, and ours can be saved and can predict.
_EQUIVALENT_MODULES = ("math", "builtins", "patsy", "formulaic")
_NOT_FOUND = object()


def _dotted(syntax: ast.expr) -> str | None:
    """`a.b.c` as text, or None for anything but names and dots."""
    if isinstance(syntax, ast.Attribute):
        owner = _dotted(syntax.value)
        return None if owner is None else f"{owner}.{syntax.attr}"
    return reveal(syntax.id) if isinstance(syntax, ast.Name) else None


def _folded(call: Call) -> Node:
    """The call, or its value if it involves no column."""
    if call.name == "np.isin" and len(call.args) == 2 and isinstance(call.args[1], Constant):
        members = call.args[1]
        call = replace(call, args=(call.args[0], Constant(_as_list(members.value), members.text)))
    is_own = call.function is None
    if not (lookups(call) or (is_own and call.name in LEARNERS)):
        return _worked_out(call)
    call = call.with_each(_copied)
    if is_own and call.name in COMPARISONS:
        call.keywords["single"] = Constant(False)
    return call


def _worked_out(call: Call) -> Constant:
    args = [_value(arg) for arg in call.args]
    value = call.apply(args, {key: _value(node) for key, node in call.keywords.items()})
    if isinstance(value, np.floating) and value.is_integer() and all(type(arg) is int for arg in args):
        value = int(value)  # So that -1 or 2 + 1 can serve as a count or a label.
    return Constant(value, f"{call.name}(...)")


def _as_list(members: Any) -> list[Any]:
    """What follows `in`, in a form that can be saved. One label stands for itself, and not for its letters."""
    return list(members) if isinstance(members, Iterable) and not isinstance(members, str) else [members]


def _copied(node: Node) -> Node:
    """A list, set, dict or array is copied, so that a later change to the caller's cannot change the model."""
    if isinstance(node, Constant) and isinstance(node.value, Collection):
        with suppress(TypeError):  # Some cannot be, such as an open store on disk.
            return Constant(deepcopy(node.value), node.text)
    return node


def _value(node: Node) -> Any:
    if not isinstance(node, Constant):
        raise TypeError("levels, contrasts and anything indexed must be constants, not columns.")
    return node.value


def _operate(operator: ast.AST, *operands: Node) -> Node:
    if isinstance(operator, ast.NotIn):
        return _operate(ast.Not(), _operate(ast.In(), *operands))
    if type(operator) not in _OPERATORS:
        raise TypeError(f"the operator {type(operator).__name__} is not available in a formula.")
    return _folded(Call(f"np.{_OPERATORS[type(operator)]}", operands, {}))


def _factor_options(syntax: ast.Call) -> dict[str, ast.expr]:
    """The arguments of C() or its like that follow the column, by name."""
    maker = str(_dotted(syntax.func))
    second = _FACTOR_MAKERS[maker]
    if len(syntax.args) > 2:
        raise TypeError(f"{maker} takes a column and its {second}. Name any other argument, as in levels=[...].")
    given = {second: syntax.args[1]} if len(syntax.args) == 2 else {}
    if any(keyword.arg in given for keyword in syntax.keywords):
        raise TypeError(f"{maker} is given its {second} twice.")
    given |= {str(keyword.arg): keyword.value for keyword in syntax.keywords}
    if unknown := given.keys() - {"contrasts", "levels", "base", "ref", "shape"}:
        raise TypeError(f"{maker} takes contrasts, levels, base or shape, not {min(unknown)}.")
    return given


def _only_argument(syntax: ast.Call) -> ast.expr:
    if len(syntax.args) != 1 or syntax.keywords:
        raise TypeError(f"{_dotted(syntax.func)} takes exactly one argument, which gives the column.")
    return syntax.args[0]


def _with_baseline(coding: Coding, base: Any) -> Coding:
    if base is None:
        return coding
    if coding.kind != "treatment":
        raise TypeError("only treatment contrasts have a baseline.")
    return treatment(base)


class Binder:
    """Looks names up in the data, then in the caller's namespace, then among glmcore's own."""

    def __init__(self, table: NamedColumns, context: Mapping[str, Any]) -> None:
        self.table = table
        self.context = context

    def request(self, expression: Expression) -> PartRequest:
        """What the expression asks for, with any C() or offset() around it unwrapped."""
        if isinstance(expression.syntax, ast.Name) and expression.name in self.table:
            return PartRequest(expression.name, Lookup(expression.name))
        with evaluating(expression.name):
            syntax = expression.syntax
            if isinstance(syntax, ast.Call) and _dotted(syntax.func) == "offset":
                syntax = _only_argument(syntax)
            request = self._request(expression.name, syntax)
        if not lookups(request.node):
            if (name := _dotted(syntax)) is not None:
                raise self.table.unknown(name)
            raise InputError(f"{expression.name} uses no column of the data. Add its values to the data as a column.")
        return request

    def is_smooth(self, expression: Expression) -> bool:
        """Whether it calls `s` or `te`, and the caller has no function of that name."""
        return any(expression.calls(name) and not _overrides(name, self._outside(name)) for name in SMOOTHS)

    def smooth(self, expression: Expression) -> tuple[PartRequest, PartRequest | None]:
        """What it asks for, and any `by`."""
        syntax = expression.syntax
        assert isinstance(syntax, ast.Call)
        name = str(_dotted(syntax.func))
        if len(syntax.args) != 1 if name == "s" else len(syntax.args) < 2:
            raise InputError(
                f"{expression.name}: s takes one column and te several, as in s(x, k=10) and te(x, z, k=5). "
                "Name their options."
            )
        options = {str(keyword.arg): keyword.value for keyword in syntax.keywords}
        by = options.pop("by", None)
        columns = [self.request(Expression(reveal(ast.unparse(arg)), arg)) for arg in syntax.args]
        if any(column.coding is not None for column in columns):
            raise InputError(f"{expression.name} needs numbers. For a curve in each level of a factor, give it as by=.")
        with evaluating(expression.name):
            keywords = {key: self._bind(value, is_option=True) for key, value in options.items()}
        request = PartRequest(expression.name, Call(name, tuple(column.node for column in columns), keywords))
        return request, None if by is None else self.request(Expression(reveal(ast.unparse(by)), by))

    def _request(self, name: str, syntax: ast.expr) -> PartRequest:
        if isinstance(syntax, ast.Call) and _dotted(syntax.func) in _FACTOR_MAKERS and syntax.args:
            return self._factor_request(name, syntax)
        return PartRequest(name, self._bind(syntax))

    def _factor_request(self, name: str, syntax: ast.Call) -> PartRequest:
        """What C() or its like asks for. Options that it lacks come from any other such call inside it."""
        inner = self._request(name, syntax.args[0])
        if isinstance(inner.node, Constant):
            raise self.table.unknown(_dotted(syntax.args[0]) or name)
        given = _factor_options(syntax)
        coding = self._coding(given.pop("contrasts")) if "contrasts" in given else inner.coding or Coding()
        options = {key: _value(self._bind(value, is_option=True)) for key, value in given.items()}
        if options.get("shape") is not None:
            if coding != Coding():
                raise TypeError("a factor with a shape has contrasts of its own.")
            coding = Coding(choose("shape", options["shape"], MONOTONE))
        coding = _with_baseline(coding, options.get("base", options.get("ref")))
        levels = inner.levels if options.get("levels") is None else np.array(options["levels"], object).tolist()
        node = Lookup(inner.node.name, True) if isinstance(inner.node, Lookup) else inner.node
        as_spelt = inner.as_spelt or levels is not None or (len(syntax.args) == 1 and not syntax.keywords)
        return PartRequest(name, node, coding, None if levels is None else tuple(levels), as_spelt)

    def _coding(self, syntax: ast.expr) -> Coding:
        name = _dotted(syntax.func if isinstance(syntax, ast.Call) else syntax)
        if name in CONTRASTS:
            call = Call(name, (), {}, partial(call_as, name, CONTRASTS[name]))
            coding: Coding = _value(self._applied(call, syntax, 0) if isinstance(syntax, ast.Call) else _folded(call))
            return coding
        if name is not None and name.startswith("contr."):
            raise TypeError(f"there are no such contrasts.{nearest(name, CONTRASTS)}")
        return custom(_value(self._bind(syntax, is_option=True)))

    def _bind(self, syntax: ast.expr, is_option: bool = False) -> Node:
        """In an option, such as a list of knots, a vector of the caller's is a constant whatever its length."""

        def bind(child: ast.expr) -> Node:
            return self._bind(child, is_option)

        def constant(child: ast.expr) -> Any:
            return _value(self._bind(child, True))

        if (name := _dotted(syntax)) is not None:
            return self._name(name, is_option)
        match syntax:
            case ast.Constant(value):
                return Constant(value)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return _folded(Call("[]", tuple(map(bind, items)), {}))
            case ast.Dict(keys, values):
                return Constant({constant(k): constant(v) for k, v in zip(keys, values, strict=True) if k is not None})
            case ast.Subscript(owner, index):
                return Constant(constant(owner)[constant(index)], ast.unparse(syntax))
            case ast.UnaryOp(operator, operand):
                return _operate(operator, bind(operand))
            case ast.BinOp(left, operator, right):
                return _operate(operator, bind(left), bind(right))
            case ast.BoolOp(operator, values):
                return reduce(lambda a, b: _operate(operator, a, b), map(bind, values))
            case ast.Compare(left, operators, others):
                if any(isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr) for side in (left, *others)):
                    raise TypeError("& and | bind tighter than comparisons. Write (a > 0) & (b > 0).")
                sides = [bind(left)]
                for test, side in zip(operators, others, strict=True):
                    sides.append(self._bind(side, is_option or isinstance(test, ast.In | ast.NotIn)))
                return reduce(lambda a, b: _operate(ast.And(), a, b), map(_operate, operators, sides, sides[1:]))
            case ast.Call():
                return self._call(syntax, is_option)
        raise TypeError(f"{reveal(ast.unparse(syntax))} is not available in a formula. Put it in a function.")

    def _outside(self, name: str) -> Any:
        root, *path = name.split(".")
        value = self.context[root] if root in self.context else _VALUES.get(root, getattr(builtins, root, _NOT_FOUND))
        for attribute in path:
            value = value if value is _NOT_FOUND else getattr(value, attribute, _NOT_FOUND)
        return value

    def _name(self, name: str, is_option: bool) -> Node:
        if name in self.table:
            return Lookup(name)
        value = self._outside(name)
        if isinstance(value, type) and value in (float, int, bool, str):
            return Constant(value.__name__)
        if value is _NOT_FOUND or (name not in self.context and callable(value) and hasattr(builtins, name)):
            raise self.table.unknown(name)
        is_vector = isinstance(value, Sized) and not isinstance(value, str | Mapping)
        if is_vector and not is_option and getattr(value, "shape", None) != () and len(value) == self.table.n:
            self.table.add(name, value)
            return Lookup(name)
        return Constant(value, name)

    def _call(self, syntax: ast.Call, is_option: bool) -> Node:
        func = syntax.func
        name = _dotted(func)
        if isinstance(func, ast.Attribute) and self._is_method(name):
            if func.attr not in METHODS:
                raise TypeError(f"the method {func.attr} is not available in a formula. Put it in a function.")
            return self._applied(Call(METHODS[func.attr], (self._bind(func.value),), {}), syntax, 0)
        if name is None or name in _FACTOR_MAKERS or name == "offset":
            raise TypeError(f"{name or 'this call'} must be a whole term or a factor of one, with a column inside.")
        if name == "Q":
            return Lookup(str(_value(self._bind(_only_argument(syntax)))))
        call = self._function(name)
        if is_option:
            return self._applied(call, syntax, 0)
        return self._applied(call, syntax, 1 if call.function is None and call.name in _OF_ONE_COLUMN else None)

    def _is_method(self, name: str | None) -> bool:
        """Whether an attribute belongs to a column, or to an expression, which has no dotted name."""
        return name is None or name.partition(".")[0] in self.table or name.rpartition(".")[0] in self.table

    def _function(self, name: str) -> Call:
        """A call, with no arguments yet, of NumPy's function of this name, or glmcore's, or the caller's."""
        function = self._outside(name)
        short = name.rpartition(".")[2]
        if function is getattr(np, short, None) and f"np.{short}" in FUNCTIONS:
            return Call(f"np.{short}", (), {})
        if name in _OWN and not _overrides(name, function):
            return Call(name, (), {})
        if name in SMOOTHS and not callable(function):
            raise InputError(f"{name}(...) must be a term by itself. For a curve in each level, write s(x, by=g).")
        if not callable(function):
            raise InputError(f"There is no function {name!r}.{nearest(name, _OWN)} Define it before the call.")
        return Call(name, (), {}, function)

    def _applied(self, call: Call, syntax: ast.Call, n_columns: int | None) -> Node:
        """The call with its arguments. Those after the first `n_columns` are options."""
        limited = n_columns is not None
        args = [self._bind(arg, limited and i >= (n_columns or 0)) for i, arg in enumerate(syntax.args)]
        keywords = {reveal(str(keyword.arg)): self._bind(keyword.value, limited) for keyword in syntax.keywords}
        return _folded(Call(call.name, (*call.args, *args), keywords, call.function))


def _overrides(name: str, function: Any) -> bool:
    """Whether the caller's own function takes the place of glmcore's."""
    module = str(getattr(function, "__module__", "")).partition(".")[0]
    return name != "I" and callable(function) and module not in _EQUIVALENT_MODULES
