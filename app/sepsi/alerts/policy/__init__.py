"""Decides who is interrupted. Pure: it reads scores and the site file, and does no I/O."""

from sepsi.alerts.policy.evaluation import Policy
from sepsi.alerts.priority import HIGH, INFO, Priority
from sepsi.risk.scorer import Definition

__all__ = ["Policy", "priority_of"]


def priority_of(definition: Definition) -> Priority:
    """Of the alerts that a score raises, outside silent mode."""
    return HIGH if definition.leads else INFO
