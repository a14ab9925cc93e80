"""The signals with their codes, units and answers, from clinical/data/."""

from typing import Any

from sepsi.clinical.signals import SIGNALS, Signal
from sepsi.clinical.tables import load_table
from tools.reference.wording import notes


def facts() -> dict[str, Any]:
    units = load_table("sepsi.clinical", "units")
    families = dict.fromkeys(family for signal in SIGNALS.values() for family in signal.units)
    return {
        "signals": SIGNALS.values(),
        "notes": notes("sepsi.clinical", "signals"),
        "spellings": {family: list(units[family]) for family in families},
        "drugs": load_table("sepsi.clinical", "drugs")["drugs"],
        "answers": {name: _by_value(signal) for name, signal in SIGNALS.items() if signal.answers},
    }


def _by_value(signal: Signal) -> dict[float, list[str]]:
    return {
        value: [text for text, means in signal.answers.items() if means == value]
        for value in sorted(set(signal.answers.values()))
    }
