"""The ways in which the simulated server can demand credentials."""

import base64
import math
import secrets
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote_plus

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from sepsi.simulator.wire import Request, Response, json_response

ALGORITHMS = ["RS384", "ES384"]
_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_MAX_ASSERTION_LIFE = 300


@dataclass
class StaticBearer:
    token: str

    def admits(self, token: str) -> bool:
        return token == self.token


@dataclass(kw_only=True)
class TokenIssuer:
    """An OAuth token endpoint. Its times are real, however fast the store's clock runs."""

    token_seconds: float = 300
    token_requests: float = math.inf  # requests until a token is refused without notice
    scopes: Collection[str] | None = None  # if given, a request that names any other fails
    issued: int = field(default=0, init=False)
    _tokens: dict[str, tuple[float, float]] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def admits(self, token: str) -> bool:
        with self._lock:
            expires, requests = self._tokens.pop(token, (0, 0))
            if requests < 1 or time.time() >= expires:
                return False
            self._tokens[token] = (expires, requests - 1)
            return True

    def grant(self, request: Request, token_url: str) -> Response:
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        if form.get("grant_type") != "client_credentials":
            return json_response({"error": "unsupported_grant_type"}, 400)
        with self._lock:
            if not self._knows_client(request, form, token_url):
                return json_response({"error": "invalid_client"}, 401)
            if self.scopes is not None and set(form.get("scope", "").split()) - {*self.scopes}:
                return json_response({"error": "invalid_scope"}, 400)
            token = secrets.token_urlsafe()
            self._tokens[token] = (time.time() + self.token_seconds, self.token_requests)
            self.issued += 1
        grant = {"access_token": token, "token_type": "bearer", "scope": form.get("scope", "")}
        return json_response({**grant, "expires_in": math.ceil(self.token_seconds)})

    def _knows_client(self, request: Request, form: dict[str, str], token_url: str) -> bool:
        raise NotImplementedError


@dataclass
class ClientSecret(TokenIssuer):
    """Takes the secret by HTTP Basic or in the form."""

    client_id: str
    secret: str

    def _knows_client(self, request: Request, form: dict[str, str], token_url: str) -> bool:
        pair = (self.client_id, self.secret)
        headers = [
            "Basic " + base64.b64encode(":".join(parts).encode()).decode()
            for parts in (pair, map(quote_plus, pair))  # RFC 6749 escapes; many clients do not
        ]
        posted = (form.get("client_id"), form.get("client_secret"))
        return posted == pair or request.headers.get("Authorization") in headers


@dataclass
class SmartBackend(TokenIssuer):
    """SMART Backend Services, with the client's public keys given as a JWKS."""

    client_id: str
    jwks: Any
    _seen: set[str] = field(default_factory=set, init=False)

    def _knows_client(self, request: Request, form: dict[str, str], token_url: str) -> bool:
        if form.get("client_assertion_type") != _ASSERTION_TYPE or "scope" not in form:
            return False
        keys = KeySet.import_key_set(self.jwks)
        try:
            assertion = jwt.decode(form.get("client_assertion", ""), keys, ALGORITHMS)
        except (JoseError, ValueError):
            return False
        claims = assertion.claims
        expires, jti = claims.get("exp"), claims.get("jti")
        valid = (
            "kid" in assertion.header
            and claims.get("iss") == claims.get("sub") == self.client_id
            and claims.get("aud") in (token_url, [token_url])
            and isinstance(expires, int | float)
            and 0 < expires - time.time() <= _MAX_ASSERTION_LIFE
            and isinstance(jti, str)
            and jti not in self._seen
        )
        if valid:
            self._seen.add(str(jti))
        return valid


Auth = StaticBearer | TokenIssuer
