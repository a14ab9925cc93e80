"""Decides who is interrupted. Pure: it reads scores and the site file, and does no I/O."""

from sepsi.alerts.policy.evaluation import Policy

__all__ = ["Policy"]
