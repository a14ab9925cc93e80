"""Reads the text of conditions. Python's parser finds the structure, and nothing is ever run."""

import ast
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from sepsi.alerts.policy import expressions
from sepsi.alerts.policy.expressions import Expression, at_least, comparison
from sepsi.alerts.policy.table import Table, mistake, rows_of
from sepsi.alerts.policy.terms import SIGNALS_OF, by_age, reading
from sepsi.clinical.signals import SIGNALS

LONGEST = 2000  # characters
DEEPEST = 60  # levels, counting through named conditions
LONGEST_WINDOW = 72  # hours; the service keeps only one value of each signal from before that

_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
}
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
_FUNCTIONS = (
    "latest(signal, hours), lowest(signal, hours), highest(signal, hours), hours_since(signal), "
    "known(value), repeated(signal < limit) and at_least(count, condition, ...)"
)


class _Unreadable(Exception):
    pass


def _hint(name: str, known: Iterable[str]) -> str:
    return "".join(f"; try `{near}`" for near in get_close_matches(name.lower(), list(known), 1))


class Notation:
    """The same text always gives the same expression, so that it is worked out once."""

    def __init__(self, table: Table, terms: dict[str, Expression]) -> None:
        self.signals: set[str] = set()  # that the conditions read so far depend on
        self.names: set[str] = set()  # of everything that they use
        self._table = table
        for section, names in (("limits", table.limits), ("conditions", table.conditions)):
            for name in names:
                if name in terms:
                    raise mistake(f"{section}.{name}", "that name is taken")
                if section == "limits":
                    terms = terms | {name: by_age(rows_of(table.limits[name]))}
        self._terms = terms
        self._read: dict[str, tuple[Expression, int]] = {}  # by text, with its depth
        self._open: list[str] = []
        self._level = self._deepest = 0

    def condition(self, text: str, where: str) -> Expression:
        if where in self._open:
            raise mistake(where, "it refers to itself")
        self._open.append(where)
        try:
            if len(text) > LONGEST:
                raise _Unreadable(f"it is longer than {LONGEST:,} characters")
            return self._condition(ast.parse(f"(\n{text}\n)", mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise mistake(
                where, "it cannot be read; write it like `lactate >= 4 and (fever or wbc > 12)`"
            ) from None
        except _Unreadable as error:
            raise mistake(where, str(error)) from None
        finally:
            self._open.pop()

    def refuse_unused(self, section: str, names: Iterable[str]) -> None:
        """A misspelt change to a limit or a condition would otherwise do nothing, in silence."""
        for name in sorted(set(names) - self.names):
            raise mistake(f"{section}.{name}", f"nothing uses it{_hint(name, self.names)}")

    def _condition(self, node: ast.expr) -> Expression:
        if not (found := self._expression(node)).is_condition:
            raise _Unreadable(f"`{ast.unparse(node)}` is a number; compare it with something")
        return found

    def _number(self, node: ast.expr) -> Expression:
        if (found := self._expression(node)).is_condition:
            raise _Unreadable(f"`{ast.unparse(node)}` is true or false, and not a number")
        return found

    def _expression(self, node: ast.expr) -> Expression:
        text, level, deepest = ast.dump(node), self._level, self._deepest
        if text not in self._read and level < DEEPEST:
            self._level = self._deepest = level + 1
            self._read[text] = self._build(node), self._deepest - level
            self._level = level
        if level >= DEEPEST or level + self._read[text][1] > DEEPEST:
            raise _Unreadable(f"it is nested more than {DEEPEST} levels deep")
        self._deepest = max(deepest, level + self._read[text][1])
        return self._read[text][0]

    def _build(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int() | float() as value) if type(value) is not bool and value < 1e9:
                return expressions.number(value)
            case ast.Name(name):
                return self._name(name)
            case ast.BoolOp(operator, parts):
                count = 1 if isinstance(operator, ast.Or) else len(parts)
                return at_least(count, [self._condition(part) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return expressions.negation(self._condition(part))
            case ast.UnaryOp(ast.USub(), part):
                return self._number(ast.BinOp(ast.Constant(0), ast.Sub(), part))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                sides = self._number(left), self._number(right)
                return expressions.arithmetic(_ARITHMETIC[type(operator)], *sides)
            case ast.Compare(first, signs, rest) if _COMPARISONS.keys() >= set(map(type, signs)):
                pairs = zip(signs, pairwise(map(self._number, [first, *rest])), strict=True)
                each = [comparison(_COMPARISONS[type(sign)], *pair) for sign, pair in pairs]
                return at_least(len(each), each)
            case ast.Call(ast.Name(function), arguments, []):
                return self._call(function, arguments)
        raise _Unreadable(f"`{ast.unparse(node)}` is not part of the notation")

    def _name(self, name: str) -> Expression:
        self.names.add(name)
        if name in self._table.conditions:
            return self.condition(self._table.conditions[name], f"conditions.{name}")
        if name not in self._terms:
            known = [*self._terms, *self._table.conditions]
            raise _Unreadable(f"`{name}` is unknown{_hint(name, known)}")
        self.signals.update(SIGNALS_OF.get(name, [name] if name in SIGNALS else []))
        return self._terms[name]

    def _call(self, function: str, arguments: list[ast.expr]) -> Expression:
        match function, arguments:
            case "known", [value]:
                return expressions.known(self._number(value))
            case "at_least", [ast.Constant(int(count)), *parts] if 0 < count <= len(parts):
                return at_least(count, [self._condition(part) for part in parts])
            case "hours_since", [node]:
                signal = self._signal(node)
                return Expression(lambda on: on.moments.age(signal))
            case "latest", [node, ast.Constant(int() | float() as hours)] if 0 < hours < 1e5:
                signal = self._signal(node)
                return expressions.named(signal, lambda on: on.moments.last(signal, hours))
            case "lowest" | "highest", [node, ast.Constant(int() | float() as hours)]:
                if not 0 < hours <= LONGEST_WINDOW:
                    raise _Unreadable(f"{function} looks back up to {LONGEST_WINDOW} hours")
                signal, pick = (
                    self._signal(node),
                    np.minimum if function == "lowest" else np.maximum,
                )
                return reading(signal, lambda on: on.moments.extreme(signal, pick, hours))
            case "repeated", [ast.Compare(node, [sign], [limit]) as latest] if not isinstance(
                sign, ast.Eq
            ):
                now, signal = self._condition(latest), self._signal(node)
                pick = np.minimum if isinstance(sign, ast.Lt | ast.LtE) else np.maximum
                earlier = reading(signal, lambda on: on.moments.earlier(signal, pick))
                before = comparison(_COMPARISONS[type(sign)], earlier, self._number(limit))
                return at_least(2, [now, before])
        raise _Unreadable(f"`{function}` is not written like that; the functions are {_FUNCTIONS}")

    def _signal(self, node: ast.expr) -> str:
        self._number(node)
        if not isinstance(node, ast.Name) or node.id not in SIGNALS:
            raise _Unreadable(f"`{ast.unparse(node)}` is not a measured signal")
        return node.id
