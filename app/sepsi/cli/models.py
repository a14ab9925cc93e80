"""`sepsi models`. A running service follows these changes from its next cycle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note, print_table
from sepsi.cli.database import ACTOR, connected
from sepsi.errors import ConflictError, ModelError, NotFoundError

if TYPE_CHECKING:
    from sepsi.risk.model import Model
    from sepsi.store.database import Connection
    from sepsi.triage.model import TriageModel

app = typer.Typer(help="List, shadow, promote and roll back models.", no_args_is_help=True)

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model folder, or NAME@VERSION as listed.")
]


@app.command("list")
def list_(site: SiteOption = None) -> None:
    """List the shipped and installed models, with their roles.

    It also gives each one's threshold, and the thresholds in force by care setting.
    """
    from sepsi.monitor.model_registry import model_or_error
    from sepsi.risk.model import shipped_models
    from sepsi.site import load_site
    from sepsi.store.models import installed_models

    thresholds = load_site(site).thresholds
    with connected() as connection:
        installed = [
            (each, model_or_error(connection, *each[:2])) for each in installed_models(connection)
        ]
    refused = [(each, model) for each, model in installed if isinstance(model, ModelError)]
    cards = [
        (model.card, each.role, "installed")
        for each, model in installed
        if not isinstance(model, ModelError)
    ]
    replaced = {card.name for card, role, _ in cards if role == "active"}
    shipped = [
        (model.card, "idle" if model.card.name in replaced else "active", "shipped")
        for model in shipped_models()
    ]
    rows = [(f"{each.name}@{each.version}", "refused", "", "installed") for each, _ in refused]
    by_setting = []
    for card, role, origin in shipped + cards:
        of_site = thresholds.get(card.name) if role == "active" else None
        in_force, whose = card.threshold_in_force(of_site), " (site file)" if of_site else ""
        threshold = "no alerts" if in_force is None else f"{in_force:.4g}{whose}"
        rows.append((f"{card.name}@{card.version}", role, threshold, origin))
        for setting in card.settings if role == "active" and in_force else ():
            high, review = card.thresholds_for(setting, of_site)
            by_setting.append((card.name, setting, f"{high:.4g}", f"{review:.4g}"))
    print_table(["model", "role", "threshold", "origin"], sorted(rows))
    if by_setting:
        print_table(["in force", "care setting", "high", "review"], by_setting)
    for each, error in refused:
        effect = ""
        if each.role == "active":
            stands_in = any(card.name == each.name for card, *_ in shipped)
            effect = f" It is promoted, but {'the shipped model' if stands_in else 'nothing'} "
            effect += f"scores in its place. `sepsi models rollback {each.name}` withdraws it."
        note(f"{each.name}@{each.version} is refused. {error}{effect}")


@app.command()
def shadow(
    model: ModelArgument,
    stop: Annotated[bool, typer.Option("--stop", help="Take it out of shadow.")] = False,
) -> None:
    """Score and store a model beside those in force. It alerts no one.

    Its scores are stored as NAME@VERSION.
    """
    from sepsi.store import models
    from sepsi.store.access import audit

    with connected() as connection, connection.transaction():
        if stop and "@" in model and not Path(model).is_dir():  # even a refused one can leave
            name, version = model.split("@", 1)
            models.model_files(connection, name, version)
        else:
            card = _installed(connection, model).card
            name, version = card.name, card.version
            if card.classes:
                raise ModelError(f"{name} is not an hourly score, so it cannot run in shadow.")
        title = f"{name}@{version}"
        if not stop and (name, version, "active") in [
            m[:3] for m in models.installed_models(connection)
        ]:
            raise ModelError(f"{title} is in force, so it cannot be in shadow too.")
        models.set_shadow(connection, name, version, not stop)
        audit.record(connection, ACTOR, "stop_shadow" if stop else "shadow", detail=title)
    note(f"{title} is {'no longer' if stop else 'now'} in shadow.")


@app.command()
def promote(
    model: ModelArgument,
    force: Annotated[
        bool, typer.Option("--force", help="Even though it rests on too few cases.")
    ] = False,
    site: SiteOption = None,
) -> None:
    """Put a model in force under its name. It replaces the one before."""
    from sepsi.site import load_site
    from sepsi.store import models
    from sepsi.store.access import audit

    thresholds = load_site(site).thresholds
    with connected() as connection, connection.transaction():
        card = _installed(connection, model).card
        title = f"{card.name}@{card.version}"
        if card.alerting == "unvalidated":
            raise ModelError(
                f"{title} is unvalidated in {card.population}. Run `sepsi calibrate` on enough of "
                f"your labelled {card.population}, and promote the folder that it writes."
            )
        if not card.reliable and not force:
            raise ModelError(f"{title} rests on too few cases. Shadow it, or pass --force.")
        models.promote(connection, card.name, card.version)
        audit.record(connection, ACTOR, "promote", detail=title)
    note(f"{title} is in force. `sepsi models rollback {card.name}` undoes this.")
    if card.name in thresholds:
        note(f"The site file's threshold for {card.name} still overrides the model's own.")


@app.command()
def rollback(name: Annotated[str, typer.Argument(help="The score, such as sepsi_plus.")]) -> None:
    """Undo a score's latest promotion. It goes back to the shipped model at most."""
    from sepsi.store import models
    from sepsi.store.access import audit

    name = name.partition("@")[0]
    with connected() as connection, connection.transaction():
        models.roll_back(connection, name)
        audit.record(connection, ACTOR, "rollback", detail=name)
        active = [
            m for m in models.installed_models(connection) if (m.name, m.role) == (name, "active")
        ]
    note(f"{name}@{active[0].version} is in force." if active else f"{name} is as shipped again.")


def _installed(connection: "Connection", given: str) -> "Model | TriageModel":
    """Loading checks the checksum and the feature list, so a bad model never gets this far."""
    import msgspec

    from sepsi.clinical.scores import RULES
    from sepsi.monitor.model_registry import stored_model
    from sepsi.risk.card import read_folder
    from sepsi.risk.model import shipped_models
    from sepsi.store.models import install
    from sepsi.triage.model import any_model

    shipped = {f"{each.card.name}@{each.card.version}": each for each in shipped_models()}
    if Path(given).is_dir():
        model = any_model(*read_folder(Path(given)))
    elif given in shipped:
        model = shipped[given]
    elif "@" in given:
        return stored_model(connection, *given.split("@", 1))
    else:
        raise NotFoundError(f"{given} is neither a folder nor NAME@VERSION.")
    card = model.card
    if card.name in RULES or not card.name.isidentifier():
        raise ModelError("A model's name is one word, and not that of a rule-based score.")
    if not 0 < card.threshold < 1:
        raise ModelError("A model's threshold is a probability between 0 and 1.")
    # A stored score names only the version, so one version must be one model.
    if shipped.get(f"{card.name}@{card.version}", model).card != card:
        raise ConflictError(f"A different model is shipped as {card.name}@{card.version}.")
    install(connection, card.name, card.version, msgspec.json.encode(card).decode(), model.weights)
    return model
