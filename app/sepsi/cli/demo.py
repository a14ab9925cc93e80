"""`sepsi demo`."""

import os
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note

DEFAULT_PORT = 8000
_LINK_LASTS = 365 * 24 * 3600  # in effect, as long as the demo's database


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

    from sepsi.cli.service import checked_settings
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
            key = create_key(connection, "demo", "admin")
            link = open_session(
                connection, Identity.of_key("demo", "admin"), _LINK_LASTS, link=True
            )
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
        shown_host = "127.0.0.1" if host in ("0.0.0.0", "::") else host
        url = f"http://{shown_host}:{listener.getsockname()[1]}"
        threading.Thread(
            target=_announce, args=(url, key, link, hospital.url, speed, bool(replay)), daemon=True
        ).start()
        processes.serve(settings, address, listener)


def _announce(url: str, key: str, link: str, source: str, speed: float, replayed: bool) -> None:
    """Once the first scores exist, so that the lines printed work at once."""
    import time

    import httpx

    is_feed = source.startswith("mllp:")
    try:
        with httpx.Client(timeout=None, trust_env=False) as client:
            awaited = ("starting", "silent") if is_feed else ("starting",)
            while client.get(f"{url}/readyz").json().get("feed", {}).get("state") in awaited:
                time.sleep(0.2)
    except httpx.TransportError:  # stopped before it was ready
        return
    patients = "Replayed" if replayed else "Simulated"
    typer.echo(
        f"""
Sepsi is running. {patients} patients; an hour passes in {3600 / speed:g} seconds.

  Ward board   {url}/sign-in/demo?link={link}
  API docs     {url}/docs
  Metrics      {url}/metrics
  {"HL7 v2 feed" if is_feed else "FHIR server"}  {source}
  API key      {key}

  curl -H "Authorization: Bearer {key}" "{url}/v1/alerts?limit=1"

Press Ctrl+C to stop. Nothing is kept."""
    )
