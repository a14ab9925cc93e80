"""Cohorts, labels, fitting, evaluation and reports. The service never imports this."""
