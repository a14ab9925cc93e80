"""Whom a Subscription's notification is about. It is only a hint: its content is never stored."""

import msgspec

from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.references import target
from sepsi.sources.fhir.reading.wire import Reference

_MEASURED = ("Observation", "MedicationAdministration")
_ENVELOPES = ("SubscriptionStatus", "Parameters")  # lead the Bundle of a topic-based Subscription


class _Resource(msgspec.Struct, rename="camel"):
    resource_type: str
    subject: Reference | None = None
    entry: "list[_Entry]" = []


class _Entry(msgspec.Struct):
    resource: _Resource | None = None


def measured_patients(body: bytes) -> set[str]:
    """Those with new measurements. Empty unless the notification holds nothing else."""
    if (outer := decode_part(body, _Resource)) is None:
        return set()
    resources = [each.resource for each in outer.entry] or [outer]
    patients = {
        target(each.subject, "Patient") if each and each.resource_type in _MEASURED else ""
        for each in resources
        if not (each and each.resource_type in _ENVELOPES)
    }
    return set() if "" in patients else patients
