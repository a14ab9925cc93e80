"""The signals that Sepsi knows, from data/signals.toml."""

from typing import Literal

import msgspec

from sepsi.clinical.tables import load_table

_UNSPOKEN_UNITS = ("fraction", "points", "ratio", "pH", "1 or 0", "running")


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
    instead: tuple[str, ...] = ()
    units: dict[str, float] = {}
    loinc: tuple[str, ...] = ()
    snomed: tuple[str, ...] = ()
    mdc: tuple[str, ...] = ()
    on_ventilator: tuple[str, ...] = ()
    implied_by: tuple[str, ...] = ()
    findings: dict[str, float] = {}
    answers: dict[str, float] = {}

    @property
    def spoken_unit(self) -> str:
        """As it is written after a value for a clinician."""
        return "" if self.unit in _UNSPOKEN_UNITS else self.unit.replace("10^9", "\u00d710⁹")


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
