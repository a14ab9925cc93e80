"""Verifies JWTs against the public keys that their issuer publishes."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from typing import Any

import httpx
import msgspec
from joserfc import jwk, jws, jwt
from joserfc.errors import JoseError

from sepsi.errors import IssuerError, UnauthenticatedError
from sepsi.runtime.privacy import UNPROXIED

# Neither `none` nor HMAC, with which anyone who holds the public key could sign.
ALGORITHMS = [
    *(family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")),
    "Ed25519",
    "EdDSA",
]
LEEWAY = 60  # seconds by which the issuer's clock may differ from ours
KEYS_FRESH = 300  # seconds; a withdrawn key stops working within this time
KEYS_USABLE = 3600  # while the issuer cannot be reached
REFETCH_PAUSE = 5  # so that made-up key ids cannot make us flood the issuer
_LONGEST_TOKEN = 32_768
_REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = _LONGEST_TOKEN  # some issuers put their certificate there
# RFC 9864 renames EdDSA, so joserfc warns of it. It is sound, and the name that issuers use.
_EDDSA = copy(_REGISTRY.algorithms["EdDSA"])
_EDDSA.security_warning = None
_REGISTRY.algorithms = _REGISTRY.algorithms | {"EdDSA": _EDDSA}
_MALFORMED = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)


def ask_issuer(method: str, url: str, **options: Any) -> dict[str, Any]:
    """A JSON object from an address that the operator configured."""
    try:
        with httpx.Client(timeout=5, mounts=UNPROXIED) as client:
            response = client.request(method, url, **options).raise_for_status()
        return msgspec.json.decode(response.content, type=dict[str, Any])
    except httpx.HTTPStatusError as error:
        raise IssuerError(f"The token issuer answered {error.response.status_code}.") from None
    except (httpx.HTTPError, httpx.InvalidURL):
        raise IssuerError("The token issuer cannot be reached.") from None
    except msgspec.DecodeError:
        raise IssuerError("The token issuer did not answer with a JSON object.") from None


class PublishedKeys:
    """An issuer's JWKS, fetched again when it is old or a token names a key that it lacks."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwk.Key] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._lock = threading.Lock()

    def named(self, kid: object) -> list[jwk.Key]:
        """All of them, for a token that names none."""

        def held(longest: float) -> list[jwk.Key]:
            keys = self._keys if time.monotonic() - self._fetched_at < longest else []
            return [key for key in keys if kid in (None, key.kid)]

        # Only those who have no usable key wait for a slow issuer.
        if not held(KEYS_FRESH) and self._lock.acquire(blocking=not held(KEYS_USABLE)):
            try:
                if time.monotonic() - self._tried_at >= REFETCH_PAUSE:
                    self._fetch()
            finally:
                self._lock.release()
        if time.monotonic() - self._fetched_at >= KEYS_USABLE:
            raise IssuerError("The token issuer's keys cannot be fetched.")
        return held(KEYS_USABLE)

    def _fetch(self) -> None:
        with suppress(IssuerError, KeyError, TypeError):
            keys = []
            for entry in ask_issuer("GET", self._url)["keys"]:
                with suppress(*_MALFORMED):  # a key of an unknown kind costs only itself
                    if entry["kty"] != "oct":
                        keys.append(jwk.import_key(entry))
            self._keys, self._fetched_at = keys, time.monotonic()
        self._tried_at = time.monotonic()


def peek(token: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and claims, unverified: good only for choosing which issuer's keys to try."""
    if len(token) <= _LONGEST_TOKEN:
        with suppress(*_MALFORMED, msgspec.DecodeError):
            parts = jws.extract_compact(token.encode(), registry=_REGISTRY)
            return dict(parts.headers()), msgspec.json.decode(parts.payload, type=dict[str, Any])
    raise UnauthenticatedError("The token is not a JWT.")


def verify(
    token: str, keys: PublishedKeys, issuer: str, audiences: Collection[str]
) -> dict[str, Any]:
    """The claims of a token that this issuer signed for one of these audiences, if still valid.

    It may wait for the issuer, so call it from a worker thread and hold no database connection.
    """
    header, _ = peek(token)
    if header.get("alg") not in ALGORITHMS:
        raise UnauthenticatedError("The token must be signed with a public-key algorithm.")
    for key in keys.named(header.get("kid")):
        try:
            claims = jwt.decode(token, key, registry=_REGISTRY).claims
        except _MALFORMED:
            continue
        _check(claims, issuer, audiences)
        return claims
    raise UnauthenticatedError("The token is not signed with any of the issuer's keys.")


def _check(claims: dict[str, Any], issuer: str, audiences: Collection[str]) -> None:
    meant_for = claims.get("aud")
    meant_for = meant_for if isinstance(meant_for, list) else [meant_for]
    if claims.get("iss") != issuer:
        raise UnauthenticatedError("The token comes from another issuer.")
    if not any(audience in meant_for for audience in audiences):
        raise UnauthenticatedError("The token is meant for another audience.")
    try:
        jwt.JWTClaimsRegistry(leeway=LEEWAY, exp={"essential": True}).validate(claims)
    except _MALFORMED:
        raise UnauthenticatedError(
            "The token has expired, has no expiry or is not yet valid."
        ) from None
