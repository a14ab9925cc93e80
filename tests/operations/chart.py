"""The Helm chart's manifests, by `Kind/name`."""

import json
from functools import cache

import yaml

from tests.operations.files import CHART
from tests.operations.programs import output_of

LEAST = {
    "image": "registry.example.org/sepsi:1",
    "database": {"url": "postgresql://sepsi@postgres/sepsi"},
    "settings": {"SEPSI_FHIR_URL": "https://fhir.example.org/r4"},
}
EXAMPLE = yaml.safe_load((CHART / "example.yaml").read_text())


def render(values, *options, release="sepsi"):
    command = ["helm", "template", release, CHART, "--namespace=ward", "--values=-", *options]
    found = yaml.safe_load_all(output_of(*command, input=json.dumps(values)))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found if each}


@cache
def example():
    return render(EXAMPLE)


def pod_of(manifests):
    """The pod's spec, and its container's."""
    pod = manifests["Deployment/sepsi"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    return pod, container
