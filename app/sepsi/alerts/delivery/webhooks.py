"""Posts a change to an alert, signed as Standard Webhooks describes."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import get_args

import msgspec

from sepsi.alerts.delivery.dispatcher import ONE_ATTEMPT
from sepsi.alerts.priority import Priority
from sepsi.settings.partners import Webhook
from sepsi.sources.fhir.http.connection import Connection as Server
from sepsi.sources.fhir.http.transport import Request, Transport
from sepsi.store.alerting import alerts
from sepsi.store.alerting.outbox import Delivery
from sepsi.store.database import Connection

_TIMEOUT = 15


def signature(keys: Iterable[bytes], id: str, timestamp: str, body: bytes) -> str:
    signed = f"{id}.{timestamp}.".encode() + body
    digests = (hmac.digest(key, signed, "sha256") for key in keys)
    return " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)


class WebhookSender:
    def __init__(self, webhook: Webhook) -> None:
        self._webhook, url = webhook, webhook.url
        origin = f"{url.scheme}://{url.host}:{url.port}"
        server = Server(url=origin, ca_file=webhook.ca_file, timeout=_TIMEOUT)
        self._transport = Transport(server, None, ONE_ATTEMPT)  # which never redirects a POST

    def close(self) -> None:
        self._transport.close()

    def send(self, connection: Connection, delivery: Delivery) -> None:
        events, _ = alerts.read_feed(connection, delivery.event - 1, get_args(Priority), 1)
        if not events or events[0]["cursor"] != str(delivery.event):
            return  # purged a moment ago
        event = events[0]
        body = msgspec.json.encode(
            {"type": f"alert.{event['change']}", "timestamp": event["at"], "data": event}
        )
        id, timestamp = f"msg_{delivery.id}", str(int(time.time()))
        headers = {
            "Accept": "*/*",
            "Content-Type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": timestamp,
            "webhook-signature": signature(self._webhook.keys(), id, timestamp, body),
        }
        url = str(self._webhook.url)
        self._transport.send(Request("webhook", url, lambda *_: None, "POST", headers, body))
