"""One stay as it now stands, for a row of the list or the head of its own page."""

from dataclasses import dataclass, replace
from functools import cached_property

from sepsi.api.board.freshness import Freshness
from sepsi.api.board.vitals import Vitals
from sepsi.api.board.wording import YEAR
from sepsi.api.rest.scores import stay_scores
from sepsi.api.service import Service
from sepsi.clinical.hours import ADULT_AGE
from sepsi.clinical.record.measurements import HOUR
from sepsi.risk.scorer import Definition
from sepsi.store.stay_hours import StayHour
from sepsi.views.scores import Score, StayScores


@dataclass(frozen=True)
class StaySummary:
    row: StayHour
    view: StayScores
    definitions: dict[str, Definition]
    vitals: Vitals
    missed_a_pull: bool
    usual_risk: float | None  # on its ward

    @cached_property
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
    def raised_rules(self) -> list[tuple[Definition, Score]]:
        """Those at their threshold, other than the two that the list always shows."""
        return [
            (self.definitions[name], score)
            for name, score in self.view["scores"].items()
            if score.get("above_threshold")
            and "components" in score
            and name not in ("news2", self.view["lead"])
        ]

    @property
    def is_child(self) -> bool:
        return self.row.age is not None and self.row.age < ADULT_AGE

    @property
    def is_current(self) -> bool:
        return not self.missed_a_pull and self.view["status"] != "stale"


def summaries(
    service: Service, latest: list[StayHour], feed: Freshness, usual_risks: dict[str, float]
) -> list[StaySummary]:
    """From each stay's latest hour."""
    now, limits = service.settings.clock.now(), service.policy.table.limits
    views = stay_scores(service, latest, True, service.stale_before())
    return [
        StaySummary(
            row,
            view,
            row.scored.legend.definitions if row.scored else {},
            Vitals(view, _years(row), limits, row.last_vital or 0, now),
            feed.has_missed(row),
            usual_risks.get(row.ward),
        )
        for row, view in zip(latest, views, strict=True)
    ]


def _years(row: StayHour) -> float:
    """In the scored hour, since an infant's limits move within a stay. Unknown counts as adult."""
    hours = row.scored.hour - row.admission_hour if row.scored and row.admission_hour else 0
    return ADULT_AGE if row.age is None else max(row.age + hours * HOUR / YEAR, 0)
