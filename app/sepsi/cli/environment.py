"""The settings, once the names of the `SEPSI_` variables have been checked."""

import os
from typing import TYPE_CHECKING

from sepsi.errors import ConfigurationError

if TYPE_CHECKING:
    from sepsi.settings import Settings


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
