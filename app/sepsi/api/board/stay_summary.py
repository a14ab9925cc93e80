"""One stay as it now stands, for a row of the list or the head of its own page."""

from dataclasses import dataclass, replace

import numpy as np

from sepsi.api.rest.scores import stay_scores
from sepsi.api.service import Service
from sepsi.clinical.arrays import Floats
from sepsi.clinical.record.measurements import HOUR
from sepsi.risk.scorer import Definition
from sepsi.store.stay_hours import StayHour
from sepsi.views.scores import Score, StayScores


@dataclass(frozen=True)
class StaySummary:
    row: StayHour
    view: StayScores
    definitions: dict[str, Definition]
    times: Floats  # of the lead score's history
    values: Floats

    @property
    def lead(self) -> Definition | None:
        """With the threshold of the care setting in which the patient lies."""
        lead, risk = self.definitions.get(self.view["lead"] or ""), self.risk
        if lead and risk and "threshold" in risk:
            return replace(lead, threshold=risk["threshold"])
        return lead

    @property
    def threshold(self) -> float | None:
        return self.lead.threshold if self.lead else None

    @property
    def risk(self) -> Score | None:
        return self.view["scores"].get(self.view["lead"] or "")

    @property
    def scores(self) -> list[tuple[Definition, Score]]:
        """Those meant for this patient's age: the lead, then the rules, then the other models."""
        found = [
            (self.definitions[name], score)
            for name, score in self.view["scores"].items()
            if not self.definitions[name].shadow and score.get("reason") not in ("child", "adult")
        ]
        return sorted(found, key=lambda each: (not each[0].leads, bool(each[0].version)))

    @property
    def is_current(self) -> bool:
        return not self.view["overdue"] and self.view["status"] != "stale"


def summary_of(service: Service, hours: list[StayHour]) -> StaySummary:
    """`hours` are one stay's, oldest first."""
    latest = hours[-1]
    view = stay_scores(service, [latest], True, service.stale_before())[0]
    definitions = latest.scored.legend.definitions if latest.scored else {}
    lead = view["lead"] or ""
    series = [row.scored for row in hours if row.scored and lead in row.scored.legend.definitions]
    times = np.array([each.hour * HOUR for each in series], float)
    values = np.array([each.value(lead) for each in series], float)
    return StaySummary(latest, view, definitions, times, values)
