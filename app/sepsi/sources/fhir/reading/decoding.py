"""Bytes to typed resources. One bad resource costs only itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, Literal, TypeVar, cast, get_args

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from sepsi.errors import InputError
from sepsi.runtime.parallel import batches
from sepsi.sources.fhir.reading import wire
from sepsi.sources.fhir.reading.salvage import salvaged
from sepsi.sources.fhir.reading.text import has_nul, mended

K = TypeVar("K")
V = TypeVar("V")

# msgspec reports bad UTF-8 as a ValueError and runaway nesting as a RecursionError.
UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
_LARGE, _PAGE = 2**21, 500  # bytes of a Bundle that is read in pages, and entries in each
DEEPEST_BUNDLE = 4  # Bundles within Bundles, as in a batch of searches


class Entry(wire.Element):
    resource: wire.Known | None = None
    full_url: str | None = None


class _Bundle(wire.Element):
    resource_type: Literal["Bundle"]  # required, which a tag outside a union is not
    entry: list[Entry] = []  # noqa: RUF012 - msgspec copies it


class _Outline(wire.Element):
    resource_type: Literal["Bundle"]
    entry: list[Raw]


class _RawEntry(wire.Element):
    resource: Raw = Raw()
    full_url: Any = None


class _Envelope(wire.Element):
    resource_type: Any = None


class _RawBundle(wire.Element):
    entry: list[Raw] | None = None


_KNOWN_NAMES = {kind.__name__.lower() for kind in get_args(wire.Known)} | {"bundle"}
_bundle = Decoder(_Bundle, strict=False)
_resource: Decoder[wire.Known] = Decoder(wire.Known, strict=False)
_envelope, _raw_bundle, _raw_entry = Decoder(_Envelope), Decoder(_RawBundle), Decoder(_RawEntry)


class Memo(dict[K, V], Generic[K, V]):
    """A cache whose hits cost one dictionary look-up."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        value = self[key] = self._compute(key)
        return value


def pages_of(data: bytes) -> Iterable[bytes]:
    """A large Bundle as small ones, whose resources stay in the processor's cache once decoded."""
    if len(data) > _LARGE:
        with suppress(*UNREADABLE):
            pages = batches(msgspec.json.decode(data, type=_Outline).entry, _PAGE)
            return (msgspec.json.encode(_Outline("Bundle", page)) for page in pages)
    return [data]


def decode_json(data: bytes, rejected: Counter[str]) -> list[Entry]:
    """The resources in a Bundle, in a JSON array, or the single one given."""
    if not has_nul(data):
        with suppress(*UNREADABLE):
            return _bundle.decode(data).entry
    data = mended(data)  # not a Bundle of sound, known resources: take it apart entry by entry
    try:
        if data.lstrip()[:1] == b"[":
            parts = msgspec.json.decode(data, type=list[Raw])
            return [entry for part in parts for entry in _entries(part, None, rejected)]
        if not isinstance(_envelope.decode(data).resource_type, str):
            raise InputError("not FHIR: it has no resourceType")
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except msgspec.ValidationError:
        raise InputError("not FHIR: expected a JSON object") from None
    except msgspec.DecodeError as error:
        raise InputError(f"not UTF-8 JSON ({error})") from None
    except ValueError:
        raise InputError("not UTF-8 JSON") from None
    return list(_entries(data, None, rejected))


def decode_lines(lines: list[bytes], rejected: Counter[str]) -> list[Entry]:
    """The resources in lines of NDJSON."""
    if not has_nul(block := b"".join(lines)):
        with suppress(*UNREADABLE):
            return list(map(Entry, _resource.decode_lines(block)))
    return [entry for line in lines if line.strip() for entry in _line_entries(line, rejected)]


def _line_entries(line: bytes, rejected: Counter[str]) -> Iterable[Entry]:
    if not has_nul(line):
        with suppress(*UNREADABLE):
            return [Entry(_resource.decode(line))]
    return _entries(mended(line), None, rejected)


def decode_mending(data: bytes, kind: type[V]) -> V:
    """Raises one of `UNREADABLE` only for a fault in the JSON's structure."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError:
        raise
    except UNREADABLE:
        return msgspec.json.decode(mended(data), type=kind, strict=False)


def as_bytes(fields: list[Raw]) -> list[bytes]:
    """Several times as fast as `bytes` on each. JSON cannot hold the separator."""
    return b"\0".join(cast(list[bytes], fields)).split(b"\0") if fields else []


def decode_part(data: bytes, kind: type[V]) -> V | None:
    """A field that was kept as raw text; None when it is absent or malformed."""
    try:
        return decode_mending(bytes(data), kind)
    except UNREADABLE:
        return None


def contained(resources: tuple[dict[str, Any], ...] | None, name: str, kind: type[V]) -> V | None:
    """The contained resource that a reference such as `#mix` names."""
    for resource in resources or ():
        if f"#{resource.get('id')}" == name:
            return decode_part(msgspec.json.encode(resource), kind)
    return None


def _is_another_type(kind: Any) -> bool:
    """A type that Sepsi has no use for, as opposed to a damaged resource of one that it reads."""
    named = isinstance(kind, str) and kind.isascii() and kind.isalpha()
    return named and kind.lower() not in _KNOWN_NAMES


def _entries(
    data: bytes | Raw, url: Any, rejected: Counter[str], depth: int = 0
) -> Iterator[Entry]:
    try:
        yield Entry(_resource.decode(data), url if isinstance(url, str) else None)
        return
    except UNREADABLE:
        pass
    try:
        kind = _envelope.decode(data).resource_type
        if kind == "Bundle" and depth < DEEPEST_BUNDLE:
            for raw in _raw_bundle.decode(data).entry or ():
                entry = decode_part(bytes(raw), _RawEntry)
                if entry is None:
                    rejected["malformed_resource"] += 1
                elif len(entry.resource):
                    yield from _entries(entry.resource, entry.full_url, rejected, depth + 1)
        elif resource := salvaged(data, kind):
            rejected["unreadable_field"] += 1
            yield Entry(resource, url if isinstance(url, str) else None)
        else:
            rejected["unread_type" if _is_another_type(kind) else "malformed_resource"] += 1
    except UNREADABLE:
        rejected["malformed_resource"] += 1
