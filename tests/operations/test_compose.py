"""The Compose file is safe by default, and its services find each other."""

import json
import os
import re
import shutil
import signal
import time

import pytest
import yaml

from tests.operations.containers import IMAGE, OUTSIDE, private_network
from tests.operations.files import DASHBOARD, DOCKER, PANELS, ROOT, dashboard_queries, filled, rules
from tests.operations.hospital import FHIR_URL, admit_by_feed, fhir_server
from tests.operations.programs import needs, output_of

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


class Project:
    """A copy of the files, with `.env` filled in, as Compose itself resolves them."""

    def __init__(self, folder, *options, **variables):
        shutil.copytree(DOCKER, folder / "docker")
        shutil.copy(ROOT / "docker-compose.yml", folder)
        lines = [f"{name}='{value}'\n" for name, value in variables.items()]
        (folder / ".env").write_text((ROOT / ".env.example").read_text() + "".join(lines))
        self.config = folder / "docker" / "config"
        prometheus = folder / "docker" / "prometheus" / "prometheus.yml"
        prometheus.write_text(re.sub(r"interval: \w+", "interval: 1s", prometheus.read_text()))
        command = ["docker-compose", *options, "config", "--format=json"]
        resolved = output_of(*command, cwd=folder, env={"PATH": os.environ["PATH"]})
        self.services = json.loads(resolved.replace("$$", "$"))["services"]

    def create(self, network, name):
        service = self.services[name]
        aliases = (service["networks"]["default"] or {}).get("aliases", ())
        container = network.container(name, *aliases)
        for each in service.get("tmpfs", ()):
            container.temporary(each.partition(":")[0])
        for each in service.get("volumes", ()):
            if each["type"] == "bind":
                container.mount(each["source"], each["target"], not each.get("read_only"))
            else:
                container.volume(each["target"])
        return container

    def sepsi(self, network, name, *servers):
        service, container = self.services[name], self.create(network, name)
        container.as_sepsi()
        container.environment = IMAGE.environment | service.get("environment", {})
        for server in servers:
            container.beside(server)
        assert service["read_only"]
        command = service.get("command") or IMAGE.command
        container.start(*IMAGE.entrypoint, *command, init=service["init"])
        return container

    def prometheus(self, network, name):
        container = self.create(network, name)
        if not any(each["target"] == "/prometheus" for each in self.services[name]["volumes"]):
            container.volume("/prometheus")  # which its image declares
        container.mount(shutil.which("prometheus"), "/opt/prometheus")
        container.start("/opt/prometheus", *self.services[name]["command"])
        return container

    def ports(self, name):
        return [each["target"] for each in self.services[name]["ports"]]


PASSWORDS = {"DATABASE_PASSWORD": "p@ss/w$rd #1", "GRAFANA_PASSWORD": "other"}
needs_engine = needs("docker-compose", "prometheus", "bwrap", "ip")
SOURCES = yaml.safe_load((DOCKER / "grafana/datasources/prometheus.yml").read_text())


def ask(prometheus, query, **more):
    answer = prometheus.get(9090, "/api/v1/query", params={"query": query, **more})
    assert answer.status_code in (200, 503), answer.text  # the second while it starts
    return answer.is_success and answer.json()["data"]["result"]


@needs("docker-compose")
@pytest.mark.parametrize("given", PASSWORDS)
def test_compose_refuses_to_start_without_both_passwords(given, tmp_path):
    with pytest.raises(AssertionError, match="there is no default password"):
        Project(tmp_path, **{given: "something"})


