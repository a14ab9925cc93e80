"""`sepsi demo`."""

import os
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note
from sepsi.cli.environment import checked_settings
from sepsi.runtime.words import counted

if TYPE_CHECKING:
    from sepsi.simulator.demo import DemoHospital
    from sepsi.store.access.keys import Role

DEFAULT_PORT = 8000
_LINK_LASTS = 365 * 24 * 3600  # in effect, as long as the demo's database
_USERS: dict[str, "Role"] = {"demo": "admin", "nurse": "clinician", "doctor": "clinician"}


def demo(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8000, or any if that is taken.")
    ] = None,
    replay: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Play FHIR or PhysioNet files, not a simulation."),
    ] = None,
    site: SiteOption = None,
    speed: Annotated[float, typer.Option(min=1, max=7200, help="How fast the clock runs.")] = 120,
    beds: Annotated[int, typer.Option(min=10, max=5000, help="Simulated patients.")] = 60,
    feed: Annotated[
        bool, typer.Option("--feed", help="Send the simulation as HL7 v2 messages, not as FHIR.")
    ] = False,
    host: Annotated[str, typer.Option(help="Address to listen on.")] = "127.0.0.1",
) -> None:
    """Try Sepsi on a simulated hospital. Its clock runs fast, and nothing is kept."""
    import msgspec

    from sepsi.errors import ConfigurationError
    from sepsi.service import processes
    from sepsi.simulator.demo import demo_hospital
    from sepsi.site import load_site
    from sepsi.store.access.keys import create_key
    from sepsi.store.access.sessions import Identity, open_session
    from sepsi.store.database import connect, migrate
    from sepsi.store.postgres.embedded import embedded_database

    # Nothing meant for a real deployment may reach the demo, least of all its database.
    for name in [name for name in os.environ if name.upper().startswith("SEPSI_")]:
        del os.environ[name]
    real = load_site(site)
    if real.sources or real.webhooks or real.cds_clients or real.launches:
        raise ConfigurationError(
            "The demo takes no site file that names real sources, webhooks or CDS clients. "
            "Leave out --site and unset SEPSI_SITE."
        )
    if feed and replay:
        raise ConfigurationError("--feed sends the simulation, so it does not go with --replay.")
    feed_port = None
    if feed:
        with processes.listen("127.0.0.1", 0) as free:
            feed_port = free.getsockname()[1]
    try:
        listener = processes.listen(host, DEFAULT_PORT if port is None else port)
    except ConfigurationError:
        if port is not None:
            raise
        listener = processes.listen(host, 0)
    note("Starting the demo...")
    with (
        listener,
        demo_hospital(replay or [], beds, speed, feed_port) as hospital,
        ExitStack() as stack,
    ):
        processes.defer_termination()
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sepsi-demo-"))
        address = stack.enter_context(embedded_database(Path(folder), restart=True))
        migrate(address)
        with connect(address) as connection:
            keys = {name: create_key(connection, name, role) for name, role in _USERS.items()}
            links = {
                name: open_session(connection, Identity.of_key(name, role), _LINK_LASTS, link=True)
                for name, role in _USERS.items()
            }
        settings = checked_settings(
            fhir_url=None if feed else hospital.url,
            hl7_port=feed_port,
            hl7_quiet_minutes=max(speed, 120) if feed else None,  # a real minute
            clock=msgspec.json.encode(hospital.clock).decode(),
            interval_minutes=min(max(speed / 12, 1), 60),  # about every five real seconds
            retention_days=3,
            history_retention_days=365,
            log_level="warning",
            site=site,
        )
        url = local_url(host, listener.getsockname()[1])
        shown = (url, keys["demo"], links, hospital, speed, bool(replay))
        threading.Thread(target=_announce, args=shown, daemon=True).start()
        processes.serve(settings, address, listener)


def local_url(host: str, port: int) -> str:
    """Where this machine reaches a listener. One on IPv6 takes no IPv4."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(
    url: str,
    key: str,
    links: dict[str, str],
    hospital: "DemoHospital",
    speed: float,
    replayed: bool,
) -> None:
    """Prints the addresses once the first scores exist, and then fills the review queue."""
    import time

    import httpx

    from sepsi.simulator.hospital import LEAVERS

    is_feed = hospital.url.startswith("mllp:")
    awaited = ("starting", "silent") if is_feed else ("starting",)
    wanted, signed = 1 if replayed else len(LEAVERS), {"Authorization": f"Bearer {key}"}
    with (
        suppress(httpx.TransportError),  # the demo was stopped
        httpx.Client(base_url=url, headers=signed, timeout=None, trust_env=False) as api,
    ):
        while api.get("/readyz").json().get("feed", {}).get("state") in awaited:
            time.sleep(0.2)
        hospital.monitored.set()
        typer.echo(_welcome(url, key, links, hospital.url, speed, replayed))
        while len(api.get("/v1/scores?state=discharged").json().get("items", ())) < wanted:
            time.sleep(2)
        api.post("/v1/reviews", json={"with_alerts": wanted, "without_alerts": wanted})


def _welcome(
    url: str, key: str, links: dict[str, str], source: str, speed: float, replayed: bool
) -> str:
    patients = "Replayed" if replayed else "Simulated"
    sign_in = {name: f"{url}/sign-in/demo?link={link}" for name, link in links.items()}
    return f"""
Sepsi is running. {patients} patients; an hour passes in {counted(3600 / speed, "second", "g")}.

  Ward board   {sign_in["demo"]}
  As a nurse   {sign_in["nurse"]}
  As a doctor  {sign_in["doctor"]}
  API docs     {url}/docs
  Metrics      {url}/metrics
  {"HL7 v2 feed" if source.startswith("mllp:") else "FHIR server"}  {source}
  API key      {key}

  curl -H "Authorization: Bearer {key}" "{url}/v1/alerts?limit=1"

The first link signs you in as an administrator. For two users at once, open the nurse's
link, and the doctor's in a private window.

  Two answers  As the nurse, type a reason to dismiss an alert. Confirm it as the doctor,
               and then send the nurse's dismissal.
  A review     Under Reviews, label the same stay as both. The administrator breaks a tie,
               and downloads the labels.{" A stay arrives at the first discharge." * replayed}

Press Ctrl+C to stop. Nothing is kept."""
