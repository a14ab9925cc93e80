"""The commands and their options, from the Typer app."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from typer.main import get_command

from sepsi.cli.main import app


def facts() -> dict[str, Any]:
    return {"commands": list(_commands("sepsi", get_command(app)))}


def _commands(name: str, command: Any) -> Iterator[dict[str, Any]]:
    if hasattr(command, "commands"):
        for word, each in command.commands.items():
            yield from _commands(f"{name} {word}", each)
        return
    context = command.context_class(command)
    summary, _, rest = command.help.partition("\n\n")
    yield {
        "name": name,
        "usage": " ".join([name, *filter(None, (_usage(p, context) for p in command.params))]),
        "summary": summary,
        "details": " ".join(rest.split()),
        "rows": [(_spelling(p, context), _default(p), _help(name, p)) for p in command.params],
    }


def _spelling(parameter: Any, context: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper()).rstrip(".") + (
            "..." if parameter.nargs < 0 else ""
        )
    spelling: str = parameter.get_help_record(context)[0]
    for kind, word in ((r"(int|float)( range)?", "N"), ("path", "PATH"), ("str", "TEXT")):
        spelling = re.sub(f"<{kind}>", word, spelling)
    return spelling


def _usage(parameter: Any, context: Any) -> str:
    spelling = _spelling(parameter, context).split(", ")[-1]
    if parameter.required:
        return spelling
    return f"[{spelling}]" if parameter.param_type_name == "argument" else ""


def _default(parameter: Any) -> str:
    default = parameter.default
    if parameter.required:
        return "required"
    if parameter.envvar:
        return f"`${parameter.envvar}`"
    if isinstance(default, bool):
        return f"`{parameter.opts[0]}`" if default else ""
    return "" if default is None else f"`{default.value if isinstance(default, Enum) else default}`"


def _help(command: str, parameter: Any) -> str:
    if not parameter.help:
        raise ValueError(f"`{command}` needs a help text for {parameter.name}.")
    bounds = f" From {parameter.min} to {parameter.max}." if parameter.max else ""
    return str(parameter.help) + bounds + (" It can be repeated." if parameter.multiple else "")
