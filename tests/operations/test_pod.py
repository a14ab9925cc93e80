"""The chart's pod as it is rendered: its own command, variables, files, user and probes."""

import base64
import os
import signal

from tests.operations.chart import LEAST, pod_of, render
from tests.operations.containers import IMAGE, OUTSIDE, private_network
from tests.operations.hospital import FHIR_URL, admit_by_feed, fhir_server
from tests.operations.programs import needs

pytestmark = needs("helm", "bwrap", "ip")

PASSWORD = "p@ss/w$rd #1"
VALUES = LEAST | {
    "settings": {"SEPSI_FHIR_URL": FHIR_URL, "SEPSI_RETENTION_DAYS": 45},
    "secretFiles": {
        "SEPSI_DATABASE_PASSWORD_FILE": {"secret": "database", "key": "password"},
        "SEPSI_FHIR_TOKEN_FILE": {"secret": "ehr", "key": "token"},
    },
    "site": '[alerts]\nsilent_wards = ["Gériatrie"]',
    "hl7": {"enabled": True, "allowedSenders": [OUTSIDE]},
}
SECRETS = {"database": {"password": f"{PASSWORD}\n".encode()}, "ehr": {"token": b"first"}}
# What a platform that overrides enableServiceLinks would add for the chart's two Services
LINKS = {"SEPSI_SERVICE_HOST": "10.0.0.1", "SEPSI_PORT_8000_TCP": "tcp://10.0.0.1:8000"}
LINKS |= {"SEPSI_MLLP_PORT": "tcp://10.0.0.2:2575", "SEPSI_PORT": "tcp://10.0.0.1:8000"}


class Pod:
    """Does a kubelet's work."""

    def __init__(self, network, name, manifests):
        pod, self._spec = pod_of(manifests)
        self.container = container = network.container(name)
        self.fhir = container.beside(fhir_server("first"))
        self.ports = {each["name"]: each["containerPort"] for each in self._spec["ports"]}
        self.secrets = SECRETS | {
            each["metadata"]["name"]: {k: base64.b64decode(v) for k, v in each["data"].items()}
            for each in manifests.values()
            if each["kind"] == "Secret"
        }
        self._context, self._volumes = pod["securityContext"], pod["volumes"]
        paths = {each["name"]: each["mountPath"] for each in self._spec["volumeMounts"]}
        for volume in self._volumes:
            if "emptyDir" in volume:
                container.temporary(paths[volume["name"]])
            else:
                (container.folder / volume["name"]).mkdir()
                container.mount(container.folder / volume["name"], paths[volume["name"]])
        self.write_secrets()
        container.as_sepsi()
        container.user = f"{self._context['runAsUser']}:{self._context['runAsGroup']}"
        own = {each["name"]: each["value"] for each in self._spec["env"]}
        container.environment = IMAGE.environment | LINKS | own
        assert self._spec["securityContext"]["readOnlyRootFilesystem"]
        container.start(*IMAGE.entrypoint, *self._spec["args"])

    def write_secrets(self):
        for volume in self._volumes:
            if source := volume.get("secret"):
                files = self.secrets[source["secretName"]]
            elif source := volume.get("projected"):
                files = {
                    item["path"]: self.secrets[each["secret"]["name"]][item["key"]]
                    for each in source["sources"]
                    for item in each["secret"]["items"]
                }
            for name, content in files.items() if source else ():
                (file := self.container.folder / volume["name"] / name).write_bytes(content)
                os.chown(file, 0, self._context["fsGroup"])
                file.chmod(source["defaultMode"])

    def get(self, path, **options):
        return self.container.get(self.ports["http"], path, **options)

    def passes(self, probe):
        request = self._spec[f"{probe}Probe"]["httpGet"]
        return self.container.get(self.ports[request["port"]], request["path"]).is_success

    def until_feed_is(self, *states):
        self.container.until(lambda: self.get("/readyz").json()["feed"]["state"] in states)


def test_two_pods_through_a_start_a_rotation_two_outages_and_a_stop(tmp_path):
    manifests = render(VALUES)
    with private_network(tmp_path) as network:
        database = network.container("postgres")
        database.volume("/var/lib/postgresql")
        database.as_postgres(
            {"POSTGRES_USER": "sepsi", "POSTGRES_DB": "sepsi", "POSTGRES_PASSWORD": PASSWORD}
        )
        database.start("postgres")
        database.until(lambda: "ready to accept" in database.log)

        # Both start at once on an empty database. One migrates it, and one leads.
        pods = [Pod(network, name, manifests) for name in ("a", "b")]
        for pod in pods:
            pod.container.until(lambda pod=pod: pod.passes("startup"))
            assert b"MSA|AA" in admit_by_feed(pod.container.address, pod.ports["mllp"])
            pod.until_feed_is("ok")
            assert pod.passes("liveness")
            assert pod.passes("readiness")
        [leader] = [pod for pod in pods if '"leading"' in pod.container.log]
        [standby] = [pod for pod in pods if pod is not leader]
        assert "sepsi_silent_wards 1.0" in standby.get("/metrics").text

        key = standby.container.run("sepsi", "keys", "create", "first", "--role", "admin").strip()
        signed = {"headers": {"Authorization": f"Bearer {key}"}}
        assert standby.get("/v1/scores").status_code == 401
        assert len(standby.get("/v1/scores", **signed).json()["items"]) == 2

        # The leader stops cleanly as process 1. The standby takes over, and finds FHIR closed.
        standby.fhir.auth.token = "second"
        assert leader.container.signal(signal.SIGTERM) == 0
        standby.container.until(lambda: '"leading"' in standby.container.log)
        standby.until_feed_is("down", "degraded")
        assert standby.passes("liveness")
        assert standby.passes("readiness")
        assert standby.get("/v1/scores", **signed).is_success

        standby.secrets["ehr"] = {"token": b"second"}
        standby.write_secrets()
        pull = f"http://{standby.container.address}:8000/v1/notifications/default"
        standby.container.http.post(pull, **signed).raise_for_status()
        standby.until_feed_is("ok")

        # Without PostgreSQL it is taken out of service, but not restarted.
        database.signal(signal.SIGINT)
        assert not standby.passes("readiness")
        assert standby.passes("liveness")

        logs = leader.container.log + standby.container.log
        assert [word for word in (PASSWORD, "unknown_setting", "Traceback") if word in logs] == []
