"""Who may call CDS Hooks: an allow-listed EHR with a fresh token, or the holder of an API key."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from joserfc import jwk
from joserfc.errors import JoseError

from sepsi.api.auth import tokens
from sepsi.api.auth.access import Caller, Gate
from sepsi.errors import ConfigurationError, UnauthenticatedError
from sepsi.settings import Settings
from sepsi.settings.partners import CdsClient
from sepsi.store.access.keys import Role
from sepsi.store.access.sessions import Identity
from sepsi.store.alerting.cards import spend_token

PREFIX = "/cds-services"
LONGEST_LIFE = 24 * 3600  # of a token, whose id has to be remembered for as long


class _FiledKeys(tokens.PublishedKeys):
    """Read at each call, so that a change needs no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.named(None)

    def named(self, kid: object) -> list[jwk.Key]:
        try:
            entries = msgspec.json.decode(self._path.read_text("utf-8-sig"))
            keys = jwk.KeySet.import_key_set(entries).keys
        except (OSError, ValueError, TypeError, KeyError, JoseError, msgspec.DecodeError):
            raise ConfigurationError("A CDS client's jwks_file is not a JWK Set.") from None
        return [key for key in keys if kid in (None, key.kid)]


def _keys(client: CdsClient) -> tokens.PublishedKeys:
    if client.jwks_file:
        return _FiledKeys(client.jwks_file)
    return tokens.PublishedKeys(str(client.jwks_url))


class Callers:
    """Keys come only from where the operator said. A token's own `jku` is never followed."""

    def __init__(self, settings: Settings) -> None:
        self._base = str(settings.public_url).rstrip("/")
        self._clients = {
            client.issuer: (name, client, _keys(client))
            for name, client in settings.cds_clients().items()
        }

    @contextmanager
    def admit(
        self, gate: Gate, role: Role, *paths: str
    ) -> Iterator[tuple[Caller, CdsClient | None]]:
        """The caller, and its settings if it is an EHR. `paths` may be a token's audience."""
        token = gate.token
        issuer = str(tokens.peek(token)[1].get("iss")) if token.count(".") == 2 else ""
        if issuer not in self._clients:
            with gate.admit(role) as caller:
                yield caller, None
            return
        name, client, keys = self._clients[issuer]
        claims = tokens.verify(token, keys, issuer, [self._base + path for path in paths])
        jti, now = claims.get("jti"), time.time()
        if not (jti and isinstance(jti, str) and claims["exp"] <= now + LONGEST_LIFE):
            raise UnauthenticatedError("The token needs a `jti`, and must expire within a day.")
        with gate.service.database() as db:
            if not spend_token(db, issuer, jti, int(claims["exp"]) + 2 * tokens.LEEWAY, now):
                raise UnauthenticatedError("The token has been used before.")
            yield Caller(Identity(f"cds:{name}", "clinician", f"cds:{name}"), db), client
