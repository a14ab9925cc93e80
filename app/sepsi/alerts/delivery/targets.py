"""Everything that the service sends out. Each target has a thread, so none waits for another."""

import itertools
import threading
import time
from contextlib import closing

from sepsi.alerts.delivery.dispatcher import GIVE_UP_AFTER, Dispatcher
from sepsi.alerts.delivery.webhooks import WebhookSender
from sepsi.alerts.delivery.writeback import WRITE_GAP, FlagSender, RiskWriter, writing_client
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.fhir.live import connections
from sepsi.store.alerting import outbox
from sepsi.store.database import Connection
from sepsi.store.postgres.periodic import PeriodicJob

_ALERT_POLL = 0.25  # seconds
_RISK_POLL = 15
_ENROLMENT = 600


def alert_targets(settings: Settings) -> dict[str, str | None]:
    """By name, each with the source that it is limited to."""
    flagged = [name for name, server in connections(settings).items() if server.write_flags]
    return {f"webhook/{name}": None for name in settings.webhooks()} | {
        f"flags/{name}": name for name in flagged
    }


def enrol_targets(connection: Connection, settings: Settings) -> None:
    """From here on, every change that they want is kept for them until it is sent."""
    reviewing = {f"webhook/{name}" for name, each in settings.webhooks().items() if each.review}
    outbox.enrol(connection, alert_targets(settings), time.time(), reviewing)


def dispatchers(settings: Settings) -> list[Dispatcher]:
    webhooks, servers = settings.webhooks(), connections(settings)
    return [
        Dispatcher(target, FlagSender(source, writing_client(servers[source], "Flag")), WRITE_GAP)
        if source
        else Dispatcher(target, WebhookSender(webhooks[target.partition("/")[2]]))
        for target, source in alert_targets(settings).items()
    ]


def risk_writers(settings: Settings) -> list[RiskWriter]:
    site, clock = load_site(settings.site), settings.clock
    return [
        RiskWriter(f"risks/{name}", name, writing_client(server, "RiskAssessment"), site, clock)
        for name, server in connections(settings).items()
        if server.write_risks
    ]


def start_delivery(settings: Settings, address: str, stop: threading.Event) -> None:
    """Returns once the targets are enrolled, so that a new one hears of the first cycle."""
    targets, enrolled = alert_targets(settings), threading.Event()
    rounds = itertools.count()

    def enrol(connection: Connection) -> None:
        enrol_targets(connection, settings)
        # Only a day in which Sepsi ran shows that no other replica has the target.
        if next(rounds) * _ENROLMENT >= GIVE_UP_AFTER:
            outbox.forget_targets(connection, time.time() - GIVE_UP_AFTER)
        enrolled.set()

    def serve(writer: Dispatcher | RiskWriter) -> None:
        pause = _ALERT_POLL if isinstance(writer, Dispatcher) else _RISK_POLL
        with closing(writer):
            PeriodicJob(address, writer.run, stop, pause).run()

    enrolment = PeriodicJob(address, enrol, stop, _ENROLMENT)
    threading.Thread(target=enrolment.run, name="targets", daemon=True).start()
    while targets and not enrolled.wait(0.05) and not stop.is_set():
        pass
    writers: list[Dispatcher | RiskWriter] = [*dispatchers(settings), *risk_writers(settings)]
    for writer in writers:
        threading.Thread(target=serve, args=[writer], name=writer.target, daemon=True).start()
