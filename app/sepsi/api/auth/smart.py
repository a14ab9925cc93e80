"""SMART App Launch from an EHR: who launched, and with which patient."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sepsi.api.auth.code_flow import CodeFlow, Json, names
from sepsi.api.auth.tokens import ask_issuer
from sepsi.errors import ConfigurationError, ForbiddenError, IssuerError
from sepsi.runtime.privacy import read_secret
from sepsi.settings import Settings
from sepsi.settings.identity_provider import LaunchingEhr
from sepsi.sources.source import Source
from sepsi.store.access.sessions import Identity

LAUNCH_PATH = "/sign-in/launch"
# A patient's portal launches apps in the same way, for a Patient or a RelatedPerson.
_STAFF = re.compile(r"(.*/)?Practitioner(Role)?/[^/]+(/_history/[^/]+)?")


class Launched(NamedTuple):
    who: Identity
    patient: str
    encounter: str


class Launcher(CodeFlow):
    """The access token is never used or kept: Sepsi has its own copy of the chart."""

    returns_nonce = False  # SMART does not ask it of an EHR; `state` and PKCE bind the answer

    def __init__(self, name: str, ehr: LaunchingEhr, source: str, public_url: str) -> None:
        secret = read_secret(ehr.client_secret, ehr.client_secret_file)
        way_back = f"{public_url.rstrip('/')}{LAUNCH_PATH}/{name}"
        super().__init__(ehr.client_id, secret, way_back, f"launch openid {ehr.scopes}")
        self.name, self.source, self._role = name, source, ehr.role
        self.address = ehr.fhir_url.rstrip("/")

    def finish(self, secret: str, state: str, code: str) -> Launched:
        claims, answer = self._redeem(secret, state, code)
        if not _STAFF.fullmatch(str(claims.get("fhirUser") or claims.get("profile"))):
            raise ForbiddenError("The EHR did not name you as a member of its staff.")
        patient, encounter = answer.get("patient"), str(answer.get("encounter"))
        if not (isinstance(patient, str) and patient and (patient + encounter).isprintable()):
            raise ForbiddenError("The EHR named no patient. Open Sepsi from a patient's chart.")
        name, subject = names(claims, claims.get("name"), claims.get("preferred_username"))
        who = Identity(f"ehr:{name}", self._role, f"ehr:{self.name}/{subject}")
        return Launched(who, patient, encounter)

    def _document(self) -> Json:
        address = f"{self.address}/.well-known/smart-configuration"
        document = ask_issuer("GET", address, headers={"Accept": "application/json"})
        if not isinstance(document.get("issuer"), str):
            raise IssuerError("The EHR's SMART configuration names no issuer of ID tokens.")
        return document


def launchers(settings: Settings, sources: Mapping[str, Source]) -> dict[str, Launcher]:
    return {
        name: Launcher(name, ehr, _source(name, ehr, sources), str(settings.public_url))
        for name, ehr in settings.launches().items()
    }


def _source(launch: str, ehr: LaunchingEhr, sources: Mapping[str, Source]) -> str:
    """Never a guess: the same id can be another hospital's patient."""
    found = [
        name
        for name, each in sources.items()
        if name == ehr.source or (not ehr.source and each.address == ehr.fhir_url.rstrip("/"))
    ]
    if len(found) != 1:
        raise ConfigurationError(
            f"Set the source of the launch {launch!r} to the one that has this EHR's patient ids."
        )
    return found[0]
