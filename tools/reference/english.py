"""Puts the policy's notation into words, so that the page cannot differ from what runs."""

import ast
import re

from sepsi.alerts.policy.table import Table
from sepsi.clinical.signals import SIGNALS
from sepsi.runtime.words import counted
from tools.reference.wording import listed

_TERMS = {
    "age": "age",
    "altered_mentation": "altered mentation (a GCS under 15, or not alert)",
    "neutropenia": "[a diagnosis of neutropenia](stays.md#flags)",
    "pregnant": "[pregnant](stays.md#flags)",
    "postpartum": "[postpartum](stays.md#flags)",
    "suspected_infection": "[suspected infection](labels.md#suspected-infection)",
    "stale": "[stale vital signs](scores.md#status)",
    "news2": "NEWS2",
    "news2_single": "a single part of NEWS2",
    "phoenix": "Phoenix score",
    "phoenix_circulation": "Phoenix cardiovascular score",
    "phoenix_threshold": "[its threshold](scores.md#thresholds)",
    "risk": "the model's risk",
    "risk_high": "[its `high` threshold](../explanation/models.md#thresholds)",
    "risk_review": "[its `review` threshold](../explanation/models.md#thresholds)",
}
_SIGNS = {ast.Lt: "under {}", ast.Gt: "over {}", ast.LtE: "at most {}", ast.GtE: "at least {}"}
_LONGEST_LINE = 70  # letters; anything longer becomes a list


def age_in_words(years: float) -> str:
    for count, unit in ((years, "year"), (years * 12, "month")):
        if count == int(count):
            return counted(count, unit, "g")
    return f"{years * 365.25:.0f} days"


def signal_in_words(name: str) -> str:
    label = SIGNALS[name].label
    return label.lower() if label[1:].islower() and label[1].isalpha() else label


class English:
    def __init__(self, table: Table) -> None:
        self._table = table

    def condition(self, text: str) -> str:
        """Markdown that completes the words "Holds with"."""
        first, *rest = self._lines(_parsed(text))
        return "\n".join([first, "", *rest]) if rest else f"{first}."

    def _lines(self, node: ast.expr) -> list[str]:
        match node:
            case ast.BoolOp(ast.Or(), parts):
                return self._group("any of", parts, "or")
            case ast.BoolOp(ast.And(), parts):
                return self._group("all of", parts, "and")
            case ast.Call(ast.Name("at_least"), [ast.Constant(int(count)), *parts]):
                return self._group(f"at least {count} of", parts)
        return [self._fact(node)]

    def _group(self, heading: str, parts: list[ast.expr], joiner: str = "") -> list[str]:
        """A line never mixes "and", "or" and "not", so that it needs no brackets."""
        plain = not any(isinstance(part, ast.BoolOp | ast.UnaryOp) for part in parts)
        if joiner and plain:
            line = listed([self._fact(part) for part in parts], joiner)
            if len(re.sub(r"\[|\]\(.*?\)", "", line)) <= _LONGEST_LINE:
                return [line]
        return [f"{heading}:"] + [
            ("  " if number else "- ") + line
            for part in parts
            for number, line in enumerate(self._lines(part))
        ]

    def _fact(self, node: ast.expr) -> str:
        match node:
            case ast.UnaryOp(ast.Not(), ast.Call(ast.Name("known"), [value])):
                return f"no recent {self._value(value).removeprefix('latest ')}"
            case ast.UnaryOp(ast.Not(), (ast.Compare(ast.Name()) | ast.Name("stale")) as part):
                return f"no {self._fact(part)}"
            case ast.UnaryOp(ast.Not(), ast.Name() as part):
                return f"not {self._fact(part)}"
            case ast.UnaryOp(ast.Not(), part):
                [line] = self._lines(part)
                return f"not ({line})"
            case ast.Call(ast.Name("known"), [value]):
                return f"a recent {self._value(value)}"
            case ast.Call(ast.Name("repeated"), [part]):
                return f"{self._fact(part)} [twice](policy.md#time)"
            case ast.Compare(left, [sign], [right]):
                limit = _SIGNS[type(sign)].format(self._value(right, _subject(left)))
                return f"{self._value(left)} {limit}"
            case ast.Name(name) if name in self._table.conditions:
                meaning = _parsed(self._table.conditions[name])
                if isinstance(meaning, ast.Compare) and isinstance(meaning.left, ast.Name):
                    return self._fact(meaning)  # as short as its name
                return f"[{name.replace('_', ' ')}](#{name})"
            case ast.Name(name) if name in SIGNALS:
                return f"{signal_in_words(name)} running"
        return self._value(node)

    def _value(self, node: ast.expr, of: str = "") -> str:
        match node:
            case ast.Constant(int() | float() as number) if of == "age":
                return age_in_words(number)
            case ast.Constant(int() | float() as number):
                unit = SIGNALS[of].spoken_unit if of in SIGNALS else ""
                return f"{number:g}{' ' * (unit[:1] not in ('', '%', '/'))}{unit}"
            case ast.Name(name) if isinstance(limit := self._table.limits.get(name), float):
                return self._value(ast.Constant(limit), of)
            case ast.Name(name) if name in self._table.limits:
                return f"the [{name.replace('_', ' ')}](#limits-by-age) limit"
            case ast.Name(name):
                return signal_in_words(name) if name in SIGNALS else _TERMS[name]
            case ast.BinOp(left, ast.Add(), right):
                return f"{self._value(left)} plus {self._value(right)}"
            case ast.Call(ast.Name("hours_since"), [signal]):
                return f"hours since the last {self._value(signal)}"
            case ast.Call(ast.Name("latest" | "lowest" | "highest" as which), [signal, hours]):
                period = "hour" if (count := self._value(hours)) == "1" else f"{count} hours"
                return f"{which} {self._value(signal)} of the last {period}"
        raise ValueError(f"tools/reference/english.py has no words for `{ast.unparse(node)}`.")


def _parsed(text: str) -> ast.expr:
    return ast.parse(f"({text})", mode="eval").body


def _subject(node: ast.expr) -> str:
    """The name whose unit a number beside it has."""
    match node:
        case ast.Name(name) | ast.Call(
            ast.Name("latest" | "lowest" | "highest"), [ast.Name(name), _]
        ):
            return name
    return ""
