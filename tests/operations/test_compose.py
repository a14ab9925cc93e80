"""The Compose file is safe by default."""

import yaml

from tests.operations.files import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_ports_are_published_on_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith(("127.0.0.1:", "${PUBLISH_ADDRESS:-127.0.0.1}:")) for port in ports)


def test_no_password_has_a_default():
    passwords = [
        value
        for service in SERVICES.values()
        for name, value in service.get("environment", {}).items()
        if "PASSWORD" in name and value
    ]
    example = (ROOT / ".env.example").read_text().splitlines()
    assert passwords
    for password in passwords:
        variable, required, _ = password.removeprefix("${").partition(":?")
        assert required
        assert f"{variable}=" in example
