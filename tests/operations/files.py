"""What the deployment files hold."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"


def rules():
    groups = yaml.safe_load((DOCKER / "prometheus" / "rules.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def alert_names():
    return [rule["alert"] for rule in rules() if "alert" in rule]


def dashboard_queries():
    """Each with Grafana's variables filled in."""
    dashboard = json.loads((DOCKER / "grafana" / "dashboards" / "sepsi.json").read_text())
    return [
        target["expr"]
        .replace("$source", ".*")
        .replace("$score", "sofa")
        .replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
