"""Bearer tokens, OAuth client credentials, SMART Backend Services and TLS."""

import base64
import re
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

import httpx

from sepsi.errors import ConfigurationError, FhirError
from sepsi.sources.fhir.http.assertions import (
    client_assertion,
    client_signer,
    service_account_grant,
)
from sepsi.sources.fhir.http.connection import Connection

# One attempt at (label, url, headers, form to POST), giving the JSON object that came back.
Fetch = Callable[[str, str, dict[str, str], dict[str, str] | None], dict[str, Any]]

_DEFAULT_LIFETIME = 300
_REFUSAL_LASTS = 6 * 3600  # seconds until a refused scope is asked for again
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


class Tokens:
    """Holds one connection's access token for all threads, and renews it before it expires."""

    def __init__(self, connection: Connection, fetch: Fetch) -> None:
        self._connection = connection
        self._fetch = fetch
        self._token_url = connection.token_url
        self._lock = threading.Lock()
        self._tokens: dict[str | None, tuple[str, float]] = {}  # by scope, with when to renew
        self._granted: list[str] = []  # of the further types, since a refusal
        self._ask_again = 0.0
        # A bad secret should stop the start, not the first pull.
        if connection.auth_method == "private_key":
            client_signer(connection)
        elif connection.auth_method == "service_account":
            service_account_grant(connection)
        elif connection.auth_method:
            connection.secret(connection.auth_method)

    def current(self, scope: str | None = None) -> str | None:
        """For the FHIR server, unless the `scope` of another service is given."""
        if self._connection.auth_method is None:
            return None
        with self._lock:
            now = time.monotonic()
            if scope not in self._tokens or now >= self._tokens[scope][1]:
                token, lifetime = self._obtain(scope)
                self._tokens[scope] = token, now + max(lifetime - 60, lifetime / 2)
            return self._tokens[scope][0]

    def discard(self, token: str) -> None:
        """Forget a refused token, unless another thread has replaced it already."""
        with self._lock:
            self._tokens = {scope: held for scope, held in self._tokens.items() if held[0] != token}

    def _obtain(self, scope: str | None) -> tuple[str, float]:
        if self._connection.auth_method == "token":
            text = self._connection.secret("token")
            answer: dict[str, Any] = {"access_token": re.sub(r"(?i)^bearer\s+", "", text)}
        else:
            answer = self._grant(scope)
        token = answer.get("access_token")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise FhirError(
                "The access token is missing or malformed. Check token or token_url.", kind="auth"
            )
        try:
            return token, float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):
            return token, _DEFAULT_LIFETIME

    def _grant(self, scope: str | None) -> dict[str, Any]:
        connection = self._connection
        if connection.auth_method == "service_account":
            url, form = service_account_grant(connection)
            return self._fetch("token", url, {}, form)
        url = self._token_url = self._token_url or self._discover()
        scope = scope or connection.scopes
        return self._ask(url, scope) if scope else self._ask_for_most(url)

    def _ask_for_most(self, url: str) -> dict[str, Any]:
        """Some servers refuse a whole request that names one scope which was not granted."""
        further = list(self._connection.behaviour.further_scope_types)
        wanted = self._granted if time.monotonic() < self._ask_again else further
        if self._scopes(wanted) == self._scopes([]):
            return self._ask(url, self._scopes([]))
        if answer := self._unless_refused(url, wanted):
            return answer
        answer, self._granted = self._ask(url, self._scopes([])), []
        for name in further:
            if wider := self._unless_refused(url, [*self._granted, name]):
                answer, self._granted = wider, [*self._granted, name]
        self._ask_again = time.monotonic() + _REFUSAL_LASTS
        return answer

    def _unless_refused(self, url: str, further: list[str]) -> dict[str, Any] | None:
        try:
            answer = self._ask(url, self._scopes(further))
        except FhirError as error:
            if error.kind != "auth":
                raise
            return None
        return answer if "access_token" in answer else None

    def _ask(self, url: str, scope: str) -> dict[str, Any]:
        connection = self._connection
        form = {"grant_type": "client_credentials", "scope": scope}
        headers = {}
        if connection.auth_method == "private_key":
            form |= client_assertion(connection, url)
        else:
            secret = connection.secret("client_secret")
            pair = f"{quote_plus(connection.client_id or '')}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        return self._fetch("token", url, headers, form)

    def _scopes(self, further: list[str]) -> str:
        profile = self._connection.behaviour
        census_type, _, census_id = self._connection.census.partition("/")
        types = [*profile.scope_types, *([census_type] if census_id else []), *further]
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
