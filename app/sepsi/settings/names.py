"""Finds the `SEPSI_` variables that are no setting."""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from difflib import SequenceMatcher
from typing import NamedTuple, get_args

from pydantic import BaseModel

from sepsi.settings import Settings

_PREFIX = "SEPSI_"
_NEAR = 0.8  # the share of letters in common, from which a name is taken as misspelt
# Kubernetes sets these for each Service, such as one named sepsi or sepsi-fhir.
_SERVICE_LINK = re.compile(
    r"SEPSI_(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)"
)


class Unknown(NamedTuple):
    name: str
    nearest: str
    misspelt: bool


def drop_service_links(environment: MutableMapping[str, str]) -> None:
    """One of them is SEPSI_PORT=tcp://10.0.0.1:80, which would otherwise stop the start."""
    for name, value in list(environment.items()):
        is_port = re.fullmatch(r"SEPSI_(\w+_)?PORT", name) and re.match("(tcp|udp|sctp)://", value)
        if is_port or _SERVICE_LINK.fullmatch(name):
            del environment[name]


def unknown_variables(
    environment: Mapping[str, str], source_groups: Mapping[str, type[BaseModel]]
) -> list[Unknown]:
    """An empty variable counts as unset."""
    groups = {**dict(own_groups()), **source_groups}
    known = {name.upper() for name in Settings.model_fields} - {"SOURCE_GROUPS"}
    known |= {f"{g}_{key}".upper() for g, kind in groups.items() for key in kind.model_fields}
    offered = sorted(known - {"CLOCK", *map(str.upper, groups)})
    found = []
    for variable, value in sorted(environment.items()):
        # SEPSIS_ is the commonest slip, but also what any neighbouring program may use.
        prefix, _, name = variable.upper().partition("_")
        ours = f"{prefix}_" == _PREFIX
        if not value or name.startswith("TEST_") or (name in known if ours else prefix != "SEPSIS"):
            continue
        likeness, nearest = max((_likeness(name, each), each) for each in offered)
        if ours or likeness == 1:
            found.append(Unknown(variable, _PREFIX + nearest, ours and likeness >= _NEAR))
    return found


def own_groups() -> Iterator[tuple[str, type[BaseModel]]]:
    for name, field in Settings.model_fields.items():
        for kind in get_args(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield name, kind


def _likeness(name: str, other: str) -> float:
    """Swapped letters or words cost a short name too much otherwise."""
    ratio = SequenceMatcher(None, name, other).ratio()
    return max(ratio, _NEAR + ratio / 10) if sorted(name) == sorted(other) else ratio
