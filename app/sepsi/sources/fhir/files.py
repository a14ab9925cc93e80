"""FHIR as files: Bundles, single resources and NDJSON."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from pathlib import Path

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.file_format import FileFormat, Progress
from sepsi.sources.files import opened, suffix_of

_BLOCK = 8 << 20  # bytes of NDJSON decoded at a time


def read(files: Sequence[Path], site: Site, progress: Progress = iter) -> Batch:
    reader = Reader(site)
    for path in progress(files):
        feed_fhir_file(path, reader.add_json, reader.add_lines)
    return reader.batch()


def feed_fhir_file(
    path: Path, add_json: Callable[[bytes], object], add_lines: Callable[[list[bytes]], object]
) -> None:
    """Hands over one JSON document whole, and NDJSON a block of lines at a time."""
    with opened(path) as stream:
        lines = stream.readlines(_BLOCK) + stream.readlines(100)  # one line may fill the block
        lines[:1] = [line.removeprefix(BOM_UTF8) for line in lines[:1]]
        filled = [line.strip() for line in lines[:100] if line.strip()][:2]
        # A Bundle that is written an entry to a line also starts each with a brace.
        if [line[:1] for line in filled] == [b"{", b"{"] and filled[0][-1:] not in b"[,":
            while lines:
                add_lines(lines)
                lines = stream.readlines(_BLOCK)
        elif not lines and suffix_of(path) == ".json":  # an export may hold empty NDJSON
            raise InputError("the file is empty")
        elif filled and path.name.lower() != "manifest.json":  # an export's own index
            add_json(b"".join([*lines, stream.read()]))


FORMAT = FileFormat("FHIR", (".json", ".ndjson", ".jsonl"), read, is_default=True)
