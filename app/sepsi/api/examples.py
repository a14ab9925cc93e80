"""The example answers of the OpenAPI description.

tests/api/test_examples.py records them from the service, and holds them equal to what it answers.
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from fastapi import FastAPI

RECORDED = Path(__file__).with_suffix(".ndjson")  # on each line: an operation, a status, a body
ANY_OPERATION = "*"


def recorded() -> dict[tuple[str, int], Any]:
    lines = msgspec.json.Decoder(tuple[str, int, Any]).decode_lines(RECORDED.read_bytes())
    return {(operation, status): body for operation, status, body in lines}


def show_examples(app: FastAPI) -> None:
    """They are added last, since FastAPI drops every null from its document."""
    generate = app.openapi

    @cache
    def document() -> dict[str, Any]:
        found, bodies = generate(), recorded()
        for operation in (each for methods in found["paths"].values() for each in methods.values()):
            for status, answer in operation["responses"].items():
                shared = bodies.get((ANY_OPERATION, int(status)))
                if body := bodies.get((operation["operationId"], int(status)), shared):
                    for media in answer.get("content", {}).values():
                        media["example"] = body
        return found

    app.openapi = document  # type: ignore[method-assign]
