"""JSON out, and the parameter types that routes share."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from fastapi import Path, Query, Request, Response
from xxhash import xxh3_64_hexdigest

from sepsi.sources.fhir.reading.references import LONGEST_ID

LARGEST_PAGE = 2000
PRINTABLE = r"^[^\x00-\x1f]*$"

Id = Annotated[str, Path(max_length=LONGEST_ID, pattern=PRINTABLE)]
Serial = Annotated[int, Path(ge=1, le=10**18)]  # our own id of a stay, an alert or a review
Filter = Annotated[str | None, Query(max_length=LONGEST_ID, pattern=PRINTABLE)]
Review = Annotated[bool, Query(description="Include `review` alerts.")]
Source = Annotated[
    str | None,
    Query(max_length=40, pattern=PRINTABLE, description="Needed when two sources share the id."),
]
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE, description="The most items in a page.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{0,18}$", description="From the previous answer.")
]

_encode = msgspec.json.Encoder().encode


def json_response(
    body: Any,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
    media_type: str = "application/json",
) -> Response:
    """Routes declare their type for OpenAPI; checking it again on every answer is left to tests."""
    return Response(_encode(body), status, headers, media_type)


def tagged_response(request: Request, body: Any) -> Response:
    """With an ETag, and without the body when the caller already has it."""
    content = _encode(body)
    tag = f'"{xxh3_64_hexdigest(content)}"'
    known = request.headers.get("if-none-match", "")
    if tag in known or known == "*":
        return Response(status_code=304, headers={"ETag": tag})
    return Response(content, headers={"ETag": tag}, media_type="application/json")
