"""The list of patients."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Request, Response

from sepsi.alerts.priority import HIGH
from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis, Plot
from sepsi.api.board.pages import page_router, render
from sepsi.api.board.stay_summary import StaySummary, summary_of
from sepsi.api.care_bundles import CareBundle, care_bundle, latest_bundles
from sepsi.api.responses import PRINTABLE
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.status import STALE_AFTER_HOURS
from sepsi.monitor.health import overdue_before
from sepsi.risk.scorer import Definition
from sepsi.store import board
from sepsi.store.alerting import alerts
from sepsi.store.alerting.bundles import bundles_of_stays
from sepsi.store.board import Group
from sepsi.views.alerts import Alert

router = page_router()

PAGE_SIZE = 50
PREVIEW = 4
TREND_HOURS = 24
CONFIRMED_FOR = 72 * HOUR  # from its clock's start, once a confirmed patient's triggers clear


@dataclass(frozen=True)
class Line:
    stay: StaySummary
    trend: Plot
    alert: Alert | None  # the policy's
    bundle: CareBundle | None  # if its clock runs


@dataclass(frozen=True)
class Section:
    group: Group
    total: int
    lines: list[Line]

    @property
    def lead(self) -> Definition | None:
        """None if the lines differ in it, as when children and adults both have alerts."""
        leads = {line.stay.lead for line in self.lines if line.stay.lead}
        return leads.pop() if len(leads) == 1 else None

    @property
    def by_alert(self) -> bool:
        """Its lines lead with the alert's reason, since a low risk beside it would mislead."""
        return self.group in ("unanswered", "confirmed", "review", "answered", "comfort")

    @property
    def columns(self) -> list[Definition]:
        """The rule-based scores that any of these patients has."""
        known = {name: each for line in self.lines for name, each in line.stay.definitions.items()}
        given = {
            name
            for line in self.lines
            for name, score in line.stay.view["scores"].items()
            if score["value"] is not None
        }
        rules = (each for each in known.values() if not (each.version or each.leads))
        return [rule for rule in rules if rule.name in given]


@router.get("/")
def ward_board(
    request: Request,
    visitor: Visitor,
    ward: Annotated[str, Query(max_length=1000, pattern=PRINTABLE)] = "",
    group: Group | None = None,
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    service = visitor.service
    now = int(service.settings.clock.now())
    end = hour_of(now) * HOUR
    axis = Axis(end - TREND_HOURS * HOUR, end)
    with visitor.admit("reader") as caller:
        db, limits = caller.db, (service.stale_before(), overdue_before(service.settings))
        groups = board.grouped_stays(db, ward or None, *limits, now - CONFIRMED_FOR)
        pages = max(-(-len(groups[group]) // PAGE_SIZE), 1) if group else 1
        page = min(page, pages)
        shown = _page(groups, group, page)
        stays = [pk for pks in shown.values() for pk in pks]
        hours = board.recent_hours(db, stays, TREND_HOURS)
        leading = {
            (alert["source"], alert["encounter"]): alert
            for alert in sorted(alerts.alerts_of(db, stays), key=_urgency)
            if alert["severity"]
        }
        lines, clocks = {}, latest_bundles(bundles_of_stays(db, stays))
        for pk, rows in hours.items():
            stay = summary_of(service, rows)
            trend = axis.risk(stay.times, stay.values, stay.threshold)
            alert, tracked = leading.get((stay.row.source, stay.row.encounter)), clocks.get(pk)
            if tracked and not alert and pk in shown.get("confirmed", ()):
                alert = alerts.find_alert(db, tracked.alert)
            runs = tracked and not tracked.silent and tracked.bundle.clock.runs(now)
            lines[pk] = Line(
                stay, trend, alert, care_bundle(tracked, now) if tracked and runs else None
            )
        patients = ((rows[0].source, rows[0].patient) for rows in hours.values())
        request.app.state.page_audit.record(caller, "view_board", patients)
        feed, wards = service.feed(db), board.wards(db)
    sections = [
        Section(name, len(groups[name]), [lines[pk] for pk in pks if pk in lines])
        for name, pks in shown.items()
    ]
    return render(
        request,
        "ward",
        caller,
        sections=sections,
        counts={name: len(pks) for name, pks in groups.items()},
        choice={"ward": ward, "group": group, "page": page, "pages": pages},
        wards=wards,
        stale_after_hours=STALE_AFTER_HOURS,
        feed=feed,
        alerting=service.site.alerts,
    )


def _urgency(alert: Alert) -> tuple[bool, bool, bool]:
    return alert["priority"] == HIGH, alert["state"] == "open", alert["state"] != "dismissed"


def _page(groups: dict[Group, list[int]], only: Group | None, page: int) -> dict[Group, list[int]]:
    """The first page shows the head of every group, so that no group can hide another."""
    if only:
        return {only: groups[only][(page - 1) * PAGE_SIZE : page * PAGE_SIZE]}
    room = max(PAGE_SIZE - len(groups["ranked"]), PREVIEW)
    sizes = {"comfort": PREVIEW, "unscored": room, "children": room, "dormant": 0}
    return {name: pks[: sizes.get(name, PAGE_SIZE)] for name, pks in groups.items() if pks}
