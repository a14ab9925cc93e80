"""The settings of a webhook's receiver and of an EHR that calls CDS Hooks."""

import base64
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    model_validator,
)

from sepsi.errors import ConfigurationError
from sepsi.runtime.privacy import is_protected, read_secret
from sepsi.settings.fields import STRICT

_SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks


def _private(url: HttpUrl) -> HttpUrl:
    if not is_protected(str(url)):
        raise ValueError("must be https, unless it is on this machine")
    if url.username or url.password:
        raise ValueError("must not hold a user name or password")
    return url


SecureUrl = Annotated[HttpUrl, AfterValidator(_private)]


class Webhook(BaseModel):
    model_config = STRICT

    url: SecureUrl = Field(
        description="Receives every change to a `high` alert. It must be https, unless it is on "
        "the same machine. Redirects are not followed."
    )
    secret: SecretStr | None = Field(
        None,
        description="The signing key: at least 24 bytes in base64, with or without `whsec_`. To "
        "change it, list the new and the old for a while: messages are signed with both.",
    )
    secret_file: FilePath | None = Field(
        None, description="A file with that key, read for each message."
    )
    ca_file: FilePath | None = Field(None, description="PEM certificates of a private authority.")
    review: bool = Field(
        False,
        description="Also send the changes to `review` alerts. Check `data.alert.priority` before "
        "paging.",
    )

    def keys(self) -> list[bytes]:
        """Several, separated by white space, while one replaces another."""
        words = (read_secret(self.secret, self.secret_file) or "").split()
        try:
            keys = [base64.b64decode(word.removeprefix("whsec_"), validate=True) for word in words]
        except ValueError:
            keys = []
        if min(map(len, keys), default=0) < _SHORTEST_KEY:
            raise ConfigurationError(
                f"A webhook needs a secret of at least {_SHORTEST_KEY} bytes in base64. "
                "`openssl rand -base64 32` makes one."
            )
        return keys

    @model_validator(mode="after")
    def _one_secret(self) -> Self:
        if self.secret and self.secret_file:
            raise ValueError("set secret or secret_file, not both")
        self.keys()
        return self


class CdsClient(BaseModel):
    model_config = STRICT

    issuer: str = Field(
        min_length=1, description="The `iss` of the EHR's tokens. Needs `SEPSI_PUBLIC_URL`."
    )
    jwks_url: SecureUrl | None = Field(
        None, description="The address of its public keys. A token's own `jku` is never followed."
    )
    jwks_file: FilePath | None = Field(
        None, description="A file with its public keys, in place of the address."
    )
    source: str | None = Field(
        None,
        description="Limits this EHR to one source. Set it when Sepsi serves several hospitals.",
    )
    review: bool = Field(False, description="Also show cards for `review` alerts.")

    @model_validator(mode="after")
    def _one_key_set(self) -> Self:
        if bool(self.jwks_url) == bool(self.jwks_file):
            raise ValueError("set one of jwks_url and jwks_file")
        return self
