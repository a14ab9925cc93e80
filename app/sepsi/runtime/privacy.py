"""Keeps secrets and patient data off open networks, and reads secrets from their files."""

from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from sepsi.errors import ConfigurationError

LOOPBACK = ("localhost", "127.0.0.1", "::1")
# For httpx's `mounts`. A proxy from the environment would take these off the machine, unencrypted.
UNPROXIED = dict.fromkeys(
    f"all://[{host}]" if ":" in host else f"all://{host}" for host in LOOPBACK
)


def is_protected(url: str) -> bool:
    """What is sent there is encrypted, or never leaves the machine."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)


def read_secret(given: SecretStr | None, file: Path | None) -> str | None:
    """A file is read at each call, so that a rotated secret needs no restart."""
    if file is None:
        return given.get_secret_value() if given else None
    try:
        text = file.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError):
        raise ConfigurationError(f"Cannot read {file} as UTF-8 text.") from None
    if not text:
        raise ConfigurationError(f"{file} is empty.")
    return text
