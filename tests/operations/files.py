"""What the deployment files hold."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"
CHART = ROOT / "helm" / "sepsi"
DASHBOARD = json.loads((DOCKER / "grafana" / "dashboards" / "sepsi.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
_RULES = yaml.safe_load((DOCKER / "prometheus" / "rules.yml").read_text())


def rules(file=_RULES):
    return [rule for group in file["groups"] for rule in group["rules"]]


def alert_names():
    return [rule["alert"] for rule in rules() if "alert" in rule]


def filled(query):
    """With Grafana's variables as they are when the dashboard is first opened."""
    values = {"$job": "sepsi", "$source": ".*", "$score": "sepsi_plus", "$__rate_interval": "1m"}
    for variable, value in values.items():
        query = query.replace(variable, value)
    return query


def dashboard_queries(panels=PANELS):
    return [filled(target["expr"]) for panel in panels for target in panel["targets"]]
