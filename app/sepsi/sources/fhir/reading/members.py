"""Observations contained in a panel or a report, which arrive in no other way."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.wire import DiagnosticReport, Observation, Reference

_TIMES = ("effective_date_time", "effective_instant", "effective_period", "effective_timing")
_NULL = Observation().subject


def as_panel(report: DiagnosticReport, name: str) -> Observation:
    specimens = report.specimen or ()
    return Observation(
        id=name,
        meta=report.meta,
        # A report is registered while some of its results are awaited.
        status=None if report.status == "registered" else report.status,
        code=Raw(encode(report.code)),
        subject=Raw(encode(report.subject)),
        encounter=Raw(encode(report.encounter)),
        effective_date_time=report.effective_date_time,
        effective_period=report.effective_period,
        issued=report.issued,
        specimen=specimens[0] if len(specimens) == 1 else None,
        has_member=(Reference(),),
        contained=report.contained,
    )


def members_of(panel: Observation) -> Iterator[Observation]:
    """Each takes from the panel whatever it does not say of itself."""
    resources = panel.contained or ()
    specimens = tuple(each for each in resources if each.get("resourceType") == "Specimen")
    for number, resource in enumerate(resources):
        if resource.get("resourceType") != "Observation":
            continue
        member = decode_part(encode(resource), Observation)
        if member is None:
            yield Observation(id=f"{panel.id}#{number}")  # so that it is counted
        elif not member.has_member or member.component:  # an inner panel's are all here too
            name = f"{panel.id}#{member.id or number}"
            own = {"id": name, "meta": panel.meta, "contained": specimens, "has_member": None}
            yield replace(member, **_inherited(member, panel), **own)


def _inherited(member: Observation, panel: Observation) -> dict[str, Any]:
    names = ["subject", "encounter", "issued", "specimen", "focus", "body_site", "method"]
    if not any(getattr(member, name) for name in _TIMES):
        names += _TIMES
    lacking = (name for name in names if not (own := getattr(member, name)) or own == _NULL)
    return {name: getattr(panel, name) for name in lacking}
