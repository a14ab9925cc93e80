"""The verdict of one test."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "failed"]
    about: str
    text: str  # for a warning or a failure, it names the fix