@needs_engine
def test_the_hospital_profile_with_a_feed(tmp_path):
    project = Project(
        tmp_path / "project",
        **PASSWORDS,
        COMPOSE_FILE="docker-compose.yml:docker/hl7.yml",
        SEPSI_FHIR_URL=FHIR_URL,
        SEPSI_FHIR_TOKEN_FILE="/etc/sepsi/token",
        SEPSI_SITE="/etc/sepsi/site.toml",
        SEPSI_HL7_ALLOWED_SENDERS=OUTSIDE,
    )
    for name, text in {"token": "sesame", "site.toml": "alerts.silent = true"}.items():
        (project.config / name).write_text(text)
        os.chown(project.config / name, -1, 10001 if os.geteuid() == 0 else -1)
        (project.config / name).chmod(0o640)
    assert set(project.services) == {"sepsi", "postgres", "prometheus", "grafana"}
    assert "other" not in project.services["sepsi"]["environment"].values()

    with private_network(tmp_path) as network:
        service, database = project.services["postgres"], project.create(network, "postgres")
        database.as_postgres(service["environment"])
        database.start(*service["command"])
        database.until(lambda: "ready to accept" in database.log)
        database.run(*service["healthcheck"]["test"][1:])
        sepsi = project.sepsi(network, "sepsi", fhir_server("sesame"))
        prometheus = project.prometheus(network, "prometheus")
        web, mllp = project.ports("sepsi")

        sepsi.until(lambda: sepsi.get(web, "/healthz").is_success)
        assert b"MSA|AA" in admit_by_feed(sepsi.address, mllp)
        prometheus.until(lambda: ask(prometheus, "source:sepsi_active_stays == 2"))
        assert ask(prometheus, 'up{job="sepsi"} == 1 and on () sepsi_silent_mode == 1')
        sepsi.run(*IMAGE.health_check)
        [port] = project.ports("prometheus")
        loaded = rules(prometheus.get(port, "/api/v1/rules").json()["data"])
        assert len(loaded) == len(rules())
        assert [each["name"] for each in loaded if each["health"] == "err"] == []

        # Grafana is not started, but its address for Prometheus is tried on the same network.
        [source] = SOURCES["datasources"]
        assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}
        fetch = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
        sepsi.run("python", "-c", fetch, f"{source['url']}/-/ready")

        database.signal(signal.SIGINT)
        with pytest.raises(AssertionError):
            sepsi.run(*IMAGE.health_check)


@needs_engine
def test_the_demo_profile_fills_the_dashboard(tmp_path):
    project = Project(tmp_path / "project", "--profile=demo", **PASSWORDS)
    assert set(project.services) == {"demo", "demo-prometheus", "grafana"}

    with private_network(tmp_path) as network:
        demo = project.sepsi(network, "demo")
        prometheus = project.prometheus(network, "demo-prometheus")
        [key] = demo.until(lambda: re.findall(r"API key +(\S+)", demo.log))
        [port] = project.ports("demo")
        demo.get(port, "/v1/scores", headers={"Authorization": f"Bearer {key}"}).raise_for_status()
        requests = (
            'count_over_time(sepsi_http_request_duration_seconds_count{route="/v1/scores"}[1m])'
        )
        prometheus.until(
            lambda: ask(prometheus, f"{requests} > 1 and on () source:sepsi_active_stays")
        )

        def is_empty(panel):
            # Its subqueries take a sample a minute, so they are asked a little ahead too.
            queries, times = dashboard_queries([panel]), (time.time(), time.time() + 150)
            answers = [ask(prometheus, query, time=at) for query in queries for at in times]
            return not any(answers)

        empty = {panel["title"] for panel in PANELS if is_empty(panel)}
        assert empty - {"Time to the first answer, over 24 hours"} == {  # someone may have answered
            *("HL7 v2 messages in 10 minutes", "HL7 v2 messages that wait"),
            "Oldest undelivered alert",
        }
        for variable in DASHBOARD["templating"]["list"]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            offered = {each["metric"][label] for each in ask(prometheus, filled(series))}
            assert any(re.fullmatch(filled(f"${label}"), each) for each in offered)


def test_grafana_is_given_the_dashboard():
    mounts = dict(each.split(":")[1::-1] for each in SERVICES["grafana"]["volumes"])
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    folder, _, name = home.rpartition("/")
    [provider] = yaml.safe_load((ROOT / mounts[folder] / "provider.yml").read_text())["providers"]

    assert provider["options"]["path"] == folder
    assert json.loads((ROOT / mounts[folder] / name).read_text()) == DASHBOARD
