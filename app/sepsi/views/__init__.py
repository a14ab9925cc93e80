"""The shapes in which scores and alerts leave the service. They are also its OpenAPI schemas."""

from pydantic import ConfigDict, with_config

documented = with_config(ConfigDict(use_attribute_docstrings=True))
