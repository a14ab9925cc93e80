"""What `sepsi train` and `sepsi evaluate` do for the triage model, whose rows are visits."""

from pathlib import Path
from typing import Any

from sepsi.cli.console import note, progress
from sepsi.runtime.words import counted
from sepsi.site import Site
from sepsi.training.cohorts.columns import load_column_map
from sepsi.training.fitting.folder import README_FILE
from sepsi.training.report import number
from sepsi.triage.model import TriageModel
from sepsi.triage.training import run
from sepsi.triage.training.dataset import Visits, load_visits
from sepsi.triage.variables import label_of


def read_visits(
    paths: list[Path], site: Site, labels: Path | None, columns: Path | None, outcome: str | None
) -> Visits:
    visits = load_visits(paths, site, labels, load_column_map(columns, outcome), progress)
    for line in visits.notes:
        note(line)
    note(f"\n{'':32}{'Excluded':>10}{'Visits':>10}{'Adverse':>10}")
    for step in visits.flow:
        note("{reason:32}{excluded:>10,}{visits:>10,}{adverse:>10,}".format(**step))
    note("")
    return visits


def train(visits: Visits, candidates: int | None, folder: Path) -> None:
    card = run.train(visits, candidates, folder, progress)
    _summarise(card.results["test"])
    if not card.reliable:
        note(f"Warning: {card.limits[0]}")
    note(f"Wrote {card.name} version {card.version}; see {folder / README_FILE}.")


def evaluate(model: TriageModel, visits: Visits) -> tuple[dict[str, Any], str]:
    results, html = run.evaluate(model, visits, note)
    _summarise(results)
    return results, html


def _summarise(results: dict[str, Any]) -> None:
    for name, each in results["classes"].items():
        note(
            f"{label_of(name)}, {each['cases']:,} of {counted(results['visits'], 'visit')}: "
            f"AUROC {number(each['auroc']['value'])}, "
            f"sensitivity {number(each['sensitivity']['value'], '.1%')}, "
            f"specificity {number(each['specificity']['value'], '.1%')}, number needed to "
            f"evaluate {number(each['number_needed_to_evaluate']['value'], '.1f')}."
        )
