"""The address, credentials and kind of one FHIR source."""

import re
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sepsi.runtime.privacy import read_secret
from sepsi.sources.fhir.http.profiles import PROFILES, Profile

Secret = Literal["token", "client_secret", "private_key", "service_account"]
_SECRETS: tuple[Secret, ...] = get_args(Secret)


class Connection(BaseModel):
    """One FHIR source. The way to authenticate follows from which secret is set."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    url: str = Field(description="The base address of the FHIR R4 server.")
    profile: str = Field("generic", description=f"Kind of server: {', '.join(PROFILES)}.")
    census: str = Field(
        "search", description="Who is watched: `search`, `pushed`, `Group/ID` or `List/ID`."
    )
    token: SecretStr | None = Field(None, description="A fixed bearer token.")
    token_file: FilePath | None = Field(
        None, description="A file with that token. A change needs no restart."
    )
    client_id: str | None = Field(None, description="The OAuth client's id.")
    client_secret: SecretStr | None = Field(None, description="Its secret, sent by HTTP Basic.")
    client_secret_file: FilePath | None = Field(
        None, description="A file with that secret. A change needs no restart."
    )
    private_key: SecretStr | None = Field(
        None, description="RSA or P-384 key for SMART Backend Services, as PEM or JWK."
    )
    private_key_file: FilePath | None = Field(
        None, description="A file with that key. A change needs no restart."
    )
    key_id: str | None = Field(
        None,
        description="The `kid` of signed assertions; by default the key's own, or its thumbprint.",
    )
    certificate_file: FilePath | None = Field(
        None, description="PEM certificate of the private key, as registered with Microsoft Entra."
    )
    algorithm: Literal["RS256", "RS384", "PS256", "ES384"] | None = Field(
        None,
        description="How assertions are signed; by default as the key implies, or PS256 with a "
        "certificate.",
    )
    service_account: SecretStr | None = Field(None, description="A Google service account's key.")
    service_account_file: FilePath | None = Field(None, description="The JSON file with that key.")
    token_url: str | None = Field(
        None,
        description="The token endpoint; by default from `.well-known/smart-configuration`. It "
        "must be https if the server is.",
    )
    scopes: str | None = Field(
        None,
        description="OAuth scopes, separated by spaces; by default `system/TYPE.read` for each "
        "type.",
    )
    ca_file: FilePath | None = Field(None, description="PEM certificates of a private authority.")
    client_cert: FilePath | None = Field(None, description="PEM certificate for mutual TLS.")
    client_key: FilePath | None = Field(None, description="Its key, if in a separate file.")
    timeout: float = Field(
        60, gt=0, le=3600, description="Seconds for a whole answer, however slowly it arrives."
    )
    concurrency: int = Field(4, ge=1, le=64, description="Most requests in flight at once.")
    per_patient: bool | None = Field(
        None, description="Search one patient at a time; by default as the profile says."
    )
    last_updated: bool | None = Field(
        None, description="Search by `_lastUpdated`; by default as the profile says."
    )
    write_flags: bool = Field(False, description="Write `high` alerts to the server as Flags.")
    write_risks: bool = Field(False, description="Write scores to the server as RiskAssessments.")

    @property
    def behaviour(self) -> Profile:
        """The named profile with this connection's overrides."""
        changes: dict[str, object] = {}
        if self.per_patient is not None:
            changes["per_patient"] = self.per_patient
        if self.per_patient:
            changes["ids_per_search"] = 1
        if self.last_updated is not None:
            every_type = PROFILES["generic"].last_updated
            changes["last_updated"] = every_type if self.last_updated else frozenset()
        return PROFILES[self.profile].model_copy(update=changes)

    @property
    def auth_method(self) -> Secret | None:
        """The secret that authenticates this connection, if any."""
        return next(iter(self._given_secrets()), None)

    def secret(self, name: Secret) -> str:
        return read_secret(getattr(self, name), getattr(self, f"{name}_file")) or ""

    def may_send_secret_to(self, url: str) -> bool:
        """A token endpoint must be no less protected than the server itself."""
        schemes = ("https://",) if self.url.lower().startswith("https") else ("https://", "http://")
        return url.lower().startswith(schemes)

    def _given_secrets(self) -> list[Secret]:
        return [name for name in _SECRETS if getattr(self, name) or getattr(self, f"{name}_file")]

    @model_validator(mode="before")
    @classmethod
    def _blank_means_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {k: v.strip() if isinstance(v, str) else v for k, v in given.items()}
        return {key: value for key, value in given.items() if value != ""}

    @field_validator("url", "token_url")
    @classmethod
    def _web_address(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or re.search(r"[\x00-\x20]", url):
            raise ValueError("must be an address such as https://fhir.example.org/r4")
        if "@" in parts.netloc:
            raise ValueError("must not hold a user name or password")
        if info.field_name == "token_url":
            return url
        if "?" in url or "#" in url:
            raise ValueError("must be the server's base address, without a query")
        return url.rstrip("/").removesuffix("/metadata")

    @field_validator("profile")
    @classmethod
    def _known_profile(cls, name: str) -> str:
        if name.lower() not in PROFILES:
            raise ValueError(f"must be one of {', '.join(PROFILES)}")
        return name.lower()

    @field_validator("census")
    @classmethod
    def _known_census(cls, census: str) -> str:
        if census.lower() in ("search", "pushed"):
            return census.lower()
        if match := re.fullmatch(r"(group|list)/([^/\s]+)", census, re.IGNORECASE):
            return f"{match[1].title()}/{match[2]}"
        raise ValueError("must be search, pushed, Group/ID or List/ID")

    @field_validator("algorithm", mode="before")
    @classmethod
    def _upper_case(cls, name: Any) -> Any:
        return name.upper() if isinstance(name, str) else name

    @field_validator("scopes", mode="before")
    @classmethod
    def _joined_scopes(cls, scopes: Any) -> Any:
        if isinstance(scopes, list):
            scopes = " ".join(map(str, scopes))
        return " ".join(scopes.replace(",", " ").split()) if isinstance(scopes, str) else scopes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        secrets = self._given_secrets()
        for name in secrets:
            if getattr(self, name) and getattr(self, f"{name}_file"):
                raise ValueError(f"set {name} or {name}_file, not both")
        if len(secrets) > 1:
            raise ValueError(f"set only one of {' and '.join(secrets)}")
        oauth = self.auth_method in ("client_secret", "private_key")
        if oauth and not self.client_id:
            raise ValueError(f"{self.auth_method} needs client_id")
        for setting in ("client_id", "token_url", "scopes"):
            of_account = self.auth_method == "service_account" and setting != "client_id"
            if getattr(self, setting) and not (oauth or of_account):
                raise ValueError(f"{setting} needs client_secret or private_key")
        if self.token_url and not self.may_send_secret_to(self.token_url):
            raise ValueError("token_url must be https, as url is")
        for setting in ("key_id", "certificate_file", "algorithm"):
            if getattr(self, setting) and self.auth_method != "private_key":
                raise ValueError(f"{setting} needs private_key")
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert")
        if self.client_cert and urlsplit(self.url).scheme != "https":
            raise ValueError("client_cert needs an https url")
        return self
