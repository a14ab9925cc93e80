"""The `SEPSI_*` variables, from the settings classes."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sepsi.settings import Settings
from sepsi.settings.names import own_groups
from sepsi.sources.source import source_variables
from tools.reference.wording import one_of

_INTERNAL = ("clock", "source_groups")


def facts() -> dict[str, Any]:
    groups = dict(own_groups()) | source_variables()
    return {
        "general": _rows("SEPSI_", Settings, skip=(*_INTERNAL, *groups)),
        "groups": {name: _rows(f"SEPSI_{name.upper()}_", kind) for name, kind in groups.items()},
    }


def _rows(prefix: str, kind: type[BaseModel], skip: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    return [
        (f"`{prefix}{name.upper()}`", _default(field), _meaning(prefix + name.upper(), field))
        for name, field in kind.model_fields.items()
        if name not in skip
    ]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, ""):
        return ""
    return f"`{str(field.default).lower() if isinstance(field.default, bool) else field.default}`"


def _meaning(variable: str, field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"{variable} needs a description.")
    return f"{field.description} {_allowed(field)}".strip()


def _allowed(field: FieldInfo) -> str:
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            return one_of(list(get_args(kind)))
    bound = {
        key: getattr(rule, key)
        for rule in field.metadata
        for key in ("ge", "gt", "le")
        if hasattr(rule, key)
    }
    if "le" not in bound:
        return ""
    start = f"From {bound['ge']}" if "ge" in bound else f"Over {bound['gt']}, and up"
    return f"{start} to {bound['le']}."
