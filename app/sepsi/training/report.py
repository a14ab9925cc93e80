"""Renders the templates. An HTML report extends `report.html` and needs no other file."""

import math
from functools import cache
from typing import Any

import msgspec
from jinja2 import Environment
from markupsafe import Markup

from sepsi.clinical.signals import SIGNALS
from sepsi.reports.bootstrap import Estimate
from sepsi.runtime.templates import templates_of

UNDEFINED = "\N{EN DASH}"
_SHARED = "sepsi.training"


def number(value: float | None, style: str = ".3f") -> str:
    return UNDEFINED if value is None or math.isnan(value) else format(value, style)


def estimate(interval: Estimate, style: str = ".3f") -> Markup:
    low, high = (number(end, style) for end in (interval["low"], interval["high"]))
    bounds = "" if low == UNDEFINED else f"{low} to {high}"
    return Markup("{}<small>{}</small>").format(number(interval["value"], style), bounds)


def budget_table(rows: list[dict[str, Any]]) -> list[list[str]]:
    """The headings and then the cells, for the terminal and for the card."""
    headings = ["Budget", "Threshold", "Pages per 100 days", "Septic stays caught"]
    return [[*headings, "Other stays paged", "Pages right"]] + [
        [
            row["budget"],
            number(row["threshold"], "f"),
            number(row["pages_per_100_days"], ".2f"),
            number(row["septic_stays_high"], ".1%")
            + f" ({row['caught']:,} of {row['septic_stays']:,})",
            number(row["other_stays_high"], ".1%"),
            number(row["predictive_value"], ".1%"),
        ]
        for row in rows
    ]


def in_words(name: str) -> str:
    return SIGNALS[name].label if name in SIGNALS else name.replace("_", " ").capitalize()


@cache
def _templates(package: str) -> Environment:
    """A package's own templates, and the shared ones that they extend."""
    templates = templates_of(package, _SHARED)
    templates.filters |= {"number": number, "estimate": estimate, "in_words": in_words}
    templates.filters["budget_table"] = budget_table
    return templates


def as_json(results: Any) -> str:
    """An undefined figure becomes null."""
    encoded = msgspec.json.encode(results, enc_hook=lambda numpy_value: numpy_value.tolist())
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def render(template: str, package: str = _SHARED, /, **values: Any) -> str:
    return _templates(package).get_template(template).render(**values)
