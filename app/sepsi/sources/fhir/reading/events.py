"""Orders, procedures, specimens, reports and observations in words, as events."""

from datetime import tzinfo
from functools import lru_cache

import msgspec

from sepsi.clinical.record.facts import Event, EventKind, EventStatus, Term
from sepsi.clinical.record.measurements import key_of
from sepsi.sources.fhir.reading import times, wire
from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.references import target, url_name, usable
from sepsi.sources.fhir.reading.values import printable, raw_term, term_of

_STATUSES: dict[str, EventStatus] = {
    **dict.fromkeys(("active", "in-progress", "preliminary", "partial"), "active"),
    **dict.fromkeys(("stopped", "on-hold", "revoked"), "stopped"),
    **dict.fromkeys(("draft", "intended", "preparation", "registered"), "planned"),
    **dict.fromkeys(("not-done", "not-taken"), "not_given"),
    **dict.fromkeys(("entered-in-error", "cancelled"), "withdrawn"),
}
_NOT_YET_ORDERED = ("proposal", "plan", "option")

Happening = wire.ServiceRequest | wire.Procedure | wire.DiagnosticReport | wire.Specimen


@lru_cache(maxsize=256)
def event_status(
    status: str | None, intent: str | None = None, banned: bool | None = None
) -> EventStatus:
    found = _STATUSES.get((status or "").strip().lower(), "done")
    if found != "withdrawn" and (banned or intent in _NOT_YET_ORDERED):
        return "not_given" if banned else "planned"
    return found


def event_id(resource: wire.Resource | wire.Observation, url: str | None = None) -> str:
    """Without an id, only an exact copy counts as the same resource."""
    kind = type(resource).__name__
    name = usable(resource.id) or url_name(url, kind)
    return f"{kind}/{name or key_of(msgspec.json.encode(resource).decode(errors='replace'))}"


def bounds(
    moment: str | None, period: wire.Period | None, zone: tzinfo
) -> tuple[int | None, int | None]:
    if period is None:
        return times.happened(moment, zone), None
    start = times.happened(moment or period.start, zone)
    return start, times.happened(period.end, zone, after=start)


def to_event(resource: Happening, name: str, zone: tzinfo) -> Event:
    if isinstance(resource, wire.Specimen):
        return _specimen(resource, name, zone)
    kind: EventKind
    status, recorded, result, specimen = event_status(resource.status), None, Term(), None
    match resource:
        case wire.ServiceRequest():
            kind, recorded = "order", resource.authored_on
            when = bounds(resource.occurrence_date_time, resource.occurrence_period, zone)
            status = event_status(resource.status, resource.intent, resource.do_not_perform)
            result = Term.join(map(term_of, resource.order_detail or ()))
        case wire.Procedure():
            kind = "procedure"
            when = bounds(resource.performed_date_time, resource.performed_period, zone)
        case wire.DiagnosticReport():
            kind, recorded = "culture", resource.issued
            when = bounds(resource.effective_date_time, resource.effective_period, zone)
            result = Term.join(map(term_of, resource.conclusion_code or ()))
            result += _worded(resource.conclusion)
            specimen = next(iter(resource.specimen or ()), None)
    return Event(
        name,
        target(resource.subject, "Patient"),
        kind,
        term_of(resource.code),
        *when,
        encounter=target(resource.encounter, "Encounter"),
        recorded=times.latest(recorded, zone),
        status=status,
        result=result,
        based_on=event_reference(specimen, "Specimen"),
    )


def observed_event(observation: wire.Observation, kind: EventKind, zone: tzinfo) -> Event:
    result = term_of(observation.value_codeable_concept) + _worded(observation.value_string)
    if observation.value_boolean is not None:
        result += _worded(str(observation.value_boolean).lower())
    if limits := observation.value_range:
        low, high = (limits.get(end) for end in ("low", "high"))
        if isinstance(low, dict) and isinstance(high, dict):
            result += _worded(f"{low.get('value')}-{high.get('value')}".replace(".0-", "-"))
    moment = observation.effective_date_time or observation.effective_instant
    return Event(
        event_id(observation),
        target(decode_part(bytes(observation.subject), wire.Reference), "Patient"),
        kind,
        raw_term(bytes(observation.code)),
        *bounds(moment, observation.effective_period, zone),
        encounter=target(decode_part(bytes(observation.encounter), wire.Reference), "Encounter"),
        recorded=times.latest(observation.issued, zone),
        status=event_status(observation.status),
        result=result,
        based_on=event_reference(observation.specimen, "Specimen"),
    )


def event_reference(reference: wire.Reference | None, kind: str) -> str:
    name = target(reference, kind)
    return f"{kind}/{name}" if name and name[0] != "#" else ""


def _specimen(specimen: wire.Specimen, name: str, zone: tzinfo) -> Event:
    taken = decode_part(bytes(specimen.collection), wire.Collection) or wire.Collection()
    received = specimen.received_time
    return Event(
        name,
        target(decode_part(bytes(specimen.subject), wire.Reference), "Patient"),
        "specimen",
        term_of(specimen.type),
        *bounds(taken.collected_date_time, taken.collected_period, zone),
        recorded=times.latest(received, zone) if isinstance(received, str) else None,
        status=event_status(str(specimen.status)),
    )


def _worded(text: str | None) -> Term:
    return Term(words=(printable(text),) if text else ())
