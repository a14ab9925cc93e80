"""One patient's page."""

from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response

from sepsi.alerts import workflow
from sepsi.alerts.priority import REVIEW
from sepsi.api.board.browser import Visitor
from sepsi.api.board.charts import Axis
from sepsi.api.board.freshness import freshness
from sepsi.api.board.headlines import headline
from sepsi.api.board.pages import page_router, render, see
from sepsi.api.board.stay_summary import summaries
from sepsi.api.care_bundles import ASSESS_ONLY, care_bundle, latest_bundles
from sepsi.api.explanations import explain_stored
from sepsi.api.responses import Id, Serial, Source
from sepsi.clinical.record.measurements import HOUR, hour_of
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.errors import NotFoundError
from sepsi.store import board
from sepsi.store.alerting import alerts, answers
from sepsi.store.alerting.bundles import bundles_of_stays
from sepsi.store.record.roster import stay_with_siblings
from sepsi.store.record.timelines import stored_samples

router = page_router()

SPANS = {24: "24 hours", 72: "3 days", 168: "7 days", 720: "30 days"}
_SHORTEST_AXIS = 6 * HOUR
_EXPECTED_INPUTS = (*VITAL_SIGNS, "lactate", "wbc", "creatinine", "platelets", "bilirubin")


@router.get("/stays/{id:path}")
def link_from_outside(visitor: Visitor, id: Id, source: Source = None) -> Response:
    """For an EHR, which knows a stay by its Encounter's id."""
    with visitor.admit("reader") as caller:
        found = board.stays_named(caller.db, id, source)
    if len(found) != 1:
        raise NotFoundError("No single stored stay has this Encounter id and source.")
    return see(f"/chart/{found[0]}")


@router.get("/chart/{pk}")
def patient_page(
    request: Request,
    visitor: Visitor,
    pk: Serial,
    hours: Annotated[int, Query(ge=6, le=max(SPANS))] = 72,
) -> Response:
    service = visitor.service
    with visitor.admit("reader") as caller:
        db = caller.db
        rows = board.recent_hours(db, [pk], hours).get(pk)
        if not rows:
            raise NotFoundError("This stay is no longer stored.")
        feed, row = freshness(service, db), rows[-1]
        usual = request.app.state.usual_risks.by_ward(service, db)
        (summary,) = summaries(service, [row], feed, usual)
        request.app.state.page_audit.record(caller, "view_patient", [(row.source, row.patient)])
        stay = stay_with_siblings(db, pk)[0]
        end = hour_of(stay.end or int(service.settings.clock.now())) * HOUR
        start = min(max(end - hours * HOUR, stay.start - HOUR), end - _SHORTEST_AXIS)
        samples = stored_samples(db, row.source, pk, hour_of(start), hour_of(end))
        explained = {}
        if row.scored:
            scorer = service.registry.scorer(db)
            explained = explain_stored(db, scorer, row.source, pk, row.scored.hour)
        found = alerts.alerts_of(db, [pk], ended_too=True)
        changes = answers.changes_to(db, [alert["id"] for alert in found])
        tracked = latest_bundles(bundles_of_stays(db, [pk])).get(pk)
    axis, lead = Axis(start, end), summary.lead
    scored = [each.scored for each in rows if each.scored]
    times = np.array([each.hour * HOUR for each in scored], float)
    values = np.array([each.value(summary.view["lead"] or "") for each in scored], float)
    leading = [alert for alert in found if alert["severity"]]
    in_force = [alert for alert in leading if alert["state"] not in ("resolved", "retracted")]
    reasons = explained[lead.name].get("contributors") if lead and lead.name in explained else None
    return render(
        request,
        "patient",
        caller,
        stay=summary,
        details=stay,
        axis=axis,
        risk=axis.risk(times, values, summary.threshold),
        strips=axis.strips(samples),
        reasons=reasons,
        raised=[alert for alert in leading if alert["priority"] != REVIEW],
        labels=service.policy.labels,
        in_force=[
            (alert, headline(alert, changes, service.policy.labels), alerts.evidence_of(alert))
            for alert in in_force
        ],
        others=[alert for alert in found if alert not in in_force],
        changes=changes,
        bundle=tracked and care_bundle(tracked, service.settings.clock.now()),
        assess_only=ASSESS_ONLY,
        missing=[name for name in _EXPECTED_INPUTS if name not in summary.view.get("inputs", {})],
        workflow=workflow,
        spans=SPANS,
        hours=hours,
        feed=feed,
        alerting=service.site.alerts,
    )
