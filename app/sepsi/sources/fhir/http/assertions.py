"""Signed assertions that are exchanged for a token: SMART's, Microsoft Entra's and Google's."""

import base64
import json
import re
import time
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from sepsi.errors import ConfigurationError
from sepsi.runtime.privacy import read_secret
from sepsi.sources.fhir.http.connection import Connection

_SECONDS = 240  # under SMART's five minutes even if our clock is a little ahead
_PUBLIC_FIELDS: tuple[str, ...] = ("kty", "n", "e", "crv", "x", "y")
_PEM_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*-----", re.DOTALL)
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class Signer(NamedTuple):
    key: RSAKey | ECKey
    header: dict[str, str]

    def sign(self, **claims: object) -> str:
        now = int(time.time())
        claims |= {"iat": now, "exp": now + _SECONDS}
        return jwt.encode(dict(self.header), claims, self.key, algorithms=[self.header["alg"]])


class ServiceAccount(msgspec.Struct):
    """Google's JSON key file."""

    client_email: str
    private_key: str
    private_key_id: str = ""
    token_uri: str = "https://oauth2.googleapis.com/token"


def client_assertion(connection: Connection, token_url: str) -> dict[str, str]:
    """The form fields by which a client with a private key identifies itself."""
    signer, client = client_signer(connection), connection.client_id or ""
    claims: dict[str, object] = {"iss": client, "sub": client, "aud": token_url}
    form = {"client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}
    if "x5t" in signer.header or connection.profile == "azure":  # Entra asks for more than SMART
        claims["nbf"], form["client_id"] = int(time.time()), client
    return form | {"client_assertion": signer.sign(**claims, jti=str(uuid.uuid4()))}


def client_signer(connection: Connection) -> Signer:
    text = connection.secret("private_key")
    key = _private_key(text, "private_key")
    is_rsa = isinstance(key, RSAKey)
    certificates = read_secret(None, connection.certificate_file)
    if certificates is None and connection.profile == "azure" and "BEGIN CERTIFICATE" in text:
        certificates = text.replace("\\n", "\n")  # as exported from a key vault
    header = _thumbprints(certificates, key) if certificates else {}
    algorithm = connection.algorithm or ("ES384" if not is_rsa else "PS256" if header else "RS384")
    if (algorithm == "ES384") == is_rsa:
        raise ConfigurationError(f"private_key is not a key for the algorithm {algorithm}.")
    key_id = connection.key_id or header.get("x5t") or key.kid or key.thumbprint()
    return Signer(key, header | {"alg": algorithm, "kid": key_id})


def service_account_grant(connection: Connection) -> tuple[str, dict[str, str]]:
    """The token endpoint, and the form to post there."""
    try:
        account = msgspec.json.decode(connection.secret("service_account"), type=ServiceAccount)
    except ValueError:
        raise ConfigurationError(
            "service_account must be the JSON key of a Google service account."
        ) from None
    url = connection.token_url or account.token_uri
    if not connection.may_send_secret_to(url):
        raise ConfigurationError("The service account's token_uri must be https, as url is.")
    key = _private_key(account.private_key, "The service account's private_key")
    if not isinstance(key, RSAKey):
        raise ConfigurationError("The service account's private_key must be an RSA key.")
    header = {"alg": "RS256"} | ({"kid": account.private_key_id} if account.private_key_id else {})
    assertion = Signer(key, header).sign(
        iss=account.client_email, scope=connection.scopes or _GOOGLE_SCOPE, aud=url
    )
    grant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
    return url, {"grant_type": grant, "assertion": assertion}


def public_jwks(connections: Iterable[Connection]) -> dict[str, Any]:
    """The key set to register with authorization servers."""
    keys: list[dict[str, Any]] = []
    for connection in connections:
        if connection.auth_method == "private_key":
            key, header = client_signer(connection)
            fields: dict[str, Any] = dict(key.as_dict(private=False))
            public = {name: fields[name] for name in _PUBLIC_FIELDS if name in fields}
            entry: dict[str, Any] = {**public, **header, "use": "sig"}
            if entry not in keys:
                keys.append(entry)
    return {"keys": keys}


def _private_key(text: str, setting: str) -> RSAKey | ECKey:
    # A PEM key in an environment variable often has its line breaks spelled out.
    pem = _PEM_KEY.search(spelled := text.replace("\\n", "\n"))
    for kind in (RSAKey, ECKey):
        try:
            key = kind.import_key(
                json.loads(text) if text[:1] == "{" else pem[0] if pem else spelled
            )
            if key.is_private and key.as_dict().get("crv", "P-384") == "P-384":
                return key
        except (JoseError, ValueError, TypeError, KeyError):
            continue
    raise ConfigurationError(
        f"{setting} must be one unencrypted RSA or P-384 private key, as PEM or JWK."
    )


def _thumbprints(pem: str, key: RSAKey | ECKey) -> dict[str, str]:
    """Entra finds the registered certificate by one of these."""
    try:
        chain = x509.load_pem_x509_certificates(pem.encode())
    except ValueError:
        chain = []
    for certificate in chain:
        if certificate.public_key() == key.public_key:
            return {
                name: base64.urlsafe_b64encode(certificate.fingerprint(digest)).decode().rstrip("=")
                for name, digest in (("x5t", hashes.SHA1()), ("x5t#S256", hashes.SHA256()))
            }
    raise ConfigurationError("certificate_file must hold the PEM certificate of private_key.")
