"""The `SEPSI_HL7_*` variables."""

import ssl
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Self

from pydantic import BaseModel, Field, FilePath, field_validator, model_validator

from sepsi.errors import ConfigurationError


class Listening(BaseModel, frozen=True, hide_input_in_errors=True):
    port: int = Field(
        ge=1,
        le=65535,
        description="The MLLP port. Setting it turns the feed on; `serve --no-pull` does not "
        "listen.",
    )
    host: str = Field(
        "127.0.0.1",
        description="The address to listen on. Any but loopback needs `SEPSI_HL7_ALLOWED_SENDERS` "
        "or `SEPSI_HL7_CLIENT_CA_FILE`.",
    )
    allowed_senders: str = Field(
        "", description="Addresses or networks, separated by spaces. Others are disconnected."
    )
    certificate_file: FilePath | None = Field(
        None,
        description="Sepsi's own certificate, in PEM. Without it, messages travel in the clear.",
    )
    key_file: FilePath | None = Field(None, description="Its key, in PEM and not encrypted.")
    client_ca_file: FilePath | None = Field(
        None, description="Mutual TLS: a sender needs a certificate from this issuer."
    )
    source: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_-]{1,40}$",
        description="The source's name: by default `hl7`, or `default` with `SEPSI_FHIR_URL`. "
        "Required if the site file names sources.",
    )
    complete: bool = Field(
        False,
        description="Says that the feed carries every vital sign, result, order, dose and move "
        "that the FHIR server has. A server that is searched one patient at a time is then asked "
        "only at admissions, moves and re-reads, and where the feed falls silent.",
    )
    quiet_minutes: float = Field(
        30,
        gt=0,
        le=10_080,
        description="After this long without an accepted message, the source is failing.",
    )
    max_message_mb: float = Field(
        4, gt=0, le=64, description="A larger message is refused, and its bytes are not kept."
    )
    max_connections: int = Field(
        64, ge=1, le=1000, description="Per replica. Further ones are disconnected."
    )

    @field_validator("allowed_senders")
    @classmethod
    def _networks(cls, text: str) -> str:
        try:
            networks = [ip_network(each, strict=False) for each in text.replace(",", " ").split()]
        except ValueError:
            raise ValueError("must be addresses or networks, as in 10.1.2.3 10.1.4.0/28") from None
        if any(each.prefixlen == 0 for each in networks):
            raise ValueError("must name the senders, and not every address")
        return " ".join(map(str, networks))

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if (self.key_file or self.client_ca_file) and not self.certificate_file:
            raise ValueError("TLS needs SEPSI_HL7_CERTIFICATE_FILE")
        if not (_is_loopback(self.host) or self.allowed_senders or self.client_ca_file):
            raise ValueError(
                "MLLP has no sign-in, so to listen beyond this machine set "
                "SEPSI_HL7_ALLOWED_SENDERS, or SEPSI_HL7_CLIENT_CA_FILE for mutual TLS"
            )
        return self

    def allows(self, peer: str) -> bool:
        address = ip_address(peer)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        networks = self.allowed_senders.split()
        return not networks or any(address in ip_network(each) for each in networks)

    def tls(self) -> ssl.SSLContext | None:
        if not self.certificate_file:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # it trusts none of the system's issuers
        try:
            context.load_cert_chain(self.certificate_file, self.key_file, password="")
            if self.client_ca_file:
                context.load_verify_locations(self.client_ca_file)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError:
            raise ConfigurationError(
                "The SEPSI_HL7_ certificate, key and client CA files must be readable PEM, with "
                "a key that is not encrypted and belongs to the certificate."
            ) from None
        return context


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
