"""What the commands share: options, progress and safe output files."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO, TypeVar

import typer

from sepsi.errors import InputError

T = TypeVar("T")

SiteOption = Annotated[
    str | None,
    typer.Option(
        "--site", envvar="SEPSI_SITE", metavar="FILE", help="A site file, or `mimic` for MIMIC."
    ),
]


def note(message: str) -> None:
    typer.echo(message, err=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in ([name.upper() for name in header], *rows):
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def progress(items: Sequence[T], description: str = "Reading") -> Iterator[T]:
    """A progress bar on a terminal, and nothing otherwise."""
    if not sys.stderr.isatty():
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, description, console=Console(stderr=True), transient=True))


@contextmanager
def output_file(path: Path) -> Iterator[TextIO]:
    """Replaces the file only once all of it is written, so that a failure loses nothing."""
    if str(path) == "-":
        yield sys.stdout
        return
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", newline="") as stream:
            if not in_place and path.exists():
                shutil.copymode(path, draft)  # a file that was private stays so
            yield stream
        if not in_place:
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not in_place and draft.exists():
            draft.unlink()
