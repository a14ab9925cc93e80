"""What is known of a child at emergency triage, and the outcomes that are foretold from it."""

from typing import NamedTuple

from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS

# In the paper's order of clinical weight. A visit takes the first that applies.
CLASSES = ("severe_sepsis", "death", "other_sepsis", "bacteraemia", "none")
SEVERE_SEPSIS, DEATH, OTHER_SEPSIS, BACTERAEMIA, NONE = CLASSES
SKIN_FINDINGS = ("pale", "mottled", "cyanotic", "flushed", "jaundiced", "cool", "clammy", "rash")


class Variable(NamedTuple):
    label: str
    unit: str = "1 or 0"
    plausible: tuple[float, float] = (0, 1)


VARIABLES = {
    "age": Variable("Age", "years", (0, 125)),
    "male": Variable("Male"),
    **{
        name: Variable(SIGNALS[name].label, SIGNALS[name].unit, SIGNALS[name].plausible)
        for name in VITAL_SIGNS
    },
    "on_oxygen": Variable("On oxygen"),
    **{f"skin_{finding}": Variable(f"Skin: {finding}") for finding in SKIN_FINDINGS},
    "earlier_stays": Variable("Earlier stays", "stays", (0, 1000)),
    "longest_stay_days": Variable("Longest earlier stay", "days", (0, 10_000)),
    "earlier_sepsis": Variable("Earlier sepsis"),
    "earlier_intensive_care": Variable("Earlier intensive care"),
    "earlier_antibiotics": Variable("Earlier antibiotics"),
    "earlier_carbapenem": Variable("Earlier carbapenem"),
    "earlier_intravenous": Variable("Earlier intravenous drugs"),
}


def label_of(name: str) -> str:
    return VARIABLES[name].label if name in VARIABLES else name.replace("_", " ").capitalize()
