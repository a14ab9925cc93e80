"""Refuses a query that a route would partly ignore: a misspelt filter must not list everyone."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args, get_origin

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant

from sepsi.errors import InputError

_CACHE_BUSTER = "_"
# FHIR clients add these by themselves, and none selects patients. Every match is in one Bundle.
_FHIR_GENERAL = ("_count", "_format", "_pretty")
_known: dict[str, dict[str, bool]] = {}  # by route: each name, and whether it takes a list


async def _check(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    route, given = request.scope["route"], request.query_params
    if (known := _known.get(route.name + route.path)) is None:
        general = dict.fromkeys(_FHIR_GENERAL if route.path.startswith("/fhir/") else (), True)
        known = _known[route.name + route.path] = dict(_declared(route.dependant)) | general
    for name in given.keys() - {_CACHE_BUSTER}:
        if name not in known:
            raise InputError(_unknown(name, given[name], list(known)))
        if not known[name] and len(set(given.getlist(name))) > 1:
            raise InputError(f"query.{name}: Give it once.")


def _declared(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    for parameter in dependant.query_params:
        kind = parameter.field_info.annotation
        yield parameter.alias, list in map(get_origin, (kind, *get_args(kind)))
    for each in dependant.dependencies:
        yield from _declared(each)


def _unknown(name: str, value: str, known: list[str]) -> str:
    """It is repeated only if it looks like a parameter's name, and so not like a patient's id."""
    place = f"query.{name}" if value and re.fullmatch(r"[A-Za-z_.:-]{1,40}", name) else "query"
    near = get_close_matches(name[:40].lower(), known, 1)
    hint = f" Did you mean {near[0]}?" if near else ""
    return f"{place}: Unknown parameter.{hint} This route takes {', '.join(known) or 'none'}."


KNOWN_PARAMETERS = [Depends(_check)]
