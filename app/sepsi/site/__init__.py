"""What is particular to one hospital, from its TOML site file."""

import tomllib
from collections.abc import Callable
from datetime import tzinfo
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from sepsi.clinical.intake.events import TOPICS
from sepsi.clinical.intake.zones import UnknownZone
from sepsi.clinical.record.facts import Setting
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.site_rules import BLOOD_PRESSURE, IGNORE, Positive, SiteRules
from sepsi.errors import ConfigurationError


class Alerts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    silent: bool = False
    silent_wards: tuple[str, ...] = ()
    escalate_after_minutes: Annotated[float, msgspec.Meta(gt=0, le=10_080)] = 30

    def is_silent(self, ward: str) -> bool:
        return self.silent or ward.casefold() in (
            each.strip().casefold() for each in self.silent_wards
        )


class Bundle(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    adults: Literal["hour_1", "sep_1"] = "hour_1"


class Triage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    skin_codes: tuple[str, ...] = ()
    blood_culture_codes: tuple[str, ...] = ()
    intensive_care_wards: tuple[str, ...] = ()


class Site(SiteRules, msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timezone: str | None = None
    alerts: Alerts = Alerts()
    bundle: Bundle = Bundle()
    triage: Triage = Triage()
    thresholds: dict[str, Positive] = {}
    policy: dict[str, Any] = {}  # changes to the alert policy, which checks them
    sources: dict[str, dict[str, Any]] = {}  # further FHIR servers, by name
    webhooks: dict[str, dict[str, Any]] = {}  # further receivers, by name
    launches: dict[str, dict[str, Any]] = {}  # further EHRs that launch the board, by name
    cds_clients: dict[str, dict[str, Any]] = {}  # further EHRs that call CDS Hooks, by name

    def __post_init__(self) -> None:
        if self.timezone not in (None, "UTC") and self.timezone not in available_timezones():
            raise ValueError(f"timezone {self.timezone!r} is not a name such as Europe/Paris")
        named = {code.signal for code in self.local_codes().values()} - {IGNORE, BLOOD_PRESSURE}
        if unknown := (named | self.units.keys()) - SIGNALS.keys():
            raise ValueError(
                f"unknown signal {', '.join(sorted(unknown))}; choose from {', '.join(SIGNALS)}"
            )
        if unknown := self.topics.keys() - TOPICS.keys():
            raise ValueError(
                f"unknown topic {', '.join(sorted(unknown))}; choose from {', '.join(TOPICS)}"
            )

    @property
    def zone(self) -> ZoneInfo:
        """For what people read, and type where a page names the zone."""
        return ZoneInfo(self.timezone or "UTC")

    @property
    def named_zone(self) -> ZoneInfo | None:
        """For what people type anywhere else."""
        return self.zone if self.timezone else None

    def source_zone(self, on_local: Callable[[], None] | None = None) -> tzinfo:
        """For a source's times. A live one passes `on_local`, to hear that a zone is needed."""
        return ZoneInfo(self.timezone) if self.timezone else UnknownZone(on_local)

    def ward_settings(self) -> dict[str, Setting]:
        named = (ward.strip().casefold() for ward in self.triage.intensive_care_wards)
        settings: dict[str, Setting] = dict.fromkeys(named, "intensive_care")
        return settings | super().ward_settings()

    def local_topics(self) -> dict[str, str]:
        return (
            dict.fromkeys(self.triage.skin_codes, "skin")
            | dict.fromkeys(self.triage.blood_culture_codes, "culture")
            | super().local_topics()
        )


def load_site(name: str | Path | None) -> Site:
    """Read a site file by its path, or a shipped one by its name."""
    if not name:
        return Site()
    shipped = {entry.name: entry for entry in files(__name__).joinpath("shipped").iterdir()}
    source = Path(name) if Path(name).is_file() else shipped.get(f"{str(name).lower()}.toml")
    if source is None:
        known = ", ".join(sorted(entry.removesuffix(".toml") for entry in shipped))
        raise ConfigurationError(f"There is no site file {name}. Shipped sites: {known}.")
    try:
        return msgspec.convert(tomllib.loads(source.read_text("utf-8-sig")), Site, strict=False)
    except UnicodeError:
        raise ConfigurationError(f"Site file {name} is not UTF-8 text.") from None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise ConfigurationError(f"Site file {name}: {error}") from None
