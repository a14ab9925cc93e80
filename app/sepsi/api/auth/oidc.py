"""OpenID Connect: who a bearer token or a sign-in stands for."""

import re
from typing import Any

from authlib.oidc.discovery import get_well_known_url

from sepsi.api.auth.code_flow import CodeFlow, Json, names
from sepsi.api.auth.tokens import ask_issuer, peek, verify
from sepsi.errors import ForbiddenError, IssuerError, UnauthenticatedError
from sepsi.settings.identity_provider import IdentityProvider
from sepsi.store.access.keys import ROLES
from sepsi.store.access.sessions import Identity

CALLBACK_PATH = "/sign-in/callback"
# Each of Microsoft's clouds, and the issuer of its v1.0 tokens
ENTRA_V1 = {
    "https://login.microsoftonline.com": "https://sts.windows.net",
    "https://login.microsoftonline.us": "https://sts.windows.net",
    "https://login.partner.microsoftonline.cn": "https://sts.chinacloudapi.cn",
}
_TENANT = re.compile(r"(.+)/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:/v2\.0)?")


class Provider(CodeFlow):
    def __init__(self, settings: IdentityProvider, secret: str | None, public_url: str) -> None:
        way_back = public_url.rstrip("/") + CALLBACK_PATH
        super().__init__(settings.client_id or "", secret, way_back, f"openid {settings.scopes}")
        self.settings, self._issuer = settings, settings.issuer.rstrip("/")
        self._v1_issuers = []
        # Entra signs a tenant's tokens of both versions with the same keys.
        if (tenant := _TENANT.fullmatch(self._issuer)) and tenant[1] in ENTRA_V1:
            self._v1_issuers.append(f"{ENTRA_V1[tenant[1]]}/{tenant[2]}/")

    def bearer(self, token: str) -> Identity:
        if not self.settings.audience:
            raise UnauthenticatedError("Only keys are accepted: SEPSI_OIDC_AUDIENCE is not set.")
        named = peek(token)[1].get("iss")  # what is no JWT is refused even while it is down
        document, keys = self._discover()
        issuer = str(named) if named in self._v1_issuers else document["issuer"]
        return self._identity(verify(token, keys, issuer, [self.settings.audience]))

    def finish_sign_in(self, secret: str, state: str, code: str) -> Identity:
        return self._identity(self._redeem(secret, state, code)[0])

    def _document(self) -> Json:
        document = ask_issuer("GET", get_well_known_url(self._issuer, external=True))
        if document.get("issuer") not in (self._issuer, f"{self._issuer}/", *self._v1_issuers):
            raise IssuerError("The identity provider's issuer is not SEPSI_OIDC_ISSUER.")
        return document

    def _identity(self, claims: Json) -> Identity:
        held = _claim(claims, self.settings.roles_claim)
        if isinstance(held, str):
            held = [held, *held.split()]
        granted = [
            role
            for role in ROLES[ROLES.index("reader") :]
            for name in getattr(self.settings, f"{role}_roles").split(",")
            if name.strip() and isinstance(held, list | dict) and name.strip() in held
        ]
        v1_name = claims.get("upn") if claims.get("ver") == "1.0" else None
        name, subject = names(claims, _claim(claims, self.settings.name_claim), v1_name)
        if not granted:
            raise ForbiddenError("Your account has no role in Sepsi. Ask your administrator.")
        return Identity(f"oidc:{name}", granted[-1], f"oidc:{subject}")


def _claim(claims: Any, path: str) -> Any:
    """A claim's own name may hold dots, as when it is a URL."""
    if not isinstance(claims, dict):
        return None
    first, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(first), rest)
