"""The settings and the site file, checked before a command begins its work."""

import os
from typing import TYPE_CHECKING

from sepsi.errors import ConfigurationError

if TYPE_CHECKING:
    from sepsi.settings import Settings
    from sepsi.site import Site


def read_settings() -> "Settings":
    """A near miss stops the command. Any other name may be another program's, and is only named."""
    import structlog

    from sepsi.runtime.logs import configure_logs
    from sepsi.settings import load_settings
    from sepsi.settings.names import drop_service_links, unknown_variables
    from sepsi.sources.source import source_variables

    drop_service_links(os.environ)
    unknown = unknown_variables(os.environ, source_variables())
    if misspelt := [each for each in unknown if each.misspelt]:
        raise ConfigurationError(
            " ".join(f"{v.name} is not a setting. Did you mean {v.nearest}?" for v in misspelt)
        )
    if unknown:
        configure_logs("warning")
    for each in unknown:
        structlog.get_logger(__name__).warning(
            "unknown_setting", variable=each.name, nearest=each.nearest
        )
    return load_settings()


def checked_settings(**options: object) -> "Settings":
    """The settings, with command-line options put into the environment for child processes.

    Anything that would fail later, in a child, fails here with its own message.
    """
    from sepsi.alerts.delivery.webhooks import WebhookSender
    from sepsi.runtime.logs import configure_logs
    from sepsi.sources.feed import configured_feeds
    from sepsi.sources.source import configured_sources

    os.environ.update({f"SEPSI_{k.upper()}": str(v) for k, v in options.items() if v is not None})
    settings = read_settings()
    configure_logs(settings.log_level)
    if settings.oidc:
        settings.secret("oidc.client_secret")
    sources = configured_sources(settings)
    for source in sources.values():
        source.check()
    for feed in configured_feeds(settings).values():
        feed.check()
    if settings.launches():
        from sepsi.api.auth.smart import launchers

        launchers(settings, sources)
    for webhook in settings.webhooks().values():
        WebhookSender(webhook).close()
    if settings.cds_clients():
        from sepsi.api.cds.callers import Callers

        Callers(settings)
    return settings


def checked_site(name: str | None) -> "Site":
    """A mistake in its policy shows here, and not after the long work."""
    from sepsi.alerts.policy import Policy
    from sepsi.site import load_site

    site = load_site(name)
    Policy(site)
    return site
