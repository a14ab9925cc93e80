"""The `SEPSI_OIDC_*` and `SEPSI_LAUNCH_*` settings."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FilePath,
    SecretStr,
    model_validator,
)

from sepsi.runtime.privacy import is_protected
from sepsi.settings.fields import ANY_CASE, STRICT


def _encrypted(url: str) -> str:
    if not is_protected(url):
        raise ValueError("must be an https:// address")
    return url


_Issuer = Annotated[str, AfterValidator(_encrypted)]  # compared as text, so not normalised


class IdentityProvider(BaseModel):
    model_config = STRICT

    issuer: _Issuer = Field(
        description="The provider's `https://` issuer. Its endpoints and keys are discovered."
    )
    client_id: str | None = Field(
        None, description="Turns on sign-in to the board. Needs `SEPSI_PUBLIC_URL`."
    )
    client_secret: SecretStr | None = Field(
        None, description="The client's secret. Leave it out for a public client."
    )
    client_secret_file: FilePath | None = Field(
        None, description="A file with that secret, read at the start."
    )
    audience: str | None = Field(
        None,
        description="Turns on bearer tokens for `/v1`, which must have this `aud`. If it equals "
        "the client id, ID tokens pass too.",
    )
    scopes: str = Field("openid profile", description="Scopes asked for at sign-in.")
    name_claim: str = Field(
        "preferred_username",
        description="Names the person in alerts and the audit trail. Without it, `sub` does. "
        "Accounts are told apart by `sub` alone.",
    )
    roles_claim: str = Field(
        "roles",
        description="Holds the roles or groups. Dots reach into objects, as in "
        "`realm_access.roles`.",
    )
    # A bare `admin` would let in whoever administers anything else at the hospital.
    reader_roles: str = Field(
        "sepsi-reader",
        description="The values that make a reader, separated by commas and matched exactly.",
    )
    clinician_roles: str = Field("sepsi-clinician", description="Those that make a clinician.")
    admin_roles: str = Field("sepsi-admin", description="Those that make an admin.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.client_id or self.audience):
            raise ValueError("set SEPSI_OIDC_CLIENT_ID for the board, or _AUDIENCE for the API")
        return self


class LaunchingEhr(BaseModel):
    model_config = STRICT

    fhir_url: _Issuer = Field(
        description="The EHR's FHIR address. A launch with any other `iss` is refused, and that "
        "address is never called."
    )
    client_id: str = Field(min_length=1, description="Sepsi's id as an app in the EHR.")
    client_secret: SecretStr | None = Field(
        None,
        description="Leave it out for a public client. Signed client assertions are not supported.",
    )
    client_secret_file: FilePath | None = Field(None, description="A file with that secret.")
    scopes: str = Field(
        "launch openid fhirUser profile",
        description="Sepsi reads nothing with the access token, so it needs no scope for data.",
    )
    source: str | None = Field(
        None,
        description="The source that has this EHR's patient ids; by default the one at its "
        "address.",
    )
    role: Annotated[Literal["reader", "clinician"], ANY_CASE] = Field(
        "reader", description="`clinician` also lets the user answer that patient's alerts."
    )
