"""The `SEPSI_*` environment variables."""

import os
import re
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from sepsi.errors import ConfigurationError
from sepsi.runtime.clock import Clock
from sepsi.runtime.privacy import is_protected, read_secret
from sepsi.settings.fields import ANY_CASE
from sepsi.settings.identity_provider import IdentityProvider, LaunchingEhr
from sepsi.settings.partners import CdsClient, Webhook
from sepsi.site import load_site

T = TypeVar("T")

DEFAULT_SOURCE = "default"


def _other_variables() -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for variable, value in os.environ.items():
        prefix, _, name = variable.lower().partition("_")
        group, _, key = name.partition("_")
        if prefix == "sepsi" and value and Settings.model_fields.keys().isdisjoint((name, group)):
            groups.setdefault(group, {})[key] = value
    return groups


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SEPSI_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    # Every other `SEPSI_GROUP_KEY`, by group and key. Each source checks its own: see `of_source`.
    source_groups: dict[str, dict[str, Any]] = Field(default_factory=_other_variables, repr=False)
    webhook: Webhook | None = None
    cds: CdsClient | None = None
    site: str | None = Field(None, description="The site file, or `mimic`.")
    database_url: SecretStr | None = Field(
        None,
        description="`postgresql://user@host/database`. Without it, an embedded PostgreSQL starts.",
    )
    database_url_file: FilePath | None = Field(
        None, description="A file with that address, read at the start."
    )
    database_password: SecretStr | None = Field(
        None, description="The database password, if the address has none."
    )
    database_password_file: FilePath | None = Field(
        None, description="A file with that password, read at the start."
    )
    data_dir: Path = Field(
        Path("~/.local/share/sepsi"), description="Where the embedded PostgreSQL keeps its files."
    )
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    public_url: HttpUrl | None = Field(
        None,
        description="The address at which browsers and the EHR reach Sepsi. Sign-in, a launch and "
        "a CDS issuer need it.",
    )
    workers: int = Field(1, ge=1, le=64, description="API processes.")
    interval_minutes: float = Field(
        60,
        ge=1,
        le=1440,
        description="Time between cycles. Hourly cycles run at one minute past the hour.",
    )
    changes_minutes: float = Field(
        5,
        ge=0,
        le=1440,
        description="Time between pulls of changes, on servers that list everyone's changes in "
        "one search. `0` turns them off.",
    )
    reread_hours: float = Field(
        24,
        ge=0,
        le=72,
        description="How often each patient's recent records are read again, to find deletions. "
        "`0` is every cycle.",
    )
    retention_days: float = Field(
        30, ge=2, le=36500, description="How long a stay is kept whole after it ends."
    )
    history_retention_days: float = Field(
        730,
        ge=2,
        le=36500,
        description="How long what reports need of a stay is kept after it ends; never less than "
        "`SEPSI_RETENTION_DAYS`. If you set only that one, it is the limit for both.",
    )
    audit_retention_days: float = Field(
        365, ge=1, le=36500, description="How long audit entries are kept."
    )
    auth: Annotated[Literal["required", "none"], ANY_CASE] = Field(
        "required", description="`none` opens the API and the board to anyone who can reach them."
    )
    oidc: IdentityProvider | None = None
    launch: LaunchingEhr | None = None
    session_hours: float = Field(12, gt=0, le=720, description="How long a board sign-in lasts.")
    cors_origins: str = Field(
        "", description="Origins of browser apps that may call CDS Hooks, separated by spaces."
    )
    max_body_mb: float = Field(
        32, gt=0, le=4096, description="The largest Bundle or census that the API takes."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], ANY_CASE] = Field(
        "info", description="The least level that is logged."
    )
    clock: Clock = Clock()  # set by the demo and by tests

    @field_validator("cors_origins")
    @classmethod
    def _bare_origins(cls, text: str) -> str:
        origins = [each.rstrip("/").lower() for each in text.replace(",", " ").split()]
        if not all(re.fullmatch(r"https?://[\w.:\[\]-]+", each) for each in origins):
            raise ValueError("must be origins such as https://ehr.example.org")
        return " ".join(origins)

    @field_validator("oidc")
    @classmethod
    def _has_way_back(cls, oidc: IdentityProvider | None, info: ValidationInfo) -> Any:
        if oidc and oidc.client_id and not is_protected(str(info.data.get("public_url"))):
            raise ValueError("set SEPSI_PUBLIC_URL to the board's https:// address")
        return oidc

    @property
    def history_days(self) -> float:
        """A site that limited only `retention_days` meant that limit for everything."""
        given = self.model_fields_set
        if "retention_days" in given and "history_retention_days" not in given:
            return self.retention_days
        return max(self.history_retention_days, self.retention_days)

    def secret(self, name: str) -> str | None:
        """A setting that may instead be in the file that its `_FILE` form names."""
        path: Path | None = attrgetter(f"{name}_file")(self)
        given: SecretStr | None = attrgetter(name)(self)
        if path and given:
            name = name.replace(".", "_")
            raise ConfigurationError(f"Set SEPSI_{name.upper()} or its _FILE form, not both.")
        return read_secret(given, path)

    def of_source(self, kind: type[T], group: str, table: str) -> dict[str, T]:
        """A kind of source's own settings: from `SEPSI_GROUP_*`, and a table of the site file."""
        return self._named(kind, self.of_group(kind, group), table, "Source")

    def of_group(self, kind: type[T], group: str) -> T | None:
        given = self.source_groups.get(group)
        try:
            return kind(**given) if given else None
        except ValidationError as error:
            raise ConfigurationError(_explain(error, f"SEPSI_{group.upper()}_", "_")) from None

    def webhooks(self) -> dict[str, Webhook]:
        return self._named(Webhook, self.webhook, "webhooks", "Webhook")

    def cds_clients(self) -> dict[str, CdsClient]:
        found = self._named(CdsClient, self.cds, "cds_clients", "CDS client")
        if len({client.issuer for client in found.values()}) < len(found):
            raise ConfigurationError("Two CDS clients have the same issuer.")
        if found and not self.public_url:
            raise ConfigurationError(
                "Set SEPSI_PUBLIC_URL to the address at which the EHR calls Sepsi: "
                "the audience of its tokens is checked against it."
            )
        return found

    def launches(self) -> dict[str, LaunchingEhr]:
        found = self._named(LaunchingEhr, self.launch, "launches", "Launch")
        if len({ehr.fhir_url.rstrip("/") for ehr in found.values()}) < len(found):
            raise ConfigurationError("Two launches have the same FHIR address.")
        if found and not is_protected(str(self.public_url)):
            raise ConfigurationError(
                "A launch needs SEPSI_PUBLIC_URL: the board's https:// address."
            )
        return found

    def _named(self, kind: type[T], default: T | None, table: str, noun: str) -> dict[str, T]:
        """The one from the environment, and those in a table of the site file."""
        found = {DEFAULT_SOURCE: default} if default else {}
        for name, entry in getattr(load_site(self.site), table).items():
            if name in found or not re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
                raise ConfigurationError(
                    f"{noun} {name!r} needs a name of its own, in letters, digits, - and _."
                )
            try:
                found[name] = kind(**entry)
            except ValidationError as error:
                raise ConfigurationError(_explain(error, f"{table}.{name}.", ".")) from None
        return found


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        raise ConfigurationError(_explain(error, "SEPSI_", "_")) from None
    except SettingsError as error:
        raise ConfigurationError(f"A SEPSI_ setting is malformed: {error}") from None


def _explain(error: ValidationError, prefix: str, joiner: str) -> str:
    def name(location: tuple[int | str, ...]) -> str:
        path = joiner.join(map(str, location))
        return (prefix + (path.upper() if prefix.isupper() else path)).removesuffix(joiner)

    return "; ".join(
        f"{name(problem['loc'])}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()
    )
