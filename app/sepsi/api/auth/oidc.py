"""OpenID Connect: who a bearer token stands for, and the authorization code flow."""

import hmac
import time
from hashlib import sha256
from typing import Any, NamedTuple

from authlib.oauth2 import ClientAuth, OAuth2Client
from authlib.oauth2.client import DEFAULT_HEADERS
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from authlib.oidc.core import CodeIDToken
from authlib.oidc.discovery import OpenIDProviderMetadata, get_well_known_url
from joserfc.errors import JoseError, MissingClaimError

from sepsi.api.auth.tokens import (
    KEYS_USABLE,
    LEEWAY,
    REFETCH_PAUSE,
    PublishedKeys,
    ask_issuer,
    peek,
    verify,
)
from sepsi.errors import ForbiddenError, IssuerError, UnauthenticatedError
from sepsi.runtime.privacy import is_protected
from sepsi.settings.identity_provider import IdentityProvider
from sepsi.store.keys import ROLES
from sepsi.store.sessions import Identity

CALLBACK_PATH = "/sign-in/callback"
_BASIC = "client_secret_basic"
_LONGEST_NAME = 255


def derive(secret: str, purpose: str) -> str:
    """A value that only the holder of the secret can know, and that does not reveal it."""
    return hmac.new(secret.encode(), purpose.encode(), sha256).hexdigest()


def is_derived(value: str, secret: str, purpose: str) -> bool:
    return hmac.compare_digest(value.encode(), derive(secret, purpose).encode())


class _Discovery(NamedTuple):
    document: OpenIDProviderMetadata
    keys: PublishedKeys


class Provider:
    """Its methods may wait for the provider, so hold no database connection meanwhile.

    A sign-in's state, nonce and PKCE verifier all derive from one secret in the browser's cookie,
    so any replica can finish what another began.
    """

    def __init__(self, settings: IdentityProvider, secret: str | None, public_url: str) -> None:
        self.settings, self._client_secret = settings, secret
        self._redirect_url = public_url.rstrip("/") + CALLBACK_PATH
        self._found: _Discovery | None = None
        self._next_discovery = float("-inf")

    def bearer(self, token: str) -> Identity:
        if not self.settings.audience:
            raise UnauthenticatedError("Only keys are accepted: SEPSI_OIDC_AUDIENCE is not set.")
        return self._identity(self._verified(token, self.settings.audience))

    def sign_in_url(self, secret: str) -> str:
        url, _ = OAuth2Client(
            session=None,
            client_id=self.settings.client_id,
            scope=list(dict.fromkeys(["openid", *self.settings.scopes.split()])),
            redirect_uri=self._redirect_url,
            code_challenge_method="S256",
        ).create_authorization_url(
            _endpoint(self._discover().document, "authorization_endpoint"),
            state=derive(secret, "state"),
            nonce=derive(secret, "nonce"),
            code_verifier=derive(secret, "verifier"),
        )
        return url

    def finish_sign_in(self, secret: str, state: str, code: str) -> Identity:
        if not secret or not is_derived(state, secret, "state"):
            raise UnauthenticatedError("This sign-in has expired, or began in another browser.")
        if not code:
            raise UnauthenticatedError("The identity provider did not sign you in.")
        client = self.settings.client_id or ""
        claims = self._verified(self._id_token(code, derive(secret, "verifier")), client)
        # `azp` is optional. The other three decide nothing here, so a provider may bend them.
        checked = {"azp": client, "iat": 0} | claims | {"amr": None, "auth_time": None}
        expected = {"client_id": client, "nonce": derive(secret, "nonce")}
        try:
            CodeIDToken(checked, {}, params=expected).validate(leeway=LEEWAY)
        except MissingClaimError as error:
            raise UnauthenticatedError(f"The ID token lacks the claim {error.claim}.") from None
        except JoseError:
            raise UnauthenticatedError("The identity provider answered another sign-in.") from None
        return self._identity(claims)

    def _id_token(self, code: str, verifier: str) -> str:
        """Authlib writes the request, and it is sent like every other request to an issuer."""
        document = self._discover().document
        offered = document.token_endpoint_auth_methods_supported or [_BASIC]
        method = _BASIC if _BASIC in offered else "client_secret_post"
        url, headers, form = ClientAuth(
            self.settings.client_id, self._client_secret, method if self._client_secret else "none"
        ).prepare(
            "POST",
            _endpoint(document, "token_endpoint"),
            dict(DEFAULT_HEADERS),
            prepare_token_request(
                "authorization_code",
                redirect_uri=self._redirect_url,
                code=code,
                code_verifier=verifier,
            ),
        )
        return str(ask_issuer("POST", url, headers=headers, content=form).get("id_token"))

    def _verified(self, token: str, audience: str) -> dict[str, Any]:
        peek(token)  # what is no JWT is refused even while the provider is down
        document, keys = self._discover()
        return verify(token, keys, document["issuer"], [audience])

    def _identity(self, claims: dict[str, Any]) -> Identity:
        held = _claim(claims, self.settings.roles_claim)
        if isinstance(held, str):
            held = [held, *held.split()]
        granted = [
            role
            for role in ROLES[ROLES.index("reader") :]
            for name in getattr(self.settings, f"{role}_roles").split(",")
            if name.strip() and isinstance(held, list | dict) and name.strip() in held
        ]
        subject, name = claims.get("sub"), _claim(claims, self.settings.name_claim)
        if not _is_name(subject):
            raise UnauthenticatedError("The token names no subject.")
        if not granted:
            raise ForbiddenError("Your account has no role in Sepsi. Ask your administrator.")
        shown = name if _is_name(name) else subject
        return Identity(f"oidc:{shown}", granted[-1], f"oidc:{subject}")

    def _discover(self) -> _Discovery:
        if time.monotonic() >= self._next_discovery:
            try:
                self._found = self._fetch()
                self._next_discovery = time.monotonic() + KEYS_USABLE
            except IssuerError:
                self._next_discovery = time.monotonic() + REFETCH_PAUSE
                if self._found is None:
                    raise
        if self._found is None:
            raise IssuerError("The identity provider could not be used a moment ago. Try again.")
        return self._found

    def _fetch(self) -> _Discovery:
        issuer = self.settings.issuer.rstrip("/")
        document = OpenIDProviderMetadata(
            ask_issuer("GET", get_well_known_url(issuer, external=True))
        )
        if document.get("issuer") not in (issuer, f"{issuer}/"):
            raise IssuerError("The identity provider's issuer is not SEPSI_OIDC_ISSUER.")
        address = _endpoint(document, "jwks_uri")
        if self._found and self._found.document["jwks_uri"] == address:
            return _Discovery(document, self._found.keys)
        return _Discovery(document, PublishedKeys(address))


def _endpoint(document: OpenIDProviderMetadata, name: str) -> str:
    address = str(document.get(name))
    if not is_protected(address):
        raise IssuerError(f"The identity provider publishes no https:// address as {name}.")
    return address


def _claim(claims: Any, path: str) -> Any:
    """A claim's own name may hold dots, as when it is a URL."""
    if not isinstance(claims, dict):
        return None
    first, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(first), rest)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME and value.isprintable()
