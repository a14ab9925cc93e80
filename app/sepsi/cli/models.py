"""`sepsi models`. A running service follows these changes from its next cycle."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sepsi.cli.console import SiteOption, note, print_table
from sepsi.cli.database import connected
from sepsi.errors import ModelError, NotFoundError

if TYPE_CHECKING:
    from sepsi.risk.model import Model
    from sepsi.store.database import Connection

app = typer.Typer(help="List, shadow, promote and roll back models.", no_args_is_help=True)

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model folder, or NAME@VERSION once installed.")
]


@app.command("list")
def list_(site: SiteOption = None) -> None:
    """List the shipped and the installed models, and the role of each."""
    from sepsi.monitor.lineup import stored_model
    from sepsi.risk.model import shipped_models
    from sepsi.site import load_site
    from sepsi.store.models import installed_models

    thresholds = load_site(site).thresholds
    with connected() as connection:
        installed = installed_models(connection)
        cards = [
            (stored_model(connection, *each[:2]).card, each.role, "installed") for each in installed
        ]
    replaced = {each.name for each in installed if each.role == "active"}
    shipped = [
        (model.card, "idle" if model.card.name in replaced else "active", "shipped")
        for model in shipped_models()
    ]
    rows = []
    for card, role, origin in sorted(shipped + cards, key=lambda entry: entry[0].name):
        own = role != "active" or card.name not in thresholds
        threshold = f"{card.threshold:.4g}" if own else f"{thresholds[card.name]:.4g} (site file)"
        rows.append((f"{card.name}@{card.version}", role, threshold, origin))
    print_table(["model", "role", "threshold", "origin"], rows)


@app.command()
def shadow(
    model: ModelArgument,
    stop: Annotated[bool, typer.Option("--stop", help="Take it out of shadow.")] = False,
) -> None:
    """Score and store a model beside those in force. It alerts no one."""
    from sepsi.store import audit, models

    with connected() as connection, connection.transaction():
        card = _installed(connection, model).card
        models.set_shadow(connection, card.name, card.version, not stop)
        title = f"{card.name}@{card.version}"
        audit.record(connection, "command line", "stop_shadow" if stop else "shadow", detail=title)
    note(f"{title} is {'no longer' if stop else 'now'} in shadow.")


@app.command()
def promote(
    model: ModelArgument,
    force: Annotated[
        bool, typer.Option("--force", help="Even though it rests on too few cases.")
    ] = False,
    site: SiteOption = None,
) -> None:
    """Put a model in force under its name, in place of the one before."""
    from sepsi.risk.scorer import Scorer
    from sepsi.site import Site, load_site
    from sepsi.store import audit, models

    thresholds = load_site(site).thresholds
    with connected() as connection, connection.transaction():
        chosen = _installed(connection, model)
        card, title = chosen.card, f"{chosen.card.name}@{chosen.card.version}"
        if not card.reliable and not force:
            raise ModelError(f"{title} rests on too few cases. Shadow it, or pass --force.")
        Scorer([chosen], Site())
        models.promote(connection, card.name, card.version)
        audit.record(connection, "command line", "promote", detail=title)
    note(f"{title} is in force. `sepsi models rollback {card.name}` undoes this.")
    if card.name in thresholds:
        note(f"The site file's threshold for {card.name} still overrides the model's own.")


@app.command()
def rollback(name: Annotated[str, typer.Argument(help="The score, such as sepsi_plus.")]) -> None:
    """Undo a score's latest promotion."""
    from sepsi.store import audit, models

    name = name.partition("@")[0]
    with connected() as connection, connection.transaction():
        models.roll_back(connection, name)
        audit.record(connection, "command line", "rollback", detail=name)
        active = [
            m for m in models.installed_models(connection) if (m.name, m.role) == (name, "active")
        ]
    note(f"{name}@{active[0].version} is in force." if active else f"{name} is as shipped again.")


def _installed(connection: "Connection", given: str) -> "Model":
    """Loading checks the checksum and the feature list, so a bad model never gets this far."""
    import msgspec

    from sepsi.monitor.lineup import stored_model
    from sepsi.risk.model import Model
    from sepsi.store.models import install

    if Path(given).is_dir():
        model = Model.load(Path(given))
        card = model.card
        install(
            connection, card.name, card.version, msgspec.json.encode(card).decode(), model.weights
        )
        return model
    if "@" not in given:
        raise NotFoundError(f"{given} is neither a folder nor NAME@VERSION.")
    return stored_model(connection, *given.split("@", 1))
