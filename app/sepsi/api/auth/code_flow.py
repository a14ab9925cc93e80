"""The authorization code flow, as OpenID Connect and a SMART launch share it."""

import hmac
import time
from abc import ABC, abstractmethod
from hashlib import sha256
from typing import Any, NamedTuple

from authlib.oauth2 import ClientAuth, OAuth2Client
from authlib.oauth2.client import DEFAULT_HEADERS
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError, MissingClaimError

from sepsi.api.auth.tokens import (
    KEYS_USABLE,
    LEEWAY,
    REFETCH_PAUSE,
    PublishedKeys,
    ask_issuer,
    verify,
)
from sepsi.errors import IssuerError, UnauthenticatedError
from sepsi.runtime.privacy import is_protected

Json = dict[str, Any]

_BASIC = "client_secret_basic"
_LONGEST_NAME = 255


def derive(secret: str, purpose: str) -> str:
    """A value that only the holder of the secret can know, and that does not reveal it."""
    return hmac.new(secret.encode(), purpose.encode(), sha256).hexdigest()


def is_derived(value: str, secret: str, purpose: str) -> bool:
    return hmac.compare_digest(value.encode(), derive(secret, purpose).encode())


class _Discovery(NamedTuple):
    document: Json
    keys: PublishedKeys


class CodeFlow(ABC):
    """Its methods may wait for the provider, so hold no database connection meanwhile.

    A sign-in's state, nonce and PKCE verifier all derive from one secret in the browser's cookie,
    so any replica can finish what another began.
    """

    returns_nonce = True

    def __init__(self, client: str, secret: str | None, redirect_url: str, scopes: str) -> None:
        self._client, self._client_secret, self._redirect_url = client, secret, redirect_url
        self._scopes = list(dict.fromkeys(scopes.split()))
        self._found: _Discovery | None = None
        self._next_discovery = float("-inf")

    @abstractmethod
    def _document(self) -> Json:
        """What the provider publishes about itself, with an `issuer` that is to be trusted."""

    def sign_in_url(self, secret: str, **parameters: str) -> str:
        url, _ = OAuth2Client(
            session=None,
            client_id=self._client,
            scope=self._scopes,
            redirect_uri=self._redirect_url,
            code_challenge_method="S256",
        ).create_authorization_url(
            _endpoint(self._discover().document, "authorization_endpoint"),
            state=derive(secret, "state"),
            nonce=derive(secret, "nonce"),
            code_verifier=derive(secret, "verifier"),
            **parameters,
        )
        return url

    def _redeem(self, secret: str, state: str, code: str) -> tuple[Json, Json]:
        """The claims of the ID token, and the answer that held it."""
        if not secret or not is_derived(state, secret, "state"):
            raise UnauthenticatedError("This sign-in has expired, or began in another browser.")
        if not code:
            raise UnauthenticatedError("The identity provider did not sign you in.")
        answer = self._tokens(code, derive(secret, "verifier"))
        document, keys = self._discover()
        claims = verify(str(answer.get("id_token")), keys, document["issuer"], [self._client])
        expected = {"client_id": self._client, "nonce": derive(secret, "nonce")}
        optional = {"azp": self._client} | ({} if self.returns_nonce else expected)
        # `iat`, `amr` and `auth_time` decide nothing here, so a provider may bend them.
        checked = optional | {"iat": 0} | claims | {"amr": None, "auth_time": None}
        try:
            CodeIDToken(checked, {}, params=expected).validate(leeway=LEEWAY)
        except MissingClaimError as error:
            raise UnauthenticatedError(f"The ID token lacks the claim {error.claim}.") from None
        except JoseError:
            raise UnauthenticatedError("The identity provider answered another sign-in.") from None
        return claims, answer

    def _tokens(self, code: str, verifier: str) -> Json:
        """Authlib writes the request, and it is sent like every other request to an issuer."""
        document = self._discover().document
        offered = document.get("token_endpoint_auth_methods_supported") or [_BASIC]
        method = _BASIC if _BASIC in offered else "client_secret_post"
        url, headers, form = ClientAuth(
            self._client, self._client_secret, method if self._client_secret else "none"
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
        return ask_issuer("POST", url, headers=headers, content=form)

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
        document = self._document()
        address = _endpoint(document, "jwks_uri")
        if self._found and self._found.document["jwks_uri"] == address:
            return _Discovery(document, self._found.keys)
        return _Discovery(document, PublishedKeys(address))


def _endpoint(document: Json, name: str) -> str:
    address = str(document.get(name))
    if not is_protected(address):
        raise IssuerError(f"The identity provider publishes no https:// address as {name}.")
    return address


def names(claims: Json, *preferred: object) -> tuple[str, str]:
    """The first usable name, or else the subject; and the subject."""
    if not _is_name(claims.get("sub")):
        raise UnauthenticatedError("The token names no subject.")
    return str(next(filter(_is_name, preferred), claims["sub"])), claims["sub"]


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME and value.isprintable()
