"""The list of patients."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from sepsi.alerts.priority import HIGH
from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis, Plot
from sepsi.api.board.freshness import Freshness, freshness
from sepsi.api.board.headlines import Headline, headline
from sepsi.api.board.pages import page_router, render
from sepsi.api.board.stay_summary import StaySummary, summaries
from sepsi.api.care_bundles import CareBundle, care_bundle, latest_bundles
from sepsi.api.responses import PRINTABLE
from sepsi.api.service import Service
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.monitor.health import overdue_before
from sepsi.store import board, wards
from sepsi.store.alerting import alerts, answers
from sepsi.store.alerting.bundles import bundles_of_stays
from sepsi.store.board import Group
from sepsi.store.database import Connection
from sepsi.views.alerts import Alert

router = page_router()

PAGE_SIZE = 50
PREVIEW = 4
TREND_HOURS = 24
CONFIRMED_FOR = 72 * HOUR  # from its clock's start, once a confirmed patient's triggers clear


@dataclass(frozen=True)
class Line:
    stay: StaySummary
    alert: Alert | None  # the policy's
    headline: Headline | None
    bundle: CareBundle | None  # if its clock runs
    trend: Plot | None  # of the risk, which a line with an alert leaves out


@router.get("/")
def ward_board(
    request: Request,
    visitor: Visitor,
    ward: Annotated[str, Query(max_length=1000, pattern=PRINTABLE)] = "",
    group: Group | None = None,
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    sound: Literal["on"] | None = None,
    names: Literal["hide"] | None = None,
) -> Response:
    service = visitor.service
    now = int(service.settings.clock.now())
    with visitor.admit("reader") as caller:
        db, limits = caller.db, (service.stale_before(), overdue_before(service.settings))
        occupied, calls, feed = wards.occupied_wards(db), wards.calls(db), freshness(service, db)
        known = ward if ward in ("", *occupied) else wards.known_ward(db, ward.strip())
        ward = known or ward
        groups = board.grouped_stays(db, ward or None, *limits, now - CONFIRMED_FOR)
        pages = max(-(-len(groups[group]) // PAGE_SIZE), 1) if group else 1
        page = min(page, pages)
        shown = _page(groups, group, page)
        usual = request.app.state.usual_risks.by_ward(service, db)
        lines = _lines(service, db, shown, feed, usual, now)
        patients = ((line.stay.row.source, line.stay.row.patient) for line in lines.values())
        request.app.state.page_audit.record(caller, "view_board", patients)
    return render(
        request,
        "ward",
        caller,
        code=404 if known is None else 200,
        sections={name: [lines[pk] for pk in pks if pk in lines] for name, pks in shown.items()},
        counts={name: len(pks) for name, pks in groups.items()},
        choice={"ward": ward, "group": group, "sound": sound, "names": names},
        paging={"page": page, "pages": pages},
        wards=occupied,
        known=known is not None,
        calls_by_ward=Counter(call.ward for call in calls),
        chimes=_chimes([call for call in calls if ward in ("", call.ward)]) if sound else "",
        feed=feed,
        alerting=service.site.alerts,
    )


def _lines(
    service: Service,
    db: Connection,
    shown: dict[Group, list[int]],
    feed: Freshness,
    usual: dict[str, float],
    now: int,
) -> dict[int, Line]:
    stays = [pk for pks in shown.values() for pk in pks]
    latest = [rows[-1] for rows in board.recent_hours(db, stays, 0).values()]
    clocks = latest_bundles(bundles_of_stays(db, stays))
    by_encounter = {
        (alert["source"], alert["encounter"]): alert
        for alert in sorted(alerts.alerts_of(db, stays), key=_urgency)
        if alert["severity"]
    }
    leading = {row.pk: by_encounter.get((row.source, row.encounter)) for row in latest}
    for pk in shown.get("confirmed", ()):
        if pk in clocks and not leading.get(pk):
            leading[pk] = alerts.find_alert(db, clocks[pk].alert)
    changes = answers.changes_to(db, [alert["id"] for alert in leading.values() if alert])
    calm = [row.pk for row in latest if _is_calm(leading[row.pk])]
    first = hour_of(now) - TREND_HOURS
    risks = board.risks_since(db, calm, first)
    axis, lines = Axis(first * HOUR, hour_of(now) * HOUR), {}
    for stay in summaries(service, latest, feed, usual):
        pk = stay.row.pk
        alert, tracked, trend = leading[pk], clocks.get(pk), None
        runs = tracked and not tracked.silent and tracked.bundle.clock.runs(now)
        if pk in risks:
            trend = axis.trend([hour * HOUR for hour in risks[pk][0]], risks[pk][1], stay.threshold)
        lines[pk] = Line(
            stay,
            alert,
            headline(alert, changes, service.policy.labels)
            if alert and not _is_calm(alert)
            else None,
            care_bundle(tracked, now) if tracked and runs else None,
            trend,
        )
    return lines


def _is_calm(alert: Alert | None) -> bool:
    return alert is None or (alert["state"] == "dismissed" and not alert["comfort_care"])


def _chimes(calls: list[wards.Call]) -> str:
    """A word for each time that an alert asked for someone. The page sounds for a new word."""
    return " ".join(
        f"{call.alert}.{call.opened_at}{suffix}"
        for call in calls
        for suffix, holds in (("", True), ("s", call.shock), ("e", call.escalated))
        if holds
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
