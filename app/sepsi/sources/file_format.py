"""What a source's `files.py` exposes as `FORMAT`, so that commands can read its files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sepsi.site import Site
from sepsi.sources.batch import Batch

Progress = Callable[[Sequence[Any]], Iterator[Any]]  # goes through files, or other steps


class Labelling(NamedTuple):
    """Of files that carry their own sepsis labels, as diagnoses with the flag `SEPSIS_LABEL`."""

    description: str  # for a model's card
    hospitals: Mapping[str, str]  # by stay
    if_missing: str  # the reason given for a stay without a label


@dataclass(frozen=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]  # in lower case, without ".gz"
    read: Callable[[Sequence[Path], Site, Progress], Batch]
    is_default: bool = False  # takes a file that is named outright and has no known suffix
    labelling: Callable[[Sequence[Path]], Labelling] | None = None
    # For what a suffix cannot tell: whether it takes a file, or a folder with all that is in it.
    # The second argument is true for a path that was named outright.
    claims: Callable[[Path, bool], bool] | None = None
    # What `read` gives, in batches of whole patients that each fit in memory.
    parts: Callable[[Sequence[Path], Site, Progress], Iterator[Batch]] | None = None
