"""Writes Flags and RiskAssessments to a source's server, each under an id that never changes."""

import time
from dataclasses import dataclass
from functools import partial

from sepsi.alerts.delivery.dispatcher import ONE_ATTEMPT, attempt, count
from sepsi.alerts.delivery.resources import Found, flags, risks
from sepsi.clinical.record.links import is_pushed
from sepsi.errors import ConfigurationError
from sepsi.runtime.clock import Clock
from sepsi.site import Site
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.connection import Connection as Server
from sepsi.store.alerting import outbox, resources
from sepsi.store.alerting.outbox import Delivery
from sepsi.store.database import Connection
from sepsi.store.record.servers import is_own_server

WRITE_GAP = 0.1  # seconds between two writes of a kind
REWRITE_AFTER = 5 * 60  # the hour in progress changes with every new value
_STAYS_PER_ROUND = 200


def writing_client(server: Server, resource_type: str) -> FhirClient:
    """With a token of its own, so that a refused write scope cannot stop the pulls."""
    if server.client_id and not server.scopes:
        scope = server.behaviour.write_scope.format(type=resource_type, url=server.url)
        server = server.model_copy(update={"scopes": scope})
    return FhirClient(server, limits=ONE_ATTEMPT)


def _check_server(connection: Connection, source: str, client: FhirClient) -> None:
    if not is_own_server(connection, source, client.connection.url):
        raise ConfigurationError("Nothing is written until a pull has recognised the server.")


def _put(client: FhirClient, found: list[Found]) -> None:
    """The server could not resolve a stay that only a feed has told of."""
    for each in found:
        if not is_pushed(each.encounter):
            client.put(each.resource)


@dataclass(frozen=True)
class FlagSender:
    source: str
    client: FhirClient

    def close(self) -> None:
        self.client.close()

    def send(self, connection: Connection, delivery: Delivery) -> None:
        """As the alert now stands: after an outage, one that is over must not show as active."""
        if not delivery.followed:
            _check_server(connection, self.source, self.client)
            _put(self.client, flags(connection, "id", [delivery.alert]))


@dataclass(frozen=True)
class RiskWriter:
    """Only a stay's latest scores matter, so an outage leaves no backlog to replay."""

    target: str
    source: str
    client: FhirClient
    site: Site
    clock: Clock
    gap: float = WRITE_GAP

    def close(self) -> None:
        self.client.close()

    def run(self, connection: Connection) -> None:
        with outbox.turn_to_send(connection, self.target) as ours:
            while ours and self._round(connection):
                pass

    def _round(self, connection: Connection) -> bool:
        """True when more may be waiting."""
        before = self.clock.now() - REWRITE_AFTER
        stays = resources.unwritten_risks(
            connection, self.source, self.site.alerts.is_silent, before, _STAYS_PER_ROUND
        )
        for stay, digest in stays:
            failure = attempt(self.target, partial(self._write, connection, stay))
            with connection.transaction():
                resources.note_risk(connection, stay, None if failure else digest, self.clock.now())
                count(connection, self.target, "failed" if failure else "sent")
            if failure:
                time.sleep(failure.wait)
                return False
            time.sleep(self.gap)
        return len(stays) == _STAYS_PER_ROUND

    def _write(self, connection: Connection, stay: int) -> None:
        _check_server(connection, self.source, self.client)
        _put(self.client, risks(connection, "pk", [stay]))
