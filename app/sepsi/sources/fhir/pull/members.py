"""The patients and Encounters in a Group or a List."""

from msgspec import Raw

from sepsi.sources.fhir.reading.decoding import decode_part
from sepsi.sources.fhir.reading.references import url_name
from sepsi.sources.fhir.reading.wire import Element, Reference


class _Member(Element):
    entity: Reference | None = None  # Group
    inactive: bool | None = None
    item: Reference | None = None  # List
    deleted: bool | None = None


class _Roll(Element):
    resource_type: str
    member: tuple[Raw, ...] = ()
    entry: tuple[Raw, ...] = ()


def members(body: bytes) -> list[str] | None:
    """References such as `Patient/123`; None when the body is neither a Group nor a List."""
    roll = decode_part(body, _Roll)
    if roll is None or roll.resource_type not in ("Group", "List"):
        return None
    urls = [
        reference.reference or ""
        for raw in roll.member + roll.entry
        if (member := decode_part(bytes(raw), _Member))
        if (reference := member.entity or member.item) and not (member.inactive or member.deleted)
    ]
    return [
        f"{kind}/{name}"
        for url in urls
        for kind in ("Patient", "Encounter")
        if f"{kind}/" in url and (name := url_name(url, kind))
    ]
