"""The shipped policy, from alerts/policy/data/policy.toml."""

from typing import Any

from sepsi.alerts.policy.table import Trigger, read_table, rows_of
from tools.reference.english import English, age_in_words, signal_in_words
from tools.reference.wording import notes

_ANY_AGE = 200


def facts() -> dict[str, Any]:
    table = read_table({})
    by_age = {name: rows_of(each) for name, each in table.limits.items() if isinstance(each, list)}
    ages = sorted({age for rows in by_age.values() for age, _ in rows})
    return {
        "table": table,
        "notes": notes("sepsi.alerts.policy", "policy"),
        "in_words": English(table).condition,
        "notation": lambda text: " ".join(text.split()).replace("( ", "("),
        "ages_of": _ages_of,
        "by_age": list(by_age),
        "limits": {
            age_in_words(age) if age else "Birth": [_at(age, rows) for rows in by_age.values()]
            for age in ages
        },
        "lasts": {
            hours: [signal_in_words(name) for name, own in table.lasts.items() if own == hours]
            for hours in sorted(set(table.lasts.values()))
        },
    }


def _ages_of(trigger: Trigger) -> str:
    parts = [f"from {age_in_words(trigger.from_age)}"] * (trigger.from_age > 0)
    parts += [f"under {age_in_words(trigger.under_age)}"] * (trigger.under_age < _ANY_AGE)
    return ", ".join(parts) or "all"


def _at(age: float, rows: list[tuple[float, float]]) -> str:
    return f"{[limit for since, limit in rows if since <= age][-1]:g}"
