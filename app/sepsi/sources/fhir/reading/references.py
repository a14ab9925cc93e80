"""The many spellings of a FHIR reference, reduced to one name."""

from urllib.parse import unquote

from sepsi.sources.fhir.reading.text import REPLACEMENT
from sepsi.sources.fhir.reading.wire import Identifier, Reference

LONGEST_ID = 512  # far past FHIR's 64 characters, which Epic exceeds


def usable(name: str | None) -> str:
    """An id that is safe to store and show, or the empty string."""
    name = (name or "").strip()
    mended = REPLACEMENT in name  # two such ids may once have differed
    return name if len(name) <= LONGEST_ID and name.isprintable() and not mended else ""


def identifier_name(identifier: Identifier | None) -> str:
    if identifier is None or not identifier.value:
        return ""
    return usable(f"{identifier.system or ''}|{identifier.value}")


def url_name(url: str | None, resource_type: str) -> str:
    """The id in a relative, absolute, versioned or `urn:` reference to a type of resource."""
    url = (url or "").strip()
    kind, _, name = url.partition("/")
    if kind == resource_type and name and "/" not in name:
        return usable(name)
    if url.startswith("urn:"):
        return usable(url.rpartition(":")[2])
    if url.startswith(f"{resource_type}?identifier="):
        return usable(unquote(url.partition("=")[2]))
    *before, name = url.partition("/_history/")[0].split("/")
    return usable(name) if not before or before[-1] == resource_type else ""


def target(reference: Reference | None, resource_type: str) -> str:
    """An id, or `system|value` for a reference by identifier; empty for none or another type."""
    if reference is None:
        return ""
    if reference.reference:
        return url_name(reference.reference, resource_type)
    return identifier_name(reference.identifier)


def reference_to(resource_type: str, name: str) -> dict[str, object]:
    """The inverse of `target`."""
    system, by_identifier, value = name.partition("|")
    if not by_identifier:
        return {"reference": f"{resource_type}/{name}"}
    identifier = {"system": system, "value": value} if system else {"value": value}
    return {"type": resource_type, "identifier": identifier}
