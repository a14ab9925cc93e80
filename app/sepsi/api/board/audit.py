"""The administrator's page of the audit trail."""

from typing import Annotated

from fastapi import Query, Request, Response

from sepsi.api.board.browser import Visitor
from sepsi.api.board.pages import page_router, render
from sepsi.errors import NotFoundError
from sepsi.store.access import audit
from sepsi.store.access.patient_search import audit_names, find_patients

router = page_router()

PAGE_SIZE = 100
_NEWEST = 10**18

Typed = Annotated[str, Query(max_length=300, pattern=r"^[^\x00]*$")]


@router.get("/audit")
def audit_page(
    request: Request,
    visitor: Visitor,
    patient: Typed = "",
    actor: Typed = "",
    before: Annotated[int, Query(ge=1, le=_NEWEST)] = _NEWEST,
) -> Response:
    patient, actor = patient.strip(), actor.strip()
    with visitor.admit("admin") as caller:
        try:
            found = find_patients(caller.db, patient) if patient else []
            names, refusal = audit_names(found) or None, None
            entries = audit.read_audit(caller.db, before, actor, names, PAGE_SIZE + 1, True)
            if actor and not entries:
                audit.check_actor(caller.db, actor)
        except NotFoundError as error:
            found, names, refusal, entries = [], None, str(error), []
        # The page shows the name of each patient whom it found.
        caller.audit("read_audit", ((each.source, id) for each in found for id in each.ids))
    return render(
        request,
        "audit",
        caller,
        404 if refusal else 200,
        patient=patient,
        actor=actor,
        found=found,
        names=names,
        refusal=refusal,
        entries=entries[:PAGE_SIZE],
        older=entries[PAGE_SIZE - 1].id if entries[PAGE_SIZE:] else None,
        days=visitor.service.settings.audit_retention_days,
    )
