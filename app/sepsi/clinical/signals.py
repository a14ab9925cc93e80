"""The signals that Sepsi knows, from data/signals.toml."""

from typing import Literal

import msgspec

from sepsi.clinical.tables import load_table


class Signal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    id: int
    label: str
    unit: str
    plausible: tuple[float, float]
    worse: Literal["high", "low"]
    kind: Literal["level", "volume", "infusion"] = "level"
    part: bool = False
    if_arterial: str | None = None
    units: dict[str, float] = {}
    loinc: tuple[str, ...] = ()
    implied_by: tuple[str, ...] = ()
    answers: dict[str, float] = {}


SIGNALS = {
    name: msgspec.convert({"name": name, **entry}, Signal)
    for name, entry in load_table("sepsi.clinical", "signals").items()
}
INPUTS = tuple(name for name, signal in SIGNALS.items() if not signal.part)
INFUSIONS = tuple(name for name, signal in SIGNALS.items() if signal.kind == "infusion")
VITAL_SIGNS = (
    "heart_rate",
    "respiratory_rate",
    "systolic_bp",
    "diastolic_bp",
    "spo2",
    "temperature",
)
