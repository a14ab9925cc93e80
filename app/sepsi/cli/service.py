"""`sepsi serve` and `sepsi cycle`."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note
from sepsi.cli.environment import checked_settings
from sepsi.errors import ConfigurationError, DatabaseError
from sepsi.runtime.words import counted

if TYPE_CHECKING:
    from sepsi.settings import Settings


def _require_sources(settings: "Settings") -> None:
    from sepsi.sources.source import configured_sources

    if not configured_sources(settings):
        raise ConfigurationError(
            "Set SEPSI_FHIR_URL to the hospital's FHIR server or SEPSI_HL7_PORT for its feed, "
            "or try `sepsi demo`."
        )


def serve(
    host: Annotated[
        str | None, typer.Option(help="Address to listen on, in place of SEPSI_HOST.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="Port to listen on, in place of SEPSI_PORT.")
    ] = None,
    site: SiteOption = None,
    pull: Annotated[
        bool, typer.Option(help="With --no-pull, only serve what other replicas store.")
    ] = True,
) -> None:
    """Run the API and the board, on FHIR or an HL7 v2 feed."""
    import structlog

    from sepsi.monitor.model_registry import ModelRegistry
    from sepsi.service import processes
    from sepsi.site import load_site
    from sepsi.store.access.keys import suspended_keys
    from sepsi.store.database import Unwritable, connect, open_database
    from sepsi.store.metrics import zero_counters_if_restored

    settings = checked_settings(host=host, port=port, site=site)
    if pull:
        _require_sources(settings)
    with processes.listen(settings.host, settings.port) as listener:
        processes.defer_termination()
        address = open_database(settings)
        with connect(address) as connection:
            ModelRegistry(load_site(settings.site)).scorer(connection)
            suspended = suspended_keys(connection)
            with suppress(*Unwritable):  # the probes are to report that
                zero_counters_if_restored(connection)
        log = structlog.get_logger(__name__)
        if suspended:
            log.error("keys_suspended", keys=suspended, fix="sepsi keys reinstate NAME")
        log.info(
            "listening", host=settings.host, port=listener.getsockname()[1], auth=settings.auth
        )
        processes.serve(settings, address, listener, pull)


def cycle(site: SiteOption = None) -> None:
    """Pull and score once. Exits with 0 only if the cycle was complete."""
    from sepsi.alerts.delivery.targets import enrol_targets
    from sepsi.alerts.workflow import run_timers
    from sepsi.monitor.cycle import Cycle
    from sepsi.monitor.model_registry import ModelRegistry
    from sepsi.site import load_site
    from sepsi.sources.source import configured_sources
    from sepsi.store.database import Unreachable, connect, failure_in_words, open_database
    from sepsi.store.postgres.watchdog import watched

    settings = checked_settings(site=site)
    _require_sources(settings)
    hospital = load_site(settings.site)
    registry, complete = ModelRegistry(hospital), True
    with watched(open_database(settings)) as address, connect(address) as connection:
        for name, source in configured_sources(settings).items():
            try:
                enrol_targets(connection, settings)  # so that `serve` sends what is raised here
                with closing(Cycle(settings, name, source, registry)) as runner:
                    report = runner.run(connection)
                run_timers(connection, hospital, settings.clock.now())
            except Unreachable as error:
                problem = f"{failure_in_words(error)} The next cycle finishes this one."
                raise DatabaseError(problem) from None
            typer.echo(
                f"{name}: {report.outcome}. {counted(report.active_stays, 'active stay')}, "
                f"{counted(report.values_taken, 'new value')}, "
                f"{counted(report.hours_scored, 'hour')} scored, "
                f"{counted(report.alerts_raised, 'alert')} raised, in {report.seconds:.1f} s."
            )
            if report.problem:
                note(report.problem)
            complete &= report.outcome == "ok"
    raise typer.Exit(0 if complete else 1)
