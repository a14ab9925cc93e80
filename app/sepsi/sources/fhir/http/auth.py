"""Bearer tokens, OAuth client credentials, SMART Backend Services and TLS."""

import base64
import json
import re
import secrets
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote_plus

import httpx
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from sepsi.errors import ConfigurationError, FhirError
from sepsi.sources.fhir.http.connection import Connection

# One attempt at (label, url, headers, form to POST), giving the JSON object that came back.
Fetch = Callable[[str, str, dict[str, str], dict[str, str] | None], dict[str, Any]]

_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_ASSERTION_SECONDS = 240  # under SMART's five minutes even if our clock is a little ahead
_DEFAULT_LIFETIME = 300
_PUBLIC_FIELDS: tuple[str, ...] = ("kty", "n", "e", "crv", "x", "y")
_TOKEN = re.compile(r"[!-~]+")


def tls_context(connection: Connection) -> ssl.SSLContext:
    """Public authorities stay trusted beside a private one: the token endpoint may need them."""
    context = httpx.create_ssl_context()
    try:
        if connection.ca_file:
            context.load_verify_locations(connection.ca_file)
    except OSError:
        raise ConfigurationError("ca_file must be a readable file of PEM certificates.") from None
    try:
        if connection.client_cert:
            # Without a password argument, OpenSSL would wait at a prompt for an encrypted key.
            context.load_cert_chain(connection.client_cert, connection.client_key, password="")
    except OSError:
        raise ConfigurationError(
            "client_cert and client_key must be a PEM certificate and its unencrypted key."
        ) from None
    return context


def _signing_key(connection: Connection) -> tuple[RSAKey | ECKey, dict[str, str]]:
    """The private key, with its `alg` and `kid`."""
    text = connection.secret("private_key")
    for kind, algorithm in ((RSAKey, "RS384"), (ECKey, "ES384")):
        try:
            # A PEM key in an environment variable often has its line breaks spelled out.
            key = kind.import_key(json.loads(text) if text[0] == "{" else text.replace("\\n", "\n"))
            if key.is_private and key.as_dict().get("crv", "P-384") == "P-384":
                key_id = connection.key_id or key.kid or key.thumbprint()
                return key, {"alg": algorithm, "kid": key_id}
        except (JoseError, ValueError, TypeError, KeyError):
            continue
    raise ConfigurationError(
        "private_key must be one unencrypted RSA or P-384 private key, as PEM or JWK."
    )


def public_jwks(connections: Iterable[Connection]) -> dict[str, Any]:
    """The key set to register with authorization servers."""
    keys: list[dict[str, Any]] = []
    for connection in connections:
        if connection.auth_method == "private_key":
            key, header = _signing_key(connection)
            fields: dict[str, Any] = dict(key.as_dict(private=False))
            public = {name: fields[name] for name in _PUBLIC_FIELDS if name in fields}
            entry: dict[str, Any] = {**public, **header, "use": "sig"}
            if entry not in keys:
                keys.append(entry)
    return {"keys": keys}


class Tokens:
    """Holds one connection's access token for all threads, and renews it before it expires."""

    def __init__(self, connection: Connection, fetch: Fetch) -> None:
        self._connection = connection
        self._fetch = fetch
        self._token_url = connection.token_url
        self._lock = threading.Lock()
        self._token: str | None = None
        self._renew_at = 0.0
        # A bad secret should stop the start, not the first pull.
        if connection.auth_method == "private_key":
            _signing_key(connection)
        elif connection.auth_method:
            connection.secret(connection.auth_method)

    def current(self) -> str | None:
        if self._connection.auth_method is None:
            return None
        with self._lock:
            now = time.monotonic()
            if self._token is None or now >= self._renew_at:
                self._token, lifetime = self._obtain()
                self._renew_at = now + max(lifetime - 60, lifetime / 2)
            return self._token

    def discard(self, token: str) -> None:
        """Forget a refused token, unless another thread has replaced it already."""
        with self._lock:
            if self._token == token:
                self._token = None

    def _obtain(self) -> tuple[str, float]:
        if self._connection.auth_method == "token":
            text = self._connection.secret("token")
            answer: dict[str, Any] = {"access_token": re.sub(r"(?i)^bearer\s+", "", text)}
        else:
            answer = self._grant()
        token = answer.get("access_token")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise FhirError(
                "The access token is missing or malformed. Check token or token_url.", kind="auth"
            )
        try:
            return token, float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):
            return token, _DEFAULT_LIFETIME

    def _grant(self) -> dict[str, Any]:
        connection = self._connection
        url = self._token_url = self._token_url or self._discover()
        form = {"grant_type": "client_credentials", "scope": connection.scopes or self._scopes()}
        headers = {}
        if connection.auth_method == "private_key":
            key, header = _signing_key(connection)
            now = int(time.time())
            claims = {
                "iss": connection.client_id,
                "sub": connection.client_id,
                "aud": url,
                "exp": now + _ASSERTION_SECONDS,
                "jti": secrets.token_hex(16),
            }
            form["client_assertion_type"] = _ASSERTION_TYPE
            form["client_assertion"] = jwt.encode(header, claims, key, algorithms=[header["alg"]])
        else:
            secret = connection.secret("client_secret")
            pair = f"{quote_plus(connection.client_id or '')}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return self._fetch("token", url, headers, form)

    def _scopes(self) -> str:
        profile = self._connection.behaviour
        census_type, _, census_id = self._connection.census.partition("/")
        types = [*profile.scope_types, *([census_type] if census_id else [])]
        scopes = (profile.scope.format(type=name, url=self._connection.url) for name in types)
        return " ".join(dict.fromkeys(scopes))

    def _discover(self) -> str:
        base = self._connection.url
        found = self._fetch("discovery", f"{base}/.well-known/smart-configuration", {}, None)
        url = found.get("token_endpoint")
        if not isinstance(url, str) or not self._connection.may_send_secret_to(url):
            raise FhirError(
                "SMART discovery names no secure token endpoint. Set token_url.", kind="auth"
            )
        return url
