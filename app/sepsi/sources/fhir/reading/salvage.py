"""A fault in one field of an Encounter or a Patient must not take a patient off the board."""

from contextlib import suppress

import msgspec
from msgspec import Raw

from sepsi.sources.fhir.reading import wire

_KINDS: dict[str, type[wire.Encounter | wire.Patient]] = {
    "Encounter": wire.Encounter,
    "Patient": wire.Patient,
}


def salvaged(data: bytes | Raw, resource_type: object) -> wire.Encounter | wire.Patient | None:
    """The resource without the fields that are of the wrong type. `data` is a JSON object."""
    kind = _KINDS.get(resource_type) if isinstance(resource_type, str) else None
    if kind is None:
        return None
    fields, sound = msgspec.json.decode(data, type=dict[str, Raw]), {}
    for name in fields.keys() & kind.__struct_encode_fields__:
        with suppress(msgspec.ValidationError):
            msgspec.json.decode(msgspec.json.encode({name: fields[name]}), type=kind, strict=False)
            sound[name] = fields[name]
    return msgspec.json.decode(msgspec.json.encode(sound), type=kind, strict=False)
