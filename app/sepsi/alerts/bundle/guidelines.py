"""The bundles of data/bundles.toml."""

import msgspec

from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.tables import load_table
from sepsi.site import Site

_NOT_TIMES = ("label", "raised_lactate", "high_lactate", "ml_per_kg", "enough")


class Guideline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Times are in seconds."""

    name: str
    label: str
    lactate_before: int
    cultures_before: int
    antibiotics_before: int
    fluids_before: int
    hypotension_before: int
    needs_within: int
    raised_lactate: float
    high_lactate: float
    same_sample: int
    bolus_lasts: int
    vasopressors_within: int
    within: int
    ml_per_kg: float
    enough: float
    fluids_begun_within: int
    fluids_within: int
    fluids_tried_for: int
    within_shock: int | None = None
    resuscitated_before: int = 0
    repeat_after_sample: int = 0
    second_stage: int = 0
    reassess_within: int | None = None  # in place of a repeat lactate


def _read() -> dict[str, Guideline]:
    table = load_table("sepsi.alerts.bundle", "bundles")
    shared = table.pop("all")
    return {
        name: msgspec.convert(
            {key: value if key in _NOT_TIMES else 60 * value for key, value in rules.items()}
            | {"name": name},
            Guideline,
        )
        for name, own in table.items()
        for rules in [shared | own]
    }


GUIDELINES = _read()


def guideline_for(site: Site, age: float | None) -> Guideline:
    """An unknown age counts as adult, as it does for the scores."""
    return GUIDELINES["children" if age is not None and age < ADULT_AGE else site.bundle.adults]
