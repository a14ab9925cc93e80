"""The answer to a message. It quotes the header's routing fields, and nothing about a patient."""

from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

from sepsi.errors import MessageError
from sepsi.sources.hl7v2.message import header_of

_ANYONE = b"MSH|^~\\&||||||||||2.5.1"
_ERRORS = {  # table 0357
    "100": "Segment sequence error",
    "101": "Required field missing",
    "102": "Data type error",
    "103": "Table value not found",
    "200": "Unsupported message type",
    "201": "Unsupported event code",
    "207": "Application internal error",
}


class Answer(NamedTuple):
    original: str
    enhanced: str


# The two modes use the letters for "do not send it again" and "try again" the other way round.
ACCEPTED, REFUSED, TRY_AGAIN = Answer("AA", "CA"), Answer("AE", "CR"), Answer("AR", "CE")


def acknowledgement(
    data: bytes, answer: Answer, now: float, error: MessageError | None = None
) -> bytes:
    try:
        sent = header_of(data)
    except MessageError:
        sent = header_of(_ANYONE)
    encoding, raw = sent.encoding, sent.raw
    time = datetime.fromtimestamp(now, UTC).strftime("%Y%m%d%H%M%S+0000")
    kind = encoding.component.join(("ACK", sent.text(9, 2), "ACK"))
    routing = raw(5) or "SEPSI", raw(6), raw(3), raw(4)
    is_enhanced = sent.code(15) == "AL" and raw(16)
    segments = [
        ["MSH", raw(2), *routing, time, "", kind, uuid4().hex[:20], raw(11) or "P", raw(12)],
        ["MSA", answer.enhanced if is_enhanced else answer.original, raw(10)],
    ]
    if error:
        reason = str(error).translate(dict.fromkeys(map(ord, encoding[:5]), " "))
        code = encoding.component.join((error.code, _ERRORS[error.code], "HL70357"))
        segments[1].append(reason[:80])
        segments.append(["ERR", "", "", code, "E", "", "", "", reason])
    return "".join(encoding.field.join(each) + "\r" for each in segments).encode(
        "latin-1", "replace"
    )
