"""PhysioNet 2019 as files, one for each stay."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import FileFormat, Labelling, Progress
from sepsi.sources.files import opened
from sepsi.sources.physionet.psv import read_physionet

_CREDIT = (
    "Intensive care stays of the PhysioNet/Computing in Cardiology Challenge 2019, with its "
    "Sepsis-3 labels: Reyna et al., Critical Care Medicine 2020;48:210, doi:10.13026/v64v-d857. "
    "Licensed under CC BY 4.0 (its page) and ODbL 1.0 (its licence file). Its records are "
    "excerpts of stays, so the criterion on length of stay is not applied."
)
_PUBLIC_FOLDERS = {"training_setA", "training_setB"}


def read(files: Sequence[Path], site: Site, progress: Progress = iter) -> Batch:
    if repeated := [name for name, count in Counter(map(_stay, files)).items() if count > 1]:
        raise InputError(f"Two files are named {repeated[0]}.psv; a stay is known by that name.")

    def texts() -> Iterator[tuple[str, str, str]]:
        for path in progress(sorted(files, key=_stay)):
            with opened(path) as stream:
                text = stream.read().decode("utf-8-sig", errors="replace")
            yield _stay(path), str(path), text

    return read_physionet(texts())


def _labelling(files: Sequence[Path]) -> Labelling:
    hospitals = {_stay(path): path.absolute().parent.name for path in files}
    public = set(hospitals.values()) <= _PUBLIC_FOLDERS
    return Labelling(
        _CREDIT if public else "Files in the format of the PhysioNet 2019 challenge.",
        hospitals,
        "No SepsisLabel of 0 or 1 in every row",
    )


def _stay(path: Path) -> str:
    return path.name[: path.name.lower().rindex(".psv")]


FORMAT = FileFormat("PhysioNet", (".psv",), read, labelling=_labelling)
