"""The `SEPSI_OIDC_*` and `SEPSI_LAUNCH_*` settings."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    field_validator,
    model_validator,
)

from sepsi.runtime.privacy import is_protected

_STRICT = ConfigDict(
    frozen=True, extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True
)


def _encrypted(url: str) -> str:
    if not is_protected(url):
        raise ValueError("must be an https:// address")
    return url


_Issuer = Annotated[str, AfterValidator(_encrypted)]  # compared as text, so not normalised


class IdentityProvider(BaseModel):
    model_config = _STRICT

    issuer: _Issuer = Field(description="The provider's issuer address.")
    client_id: str | None = Field(None, description="Turns on sign-in to the board.")
    client_secret: SecretStr | None = Field(None, description="Leave out for a public client.")
    client_secret_file: FilePath | None = Field(None, description="File with the client secret.")
    audience: str | None = Field(None, description="Turns on bearer tokens with this `aud`.")
    scopes: str = Field("openid profile", description="Scopes asked for at sign-in.")
    name_claim: str = Field("preferred_username", description="Names the person in the records.")
    roles_claim: str = Field("roles", description="Holds the roles. Dots reach into objects.")
    # A bare `admin` would let in whoever administers anything else at the hospital.
    reader_roles: str = Field("sepsi-reader", description="Values that make a reader.")
    clinician_roles: str = Field("sepsi-clinician", description="Values that make a clinician.")
    admin_roles: str = Field("sepsi-admin", description="Values that make an admin.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.client_id or self.audience):
            raise ValueError("set SEPSI_OIDC_CLIENT_ID for the board, or _AUDIENCE for the API")
        return self


class LaunchingEhr(BaseModel):
    model_config = _STRICT

    fhir_url: _Issuer = Field(description="The EHR's FHIR address, which it sends as `iss`.")
    client_id: str = Field(min_length=1, description="Sepsi's id as an app in the EHR.")
    client_secret: SecretStr | None = Field(None, description="Leave out for a public client.")
    client_secret_file: FilePath | None = Field(None, description="File with the client secret.")
    scopes: str = Field("launch openid fhirUser profile", description="Scopes asked for.")
    source: str | None = Field(None, description="The source with this EHR's patient ids.")
    role: Literal["reader", "clinician"] = Field("reader", description="For the launch's stay.")

    @field_validator("role", mode="before")
    @classmethod
    def _any_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word
