"""`sepsi report`."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sepsi.cli.console import SiteOption, note
from sepsi.cli.database import ACTOR, connected
from sepsi.cli.environment import read_settings
from sepsi.cli.labelled import DEFINITION_HELP, LabelsOption, Sepsis
from sepsi.cli.reports import ReportOption, check_report, write_report
from sepsi.cli.score import read_cohorts
from sepsi.errors import InputError

if TYPE_CHECKING:
    from sepsi.clinical.stays.cohort import Cohort
    from sepsi.reports.programme.history import History, Selection
    from sepsi.reports.programme.what_ifs import WhatIfs
    from sepsi.risk.model import Model
    from sepsi.site import Site


class Setting(StrEnum):
    EMERGENCY = "emergency"
    WARD = "ward"
    INTENSIVE_CARE = "intensive_care"


def _day(name: str, help: str) -> Any:
    return typer.Option(name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


def report(
    output: ReportOption,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Exported stays. Without any, the service's database is read."),
    ] = None,
    first: Annotated[
        datetime | None,
        _day(
            "--from",
            "The first day, in the site's zone. A stay belongs to the day of its "
            "discharge, an alert and a bundle to the day on which they began.",
        ),
    ] = None,
    last: Annotated[datetime | None, _day("--to", "The last day.")] = None,
    ward: Annotated[
        str | None,
        typer.Option(help="Only the hours in this ward. A case counts where its onset lies."),
    ] = None,
    setting: Annotated[
        Setting | None,
        typer.Option(case_sensitive=False, help="Only the hours in this care setting."),
    ] = None,
    definition: Annotated[
        Sepsis, typer.Option(case_sensitive=False, help=DEFINITION_HELP)
    ] = Sepsis.SEPSIS3,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Also replay this site file's policy and thresholds."),
    ] = None,
    shadow: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Also replay this trained model as the lead."),
    ] = None,
    labels: LabelsOption = None,
    site: SiteOption = None,
) -> None:
    """Report the cases caught and missed, and the care given."""
    from sepsi.reports.programme.figures import programme_figures
    from sepsi.reports.programme.history import Selection
    from sepsi.reports.programme.page import as_document
    from sepsi.risk.model import shipped_models
    from sepsi.site import load_site

    check_report(output, paths or [])
    if labels and not paths:
        raise InputError("--labels is for files. The database has its own reviews.")
    hospital = load_site(site)
    selection = Selection.of_days(
        first and first.date(),
        last and last.date(),
        hospital.zone,
        ward,
        setting and setting.value,
        definition.value,
    )
    others = {name: load_site(name) for name in compare or ()}
    shadows = list(map(_shadow, shadow or ()))
    if paths:
        what_ifs = _what_ifs(list(shipped_models()), hospital, others, shadows)
        history = _from_files(read_cohorts(paths, output, hospital), labels, what_ifs, selection)
    else:
        history = _from_database(hospital, selection, others, shadows)
    figures = programme_figures(history, selection, hospital.zone)
    if ward and history.stays and ward.casefold() not in map(str.casefold, figures["wards"]):
        from sepsi.sources.batch import listed

        known = listed(figures["wards"], 40) or "none"
        raise InputError(f"No stay of the period was in that ward. The wards: {known}.")
    if not paths:
        _audit(history, figures)
    write_report(output, figures, as_document(figures, hospital.zone))


def _shadow(folder: Path) -> "Model":
    from sepsi.risk.card import read_folder
    from sepsi.risk.model import Model
    from sepsi.risk.scorer import LEAD_MODELS

    card, weights = read_folder(folder)
    if card.name not in LEAD_MODELS:
        raise InputError(f"{card.name} cannot lead. Only {' and '.join(LEAD_MODELS)} can.")
    return Model(card, weights)


def _what_ifs(
    models: "list[Model]", site: "Site", others: "dict[str, Site]", shadows: "list[Model]"
) -> "WhatIfs":
    from sepsi.reports.programme.what_ifs import WhatIfs
    from sepsi.risk.scorer import Scorer

    scorers = {name: Scorer(models, each) for name, each in others.items()}
    return WhatIfs(Scorer(models, site, shadows), scorers)


def _from_files(
    cohorts: "list[Cohort]", labels: Path | None, what_ifs: "WhatIfs", selection: "Selection"
) -> "History":
    from sepsi.reports.programme.from_files import history_of_files
    from sepsi.reports.programme.history import Review
    from sepsi.training.cohorts.labels import read_verdicts

    stays, reviews = [stay for cohort in cohorts for stay in cohort.stays], {}
    if labels:
        verdicts, unmatched = read_verdicts(stays, labels, what_ifs.scorer.site.named_zone)
        reviews = {stays[at].id: Review.of_hour(*verdict) for at, verdict in verdicts.items()}
        if unmatched:
            note(f"Warning: the data have no encounter for {unmatched:,} of the labels.")
    return history_of_files(cohorts, what_ifs, selection, reviews)


def _from_database(
    site: "Site", selection: "Selection", others: "dict[str, Site]", shadows: "list[Model]"
) -> "History":
    from sepsi.monitor.model_registry import ModelRegistry
    from sepsi.reports.programme.stored import stored_history

    with connected() as db:
        afresh = None
        if others or shadows:
            scorer = ModelRegistry(site).scorer(db)
            models = scorer.models.items()
            in_shadow = [each for name, each in models if scorer.definitions[name].shadow]
            in_force = [each for _, each in models if each not in in_shadow]
            afresh = _what_ifs(in_force, site, others, in_shadow + shadows)
        return stored_history(db, selection, read_settings().clock.now(), afresh)


def _audit(history: "History", figures: dict[str, Any]) -> None:
    from sepsi.reports.programme.stored import audit_reading

    with connected() as db:
        audit_reading(db, ACTOR, history, figures, figures.get("missed", []))
