"""What the Helm chart renders, and what it refuses."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kubernetes_validate import validate

from tests.operations.chart import EXAMPLE, LEAST, example, pod_of, render
from tests.operations.files import CHART, DASHBOARD, rules
from tests.operations.programs import needs, output_of

pytestmark = needs("helm")

FILE = {"secret": "mine", "key": "it"}
RARE = LEAST | {
    "replicas": 1,
    "database": {"url": ""},
    "settings": {},
    "secretFiles": {"SEPSI_DATABASE_URL_FILE": FILE, "SEPSI_HL7_CLIENT_CA_FILE": FILE},
    "hl7": {"enabled": True, "service": {"type": "NodePort", "nodePort": 32575}},
    "service": {"port": 80, "annotations": {"a": "b"}},
    "imagePullSecrets": [{"name": "registry"}],
    "podSecurityContext": dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"]),
    "serviceAccountName": "mine",
    "priorityClassName": "clinical",
    "podLabels": {"team": "icu"},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"a": "b"},
    "tolerations": [{"key": "a", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}


def test_helm_finds_no_fault():
    output_of("helm", "lint", "--strict", CHART, "--values", CHART / "example.yaml")


@pytest.mark.parametrize(
    ("values", "version"), [(EXAMPLE, "1.27"), (EXAMPLE, "1.34"), (LEAST, "1.34"), (RARE, "1.34")]
)
def test_kubernetes_knows_every_field(values, version):
    for manifest in render(values).values():
        if not manifest["apiVersion"].startswith("monitoring.coreos.com"):
            validate(manifest, version, strict=True)


def test_by_default_nothing_is_published_and_the_pod_is_restricted():
    manifests = render(LEAST)
    pod, container = pod_of(manifests)

    assert set(manifests) == {"Deployment/sepsi", "Service/sepsi", "PodDisruptionBudget/sepsi"}
    assert manifests["Service/sepsi"]["spec"].get("type", "ClusterIP") == "ClusterIP"
    assert not pod["automountServiceAccountToken"]
    # What Kubernetes' `restricted` Pod Security Standard asks for
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["securityContext"]["allowPrivilegeEscalation"] is False
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}


def test_the_services_and_the_scrape_lead_to_the_pod():
    manifests = example()
    labels = manifests["Deployment/sepsi"]["spec"]["template"]["metadata"]["labels"]
    ports = {each["name"] for each in pod_of(manifests)[1]["ports"]}
    web, mllp = manifests["Service/sepsi"], manifests["Service/sepsi-mllp"]
    scrape = manifests["ServiceMonitor/sepsi"]["spec"]

    for service in (web["spec"], mllp["spec"]):
        assert service["selector"].items() <= labels.items()
        assert service["ports"][0]["targetPort"] in ports
    assert scrape["selector"]["matchLabels"].items() <= web["metadata"]["labels"].items()
    assert scrape["endpoints"][0]["port"] == web["spec"]["ports"][0]["name"]
    assert scrape["endpoints"][0]["relabelings"][0]["replacement"] == "ward/sepsi"
    assert mllp["spec"]["externalTrafficPolicy"] == "Local"
    assert mllp["spec"]["loadBalancerSourceRanges"] == ["10.1.2.3/32", "10.1.4.0/28"]


def test_a_packaged_chart_carries_the_rules_and_the_dashboard(tmp_path):
    output_of("helm", "package", CHART, "--destination", tmp_path)
    [package] = tmp_path.iterdir()
    arguments = ["--namespace=ward", "--values", CHART / "example.yaml"]

    assert output_of("helm", "template", "sepsi", package, *arguments) == output_of(
        "helm", "template", "sepsi", CHART, *arguments
    )
    assert json.loads(example()["ConfigMap/sepsi-dashboard"]["data"]["sepsi.json"]) == DASHBOARD
    installed = rules(example()["PrometheusRule/sepsi"]["spec"])
    assert len(installed) == len(rules())
    for rule in installed:
        assert not re.search(r'\b(up|sepsi_[\w:]++)(?!\{job="ward/sepsi")', rule["expr"])


@pytest.mark.parametrize("release", ["7.live", "st-marys-sepsi", "x" * 53])
def test_any_release_name_gives_valid_names_that_the_dashboard_lists(release):
    manifests = render(EXAMPLE, release=release)
    [job] = re.findall(r'job=~"(.*?)"', DASHBOARD["templating"]["list"][0]["query"])

    for name in (key.partition("/")[2] for key in manifests if key.startswith("Service/")):
        assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name)
        assert re.fullmatch(job, f"ward/{name}")


def test_a_changed_site_file_starts_new_pods():
    assert pod_of(render(EXAMPLE | {"site": 'timezone = "UTC"'})) != pod_of(example())


def test_settings_reach_the_pod_as_they_were_written():
    given = {"A": 12345678, "B": 0.5, "C": False, "D": 'a "b": $(A)\n#', "E": "007", "NO": "no"}
    _, container = pod_of(render(LEAST | {"settings": LEAST["settings"] | given}))

    found = {each["name"]: each["value"] for each in container["env"]}
    assert [found[k] for k in given] == ["12345678", "0.5", "false", 'a "b": $$(A)\n#', "007", "no"]


@pytest.mark.parametrize(
    "site", ["[sources.north]\nurl = 'a'", "\ufeff[ sources ]\nnorth.url = 'a'"]
)
def test_the_site_file_may_name_the_only_source(site):
    assert "Deployment/sepsi" in render(LEAST | {"settings": {}, "site": site})


@pytest.mark.parametrize(
    ("values", "messages"),
    [
        ({}, ["Set image", "database.url or", "Name a source"]),
        (
            {"image": "example.org:5000/sepsi", "database": {"url": "postgres://a:hunter2@b/c"}},
            ["a tag other than latest", "Move the password"],
        ),
        (
            {"image": "sepsi:latest", "database": {"url": "b"}, "site": "site.toml"},
            ["a tag other than latest", "must look like postgresql://", "--set-file"],
        ),
        (
            {"hl7": {"enabled": True}, "database": {"url": "postgres://b?password=hunter2"}},
            ["MLLP has no sign-in", "Move the password"],
        ),
        (
            {
                "settings": {"SEPSI_FHIR_TOKEN": "hunter2", "SEPSI_PORT": 80, "BIG": 10**20}
                | {"SEPSI_FHIR_CA_FILE": "ca.pem", "SEPSI_HL7_SOURCE": "north"},
                "secretFiles": {"SEPSI_WEBHOOK_SECRET": FILE, "SEPSI_HL7_KEY_FILE": FILE},
            },
            [
                *(
                    "use secretFiles.SEPSI_FHIR_TOKEN_FILE",
                    "Set service.port",
                    "Quote settings.BIG",
                ),
                *("CA_FILE names a file", "name it SEPSI_WEBHOOK_SECRET_FILE"),
                *("SOURCE needs hl7.enabled", "KEY_FILE needs hl7.enabled"),
            ],
        ),
        (
            {"replicaCount": 3, "secretFiles": {"a": {"secret": "b"}}}
            | {"hl7": {"allowedSenders": ["0.0.0.0/0"]}, "podSecurityContext": {"runAsUser": 0}},
            ["replicaCount", "key", "allowedSenders", "runAsUser"],
        ),
    ],
)
def test_every_mistake_is_named_at_once(values, messages):
    with pytest.raises(AssertionError) as refusal:
        render(values)

    assert [each for each in messages if each not in str(refusal.value)] == []
    assert "hunter2" not in str(refusal.value).partition("\nassert ")[0]


@pytest.fixture
def cluster(tmp_path):
    """Helm's options for an API server that has nothing but a running release of `LEAST`."""

    def offering(kind):
        return {"resources": [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True}]}

    apps = {"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}
    answers = {
        "/version": {"major": "1", "minor": "34", "gitVersion": "v1.34.0"},
        "/api": {"versions": ["v1"]},
        "/api/v1": offering("Service"),
        "/apis": {"groups": [apps]},
        "/apis/apps/v1": offering("Deployment"),
        "/apis/apps/v1/namespaces/ward/deployments/sepsi": render(LEAST)["Deployment/sepsi"],
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path.partition("?")[0])
            self.send_response(200 if answer else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer or {}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        (config := tmp_path / "kubeconfig").touch(0o600)
        yield [
            *(f"--kube-apiserver={address}", f"--kubeconfig={config}", "--dry-run=server"),
            *("--is-upgrade", "--disable-openapi-validation", "--set=replicas=1"),
        ]
        server.shutdown()


def test_old_pods_outlast_new_ones_only_if_they_run_the_same_image(cluster):
    def strategy(changes, *options):
        return render(LEAST | changes, *options)["Deployment/sepsi"]["spec"]["strategy"]

    assert strategy({"startupMinutes": 5}, *cluster)["rollingUpdate"]["maxUnavailable"] == 0
    assert strategy({"image": "registry.example.org/sepsi:2"}, *cluster) == {"type": "Recreate"}
    assert strategy({}) == {"type": "Recreate"}  # rendered without a cluster to ask
