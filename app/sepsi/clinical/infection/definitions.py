"""Labels whole stays under a definition of sepsis."""

from datetime import tzinfo

from sepsi.clinical.infection.adult_sepsis_event import adult_sepsis_events
from sepsi.clinical.infection.coded import coded_labels
from sepsi.clinical.infection.label import Definition, Histories, Label
from sepsi.clinical.infection.sepsis3 import sepsis3_labels
from sepsi.clinical.site_rules import SiteRules
from sepsi.clinical.stays.cohort import Cohort

DESCRIPTIONS: dict[Definition, str] = {
    "sepsis3": "sepsis by Sepsis-3 and onset at the earlier of the suspicion and the SOFA rise",
    "ase": "sepsis and its onset by the CDC's Adult Sepsis Event",
    "icd": "sepsis from ICD codes and onset at the first SOFA rise of 2",
}


def label_stays(histories: Histories, definition: Definition, zone: tzinfo) -> list[Label]:
    """`zone` is the hospital's, whose calendar days the Adult Sepsis Event counts."""
    if definition == "ase":
        return adult_sepsis_events(histories, zone)
    return sepsis3_labels(histories) if definition == "sepsis3" else coded_labels(histories)


def label_cohort(
    cohort: Cohort, site: SiteRules, definition: Definition, zone: tzinfo
) -> list[Label]:
    histories = Histories(cohort.stays, cohort.measurements, cohort.records, site, cohort.sources)
    return label_stays(histories, definition, zone)
