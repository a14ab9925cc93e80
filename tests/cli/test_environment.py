"""The names of the `SEPSI_` variables."""

import pytest

from sepsi.cli.environment import read_settings
from sepsi.errors import ConfigurationError
from tests.support.processes import run


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("DATABSE_URL", "DATABASE_URL"),
        ("INTERVAL_MINUTE", "INTERVAL_MINUTES"),
        ("WEBHOK_URL", "WEBHOOK_URL"),
        ("WEBHOOK_SECRT", "WEBHOOK_SECRET"),
        ("FHIR_CLIENTID", "FHIR_CLIENT_ID"),
        ("FIHR_URL", "FHIR_URL"),
        ("URL_FHIR", "FHIR_URL"),
        ("PROT", "PORT"),
    ],
)
def test_a_misspelt_name_stops_the_start(monkeypatch, typed, meant):
    monkeypatch.setenv(f"SEPSI_{typed}", "secret-value")
    with pytest.raises(ConfigurationError) as error:
        read_settings()
    assert str(error.value) == f"SEPSI_{typed} is not a setting. Did you mean SEPSI_{meant}?"


def test_other_programs_variables_stop_nothing(new_database):
    kubernetes = {
        "port": "tcp://10.0.0.7:80",
        "port_80_tcp_addr": "10.0.0.7",
        "service_host": "10.0.0.7",
        "service_port_http": "80",
        "fhir_port": "tcp://10.0.0.8:443",
        "webhook_service_host": "10.0.0.9",
    }
    others = {"test_data": "x", "api_key": "secret-value", "databse_url": ""}

    code, output = run("keys", "list", database_url=new_database(), **kubernetes, **others)

    assert code == 0, output
    assert output.count("unknown_setting") == output.count('"SEPSI_API_KEY", "nearest"') == 1
    assert "secret-value" not in output
